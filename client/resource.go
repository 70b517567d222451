package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/client/internal/listwatch"
	"github.com/coracle/coracle/client/internal/transport"
)

// ErrNoResourceVersion is the error of an update that would overwrite changes which its caller has not seen.
var ErrNoResourceVersion = errors.New("the object has no resourceVersion; get it first, or use Patch")

// Resource is a collection of objects of type T. No method changes the object that it is given.
type Resource[T any] struct {
	transport      *transport.Client
	resource       schema.GroupVersionResource
	namespace      string
	needsNamespace bool
}

// For returns any resource. T is what its JSON decodes into: a type of k8s.io/api, unstructured.Unstructured,
// or a struct of your own.
//
// The namespace is "" for a resource that has none. For one that has, "" lists and watches all namespaces,
// and creates and updates each object in its own.
func For[T any](c *Client, resource schema.GroupVersionResource, namespace string) *Resource[T] {
	return &Resource[T]{transport: c.transport, resource: resource, namespace: namespace}
}

// ListOptions select objects, in the syntax of kubectl's --selector and --field-selector.
type ListOptions struct {
	LabelSelector, FieldSelector string
}

// List is a selection of objects at one moment.
type List[T any] struct {
	Items []T
	// ResourceVersion names that moment, for a watch to go on from.
	ResourceVersion string
}

// Patch is a change to an object.
type Patch struct {
	// Type is the format of Data. The default is types.MergePatchType.
	Type types.PatchType
	Data []byte
	// Subresource, such as "status", is patched in place of the object.
	Subresource string
	// FieldManager owns the fields that are set. types.ApplyPatchType needs one.
	FieldManager string
	// Force lets an apply take fields from other managers.
	Force bool
}

// Get returns an object.
func (r *Resource[T]) Get(ctx context.Context, name string) (*T, error) {
	return decode[T](r.send(ctx, transport.Request{}, r.namespace, name))
}

// List returns every object that the options select.
func (r *Resource[T]) List(ctx context.Context, options ListOptions) (*List[T], error) {
	source, err := r.source(options)
	if err != nil {
		return nil, err
	}
	listing, err := source.List(ctx, "")
	if err != nil {
		return nil, err
	}
	list := &List[T]{Items: make([]T, len(listing.Items)), ResourceVersion: listing.Version}
	for i, item := range listing.Items {
		object, err := decode[T](item.JSON, nil)
		if err != nil {
			return nil, err
		}
		list.Items[i] = *object
	}
	return list, nil
}

// Create stores a new object, and returns it as stored.
func (r *Resource[T]) Create(ctx context.Context, object *T) (*T, error) {
	body, meta, err := encode(object)
	if err != nil {
		return nil, err
	}
	return decode[T](r.send(ctx, transport.Request{Method: http.MethodPost, Body: body}, r.namespaceOf(meta)))
}

// Update replaces an object, and returns it as stored. A field that T lacks is lost.
// It fails with a conflict if the object has changed since its resourceVersion, and with ErrNoResourceVersion if it has none.
func (r *Resource[T]) Update(ctx context.Context, object *T) (*T, error) {
	return r.replace(ctx, object)
}

// UpdateStatus is Update for the object's status.
func (r *Resource[T]) UpdateStatus(ctx context.Context, object *T) (*T, error) {
	return r.replace(ctx, object, "status")
}

func (r *Resource[T]) replace(ctx context.Context, object *T, subresource ...string) (*T, error) {
	body, meta, err := encode(object)
	if err != nil {
		return nil, err
	}
	// The server treats "0" like a missing resourceVersion.
	if meta.ResourceVersion == "" || meta.ResourceVersion == "0" {
		return nil, fmt.Errorf("updating %s %q: %w", r.resource.Resource, meta.Name, ErrNoResourceVersion)
	}
	subpath := append([]string{meta.Name}, subresource...)
	return decode[T](r.send(ctx, transport.Request{Method: http.MethodPut, Body: body}, r.namespaceOf(meta), subpath...))
}

// Patch changes part of an object, and returns it as stored.
func (r *Resource[T]) Patch(ctx context.Context, name string, patch Patch) (*T, error) {
	request := transport.Request{
		Method: http.MethodPatch, Query: url.Values{}, ContentType: string(cmp.Or(patch.Type, types.MergePatchType)), Body: patch.Data,
	}
	if patch.FieldManager != "" {
		request.Query.Set("fieldManager", patch.FieldManager)
	}
	if patch.Force {
		request.Query.Set("force", "true")
	}
	subpath := []string{name}
	if patch.Subresource != "" {
		subpath = append(subpath, patch.Subresource)
	}
	return decode[T](r.send(ctx, request, r.namespace, subpath...))
}

// Delete removes an object, or begins to if it has finalizers.
func (r *Resource[T]) Delete(ctx context.Context, name string, options metav1.DeleteOptions) error {
	body, err := json.Marshal(options)
	if err != nil {
		return err
	}
	_, err = r.send(ctx, transport.Request{Method: http.MethodDelete, Body: body}, r.namespace, name)
	return err
}

func (r *Resource[T]) namespaceOf(meta listwatch.Meta) string {
	return cmp.Or(r.namespace, meta.Namespace)
}

func (r *Resource[T]) source(options ListOptions) (listwatch.Source, error) {
	path, err := transport.Path(r.resource, r.namespace)
	return listwatch.Source{
		Client: r.transport, Path: path, LabelSelector: options.LabelSelector, FieldSelector: options.FieldSelector,
	}, err
}

func (r *Resource[T]) send(ctx context.Context, request transport.Request, namespace string, subpath ...string) ([]byte, error) {
	if r.needsNamespace && namespace == "" { // the server's 404 would look like a missing object
		return nil, fmt.Errorf("one of the %s cannot be reached without its namespace", r.resource.Resource)
	}
	path, err := transport.Path(r.resource, namespace, subpath...)
	if err != nil {
		return nil, err
	}
	request.Path = path
	return r.transport.Do(ctx, request)
}

func encode[T any](object *T) ([]byte, listwatch.Meta, error) {
	if object == nil {
		return nil, listwatch.Meta{}, errors.New("the object is nil")
	}
	var header listwatch.Header
	body, err := json.Marshal(object)
	if err != nil {
		return nil, listwatch.Meta{}, err
	}
	err = kjson.UnmarshalCaseSensitivePreserveInts(body, &header)
	return body, header.Metadata, err
}

// decode ignores the case of names, as encoding/json does, so that a struct needs no tags to be read.
func decode[T any](body []byte, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	object := new(T)
	if err := json.Unmarshal(body, object); err != nil {
		return nil, fmt.Errorf("decoding a %T: %w", *object, err)
	}
	return object, nil
}
