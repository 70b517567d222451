// Package plugin says what an admission plugin is, and what it is told about a request.
//
// One plugin serves many requests at once. It may see one request several times: after a conflict, and after a webhook
// has changed the object. So it must have no side effects, and a second Mutate must leave the object as the first did.
package plugin

import (
	"context"

	registrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// Plugin is one admission rule. Any of its functions may be nil.
type Plugin struct {
	// Name is the name that Kubernetes has for the plugin, if it has one.
	Name string
	// Rules pick the requests that the plugin sees.
	Rules []Rule
	// Mutate may change the object, or refuse the request. The object has its defaults, but has not been validated.
	// A new one has no UID yet, and no name if that is to be generated.
	Mutate Func
	// Validate may refuse the request. It sees the object as it will be stored, and must not change it.
	Validate Func
	// Authorize is Validate for a rule about what this user may do. It runs earlier, before the request's WriteAuthorizer,
	// so a write that it refuses gets no warnings and is not charged to an agent's allowance.
	Authorize Func
}

// Func is one of a plugin's functions. It refuses a request with a Status, such as Attributes.Forbid returns.
type Func func(ctx context.Context, a *Attributes) error

// Typed returns a Func for a plugin whose rules match objects of only one type. An object that the operation lacks is nil.
func Typed[T define.Object](handle func(a *Attributes, obj, old T) error) Func {
	return func(_ context.Context, a *Attributes) error {
		obj, _ := a.Object.(T)
		old, _ := a.OldObject.(T)
		return handle(a, obj, old)
	}
}

// Operation is what a request does.
type Operation = registrationv1.OperationType

// The operations. A patch is an Update, or a Create if it makes the object. A post to an action, such as pods/eviction, is a Create.
const (
	Create  = registrationv1.Create
	Update  = registrationv1.Update
	Delete  = registrationv1.Delete
	Connect = registrationv1.Connect
)

// AllOperations returns the four operations.
func AllOperations() []Operation { return []Operation{Create, Update, Delete, Connect} }

// Any matches every resource in a Rule. As a Subresource it matches every subresource, and the resource itself.
const Any = "*"

// Rule matches requests.
type Rule struct {
	// Resource is a stored name, such as "pods" or "deployments.apps". It matches requests under every equivalent name.
	Resource string
	// Subresource is empty for the resource itself.
	Subresource string
	Operations  []Operation
}

// On matches operations on a resource itself, and not on its subresources.
func On(resource string, operations ...Operation) Rule {
	return Rule{Resource: resource, Operations: operations}
}

// OnEverything matches operations on every resource and subresource.
func OnEverything(operations ...Operation) Rule {
	return Rule{Resource: Any, Subresource: Any, Operations: operations}
}
