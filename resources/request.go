package resources

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/sqlstore"
)

// Request says what a call is aimed at, and how to write.
type Request struct {
	Resource *Resource
	// Name is empty for Create, which takes it from the object.
	Namespace, Name, Subresource string

	DryRun       bool
	FieldManager string
	// FieldManagerDefaulted says that the caller did not name the FieldManager, so webhooks are not told it.
	FieldManagerDefaulted bool
	// FieldValidation is Ignore, Warn or Strict. The default is Warn.
	FieldValidation string
	// Force makes an apply take over the fields that it conflicts on.
	Force bool
	// Warn, if set, receives warnings for the client.
	Warn func(text string)

	// User is the caller, as admission is told. Nil stands for the server itself.
	User *authenticationv1.UserInfo
	// WriteAuthorizer, if set, may refuse creates and updates.
	WriteAuthorizer WriteAuthorizer
	// Yielder, if set, yields while a webhook is waited for.
	Yielder Yielder
	// SkipsWebhooks is for a write that only follows from another, or from the passing of time.
	SkipsWebhooks bool

	skipsFieldTracking bool
}

// WriteAuthorizer makes the checks of a caller's rights that depend on the objects. Each attempt at a write asks the same one again.
type WriteAuthorizer interface {
	// AuthorizeCreate is called when an update or an apply finds no object.
	AuthorizeCreate(ctx context.Context) error
	// AuthorizeWrite is given the valid object as it will be stored, and the old one or nil.
	AuthorizeWrite(ctx context.Context, obj, old Object) error
	// Node describes the caller if that is a node, and otherwise returns nil.
	Node() *NodeUser
}

// Result is the outcome of a write.
type Result struct {
	// Record is the object as it now is, or as it last was.
	Record           sqlstore.Record
	Created, Deleted bool
	// Status is set when the reply should be this instead of the object.
	Status *metav1.Status
}

// Representation returns the kind that the request carries and is answered with.
func (req *Request) Representation() *Representation { return req.endpoint().kind }

func (req *Request) endpoint() *endpoint { return req.Resource.endpoints[req.Subresource] }

func (req *Request) key() sqlstore.Key {
	return sqlstore.Key{Resource: req.Resource.storedAs, Namespace: req.Namespace, Name: req.Name}
}

func (req *Request) notFound() error {
	return apierrors.NewNotFound(req.Resource.groupResource(), req.Name)
}

func (req *Request) conflict(format string, args ...any) error {
	return apierrors.NewConflict(req.Resource.groupResource(), req.Name, fmt.Errorf(format, args...))
}

func (req *Request) warn(texts ...string) {
	if req.Warn != nil {
		for _, text := range texts {
			req.Warn(text)
		}
	}
}

// checkNames refuses an object whose name or namespace is not that in the URL.
func (req *Request) checkNames(obj Object) error {
	if req.Name != "" && obj.GetName() != req.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("the object is named %.253q, but the URL names %q", obj.GetName(), req.Name))
	}
	return req.checkNamespace(obj)
}

func (req *Request) checkNamespace(obj Object) error {
	if namespace := obj.GetNamespace(); req.Resource.Namespaced && namespace != "" && namespace != req.Namespace {
		return apierrors.NewBadRequest(fmt.Sprintf("the object is in namespace %.253q, but the URL names %q", namespace, req.Namespace))
	}
	return nil
}

// applyDefaults gives a client's object the request's kind and namespace, and then its defaults.
func (req *Request) applyDefaults(obj Object) error {
	if err := req.checkNames(obj); err != nil {
		return err
	}
	kind := req.Representation()
	if req.endpoint().action != nil { // what an action edits is the object itself
		kind = req.Resource.Representation
	}
	kind.WithKind(obj).SetNamespace(req.Namespace)
	req.warn(objectmeta.DropRepeatedOwners(obj)...)
	kind.SetDefaults(obj)
	_, err := kind.Coerce(obj)
	return err
}
