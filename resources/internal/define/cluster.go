package define

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Cluster is the other objects, as one request sees them. In a dry run its writes store nothing.
type Cluster interface {
	// Get fails with a NotFound Status.
	Get(resource schema.GroupResource, namespace, name string) (Object, error)
	// Each visits the objects that a label selector picks, in order of name.
	Each(resource schema.GroupResource, namespace, labelSelector string, visit func(Object) error) error
	// Edit calls edit on a copy of an object and writes it by a subresource's rule, again after a conflict.
	// Only an edit of the resource itself is recorded in managedFields.
	// It holds a share of the budget for large objects, so edit itself must not write, and neither may Admit or Vet.
	Edit(resource schema.GroupResource, namespace, name, subresource string, edit func(Object) error) error
	Delete(resource schema.GroupResource, namespace, name string, options *metav1.DeleteOptions) error

	// IsClaimed reports whether an object holds one of the names that Resource.Claims returns.
	IsClaimed(name string) (bool, error)
	// Claimed returns every held name that has a prefix.
	Claimed(prefix string) ([]string, error)

	// Uptime is the server's running time over all its runs, by which things expire.
	Uptime() time.Duration

	// MakeDryRun has the request store nothing from here on.
	MakeDryRun()
	// Audit notes something about an object in the server's log.
	Audit(obj Object, finding string)
	// Warn sends the client a warning.
	Warn(texts ...string)
}

// Refusal is the reason for which Admit or Vet forbids a write.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Refuse returns a Refusal.
func Refuse(format string, args ...any) error { return Refusal(fmt.Sprintf(format, args...)) }

// Get is Cluster.Get for objects of a known type.
func Get[T Object](c Cluster, resource schema.GroupResource, namespace, name string) (T, error) {
	obj, err := c.Get(resource, namespace, name)
	typed, _ := obj.(T)
	return typed, err
}

// Each is Cluster.Each for objects of a known type.
func Each[T Object](c Cluster, resource schema.GroupResource, namespace, labelSelector string, visit func(T) error) error {
	return c.Each(resource, namespace, labelSelector, func(obj Object) error { return visit(obj.(T)) })
}

// Edit is Cluster.Edit for objects of a known type.
func Edit[T Object](c Cluster, resource schema.GroupResource, namespace, name, subresource string, edit func(T) error) error {
	return c.Edit(resource, namespace, name, subresource, func(obj Object) error { return edit(obj.(T)) })
}
