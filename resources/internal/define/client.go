package define

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Reader reads other objects on behalf of one request. It reads the store, and so is never behind.
type Reader interface {
	// Get fails with a NotFound Status if there is no such object.
	Get(resource schema.GroupResource, namespace, name string) (Object, error)
	// Each visits the objects that a label selector picks, in order of name. It fails if one of them is damaged.
	Each(resource schema.GroupResource, namespace, labelSelector string, visit func(Object) error) error
}

// WriteContext is what Resource.BeginWrite may use.
type WriteContext interface {
	Reader
	// IsKeyTaken reports whether an object has a unique key. See Resource.UniqueKeys.
	IsKeyTaken(key string) (bool, error)
	// TakenKeys returns every unique key with a prefix that some object has.
	TakenKeys(prefix string) ([]string, error)
	// Uptime is the server's running time over all its runs, by which things expire.
	Uptime() time.Duration
	// Warn sends the client warnings.
	Warn(texts ...string)
}

// Client reads and writes other objects on behalf of an Action. In a dry run its writes store nothing.
type Client interface {
	Reader
	// Edit calls edit on a copy of an object and writes it by a subresource's rule, again after a conflict.
	// Only an edit of the resource itself is recorded in managedFields.
	// The edit function must not write, because Edit may hold memory that another write would wait for.
	Edit(resource schema.GroupResource, namespace, name, subresource string, edit func(Object) error) error
	Delete(resource schema.GroupResource, namespace, name string, options *metav1.DeleteOptions) error
	// MakeDryRun has the request store nothing from here on.
	MakeDryRun()
	// Now returns the time by the server's clock.
	Now() metav1.Time
}

// Get is Reader.Get for objects of a known type.
func Get[T Object](r Reader, resource schema.GroupResource, namespace, name string) (T, error) {
	obj, err := r.Get(resource, namespace, name)
	typed, _ := obj.(T)
	return typed, err
}

// Each is Reader.Each for objects of a known type.
func Each[T Object](r Reader, resource schema.GroupResource, namespace, labelSelector string, visit func(T) error) error {
	return r.Each(resource, namespace, labelSelector, func(obj Object) error { return visit(obj.(T)) })
}

// Edit is Client.Edit for objects of a known type.
func Edit[T Object](c Client, resource schema.GroupResource, namespace, name, subresource string, edit func(T) error) error {
	return c.Edit(resource, namespace, name, subresource, func(obj Object) error { return edit(obj.(T)) })
}
