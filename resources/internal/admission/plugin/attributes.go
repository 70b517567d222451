package plugin

import (
	"cmp"
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// Attributes describe one request. The same value goes to every plugin, in every attempt at the request.
type Attributes struct {
	Operation Operation
	// Resource is the stored name, such as "deployments.apps".
	Resource string
	// RequestResource is the name under which the request was made.
	RequestResource schema.GroupVersionResource
	Subresource     string
	// Namespace is empty for a resource that has none.
	Namespace string
	// Name is the name in the URL. A create has none there.
	Name string

	// Object is the new object, in the representation in which it is stored. It is nil for a Delete.
	// For a subresource that takes another kind, such as a Scale, an Eviction or proxy options, it is of that kind.
	// Mutate may change it in place, or replace it.
	Object runtime.Object
	// OldObject is the present object for an Update or a Delete, and otherwise nil. It must not be changed.
	OldObject runtime.Object

	// User is nil for a write by the server itself.
	User *authenticationv1.UserInfo
	// Node is set if the user is a node.
	Node *Node

	DryRun bool
	// FieldManager is empty unless the user named one.
	FieldManager    string
	FieldValidation string
	// DeleteOptions are set for a Delete.
	DeleteOptions *metav1.DeleteOptions
	// Confidential says that no error may quote the object's values.
	Confidential bool
	// SkipsWebhooks marks a write that only follows from another, or from the passing of time.
	SkipsWebhooks bool

	// Objects reads other objects.
	Objects define.Reader
	Host    Host

	// Pass counts the times that the mutating plugins have already run in this attempt.
	Pass int
	// NeedsAnotherPass has them all run again. A plugin that sets it must stop doing so after a few passes.
	NeedsAnotherPass bool
	// Precondition, if a plugin sets it during a Create, is checked in the commit.
	Precondition Precondition

	states []any
}

// Node is a user who is a node: a kubelet, or a board's agent.
type Node struct {
	Name string
	// AgentOf is set for an agent. It is the UID of the Node that the agent's token is bound to.
	AgentOf types.UID
	// RoleAllows reports whether a role allows the request, beyond what every node may do.
	RoleAllows func(context.Context) (bool, error)
	// RoleAllowsCreate is the same for creating the request's object, which an update or an apply may do.
	RoleAllowsCreate func(context.Context) (bool, error)
}

// Precondition makes a commit depend on another object being as a plugin saw it.
type Precondition struct {
	Guard sqlstore.Guard
	// Renew is called if that object has changed. It sets a new Precondition, or refuses the request.
	Renew Func
}

// Host is the write pipeline. Most plugins need only its Warn; the rest is for webhooks.
type Host interface {
	webhook.Host
	// Target returns the name under which the request was made, and its equivalents.
	Target() webhook.Target
	// ToRequestKind converts Object or OldObject to the kind that the client sent. The two may share parts.
	ToRequestKind(obj runtime.Object) runtime.Object
	// FromRequestKind converts such an object back.
	FromRequestKind(obj runtime.Object) runtime.Object
}

// Forbid returns a Forbidden Status for the request.
func (a *Attributes) Forbid(format string, args ...any) *apierrors.StatusError {
	name := a.Name
	if obj, ok := a.Object.(metav1.Object); ok {
		name = cmp.Or(obj.GetName(), obj.GetGenerateName())
	}
	return apierrors.NewForbidden(a.RequestResource.GroupResource(), name, fmt.Errorf(format, args...))
}

// SetState keeps a value for a plugin until the request ends. T must be a type of the plugin's own.
func SetState[T any](a *Attributes, state *T) { a.states = append(a.states, state) }

// State returns what SetState has kept, or nil.
func State[T any](a *Attributes) *T {
	for _, state := range a.states {
		if typed, ok := state.(*T); ok {
			return typed
		}
	}
	return nil
}
