package resources

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// Key names an object within its resource.
type Key = types.NamespacedName

// KeyOf returns an object's key.
func KeyOf(obj Object) Key { return Key{Namespace: obj.GetNamespace(), Name: obj.GetName()} }

// Client reads and writes the objects of one resource from inside the server, as a controller does.
// Its writes pass the same admission and validation as a request, and its reads come from the store.
// Its errors are those that a request would get, except that a webhook's refusal or failure is ErrWebhook.
//
// A Client is a small value that is safe for concurrent use. The objects that it returns belong to the caller.
type Client[T Object] struct {
	registry                  *Registry
	resource                  *Resource
	fieldManager, subresource string
}

// NewClient returns a client for the built-in resource that is stored as T, such as *corev1.Pod. It panics if there is none.
func NewClient[T Object](registry *Registry) Client[T] {
	stored := registry.catalog.Canonical()
	i := slices.IndexFunc(stored, func(r *Resource) bool {
		_, isT := r.newObject().(T)
		return isT
	})
	if i < 0 {
		panic(fmt.Sprintf("no resource is stored as %T", *new(T)))
	}
	return Client[T]{registry: registry, resource: stored[i], fieldManager: ServerName}
}

// NewDynamicClient returns a client for a resource that is known only at run time.
func NewDynamicClient(registry *Registry, resource *Resource) Client[Object] {
	return Client[Object]{registry: registry, resource: resource, fieldManager: ServerName}
}

// ServerName is the server's own name in managedFields and in managed-by labels.
const ServerName = "coracle"

// WithFieldManager returns a client whose writes have another name in managedFields.
func (c Client[T]) WithFieldManager(name string) Client[T] {
	c.fieldManager = name
	return c
}

// Subresource returns a client whose Update and Edit go to a subresource of the same kind, such as "finalize".
func (c Client[T]) Subresource(name string) Client[T] {
	c.subresource = name
	return c
}

// Status is Subresource("status").
func (c Client[T]) Status() Client[T] { return c.Subresource("status") }

// Resource returns the client's resource.
func (c Client[T]) Resource() *Resource { return c.resource }

// IsServed is false if the resource is switched off. A controller leaves such objects alone.
func (c Client[T]) IsServed() bool { return c.registry.catalog.Serves(c.resource) }

// All selects every object in one namespace, or with "" in all.
func (c Client[T]) All(namespace string) sqlstore.Selection { return c.resource.All(namespace) }

func (c Client[T]) request(key Key) *Request {
	return &Request{
		Resource: c.resource, Namespace: key.Namespace, Name: key.Name, Subresource: c.subresource, FieldManager: c.fieldManager,
	}
}

func (c Client[T]) decode(record sqlstore.Record, err error) (T, error) {
	var none T
	if err != nil {
		return none, err
	}
	obj, err := c.resource.Decode(&record)
	if err != nil {
		return none, err
	}
	return obj.(T), nil
}

// Get returns the current version of an object.
func (c Client[T]) Get(ctx context.Context, key Key) (T, error) {
	return c.decode(c.registry.Get(ctx, c.request(key)))
}

// GetMetadata is Get without decoding the rest of the object, and so without a conversion webhook.
func (c Client[T]) GetMetadata(ctx context.Context, key Key) (*metav1.ObjectMeta, error) {
	record, err := c.registry.Get(ctx, c.request(key))
	if err != nil {
		return nil, err
	}
	metadata, err := MetadataOf(&record)
	if err != nil {
		return nil, err
	}
	metadata.ResourceVersion = strconv.FormatInt(record.Revision, 10)
	return metadata, nil
}

// Each visits the selected objects as of one revision, with only a page of them in memory. It leaves out damaged ones.
func (c Client[T]) Each(ctx context.Context, selection sqlstore.Selection, visit func(T) error) error {
	return c.registry.Each(ctx, c.resource, selection, func(obj Object) error { return visit(obj.(T)) })
}

// Create stores a new object, and returns it as stored. It may change obj.
func (c Client[T]) Create(ctx context.Context, obj T) (T, error) {
	result, err := c.registry.Create(ctx, c.request(Key{Namespace: obj.GetNamespace()}), obj)
	return c.decode(result.Record, err)
}

// CreateIfMissing creates an object unless one of its name exists, even a damaged one.
func (c Client[T]) CreateIfMissing(ctx context.Context, obj T) error {
	_, err := c.registry.Get(ctx, c.request(KeyOf(obj)))
	switch {
	case errors.As(err, new(*sqlstore.DamagedError)):
		return nil
	case !apierrors.IsNotFound(err):
		return err
	}
	if _, err := c.Create(ctx, obj); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// Update replaces an object, and returns it as stored. It fails with a conflict if obj has an outdated resourceVersion.
// It may change obj.
func (c Client[T]) Update(ctx context.Context, obj T) (T, error) {
	result, err := c.registry.Update(ctx, c.request(KeyOf(obj)), obj)
	return c.decode(result.Record, err)
}

// Edit calls edit on the current version of an object and stores the result, again after a conflict.
// If edit changes nothing, nothing is written. An error from edit is returned as it is.
func (c Client[T]) Edit(ctx context.Context, key Key, edit func(T) error) error {
	_, err := c.registry.Edit(ctx, c.request(key), func(obj Object) error { return edit(obj.(T)) })
	return err
}

// EditUID is Edit for the object with one UID. A later object of the same name counts as not found.
func (c Client[T]) EditUID(ctx context.Context, key Key, uid types.UID, edit func(T)) error {
	return c.Edit(ctx, key, func(obj T) error {
		if obj.GetUID() != uid {
			return c.request(key).notFound()
		}
		edit(obj)
		return nil
	})
}

// Delete removes an object, or marks it for removal if it has finalizers or a grace period.
func (c Client[T]) Delete(ctx context.Context, key Key, options *metav1.DeleteOptions) error {
	_, err := c.registry.Delete(ctx, c.request(key), options)
	return err
}

// RemoveFinalizer takes a finalizer off an object, if it has it.
func RemoveFinalizer(obj Object, finalizer string) {
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(name string) bool { return name == finalizer }))
}
