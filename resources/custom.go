package resources

import (
	"context"
	"maps"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/definitions"
	"github.com/coracle/coracle/resources/internal/representation"
)

// customResources returns a resource for each version of a definition.
func customResources(definition *definitions.Served, now func() time.Time) (versions []*Resource) {
	for _, version := range definition.Versions {
		rules := version.Resource()
		r := newResource(rules, representation.NewCustom(rules, version, now))
		r.definition = definition
		r.Singular = definition.Summary.Status.AcceptedNames.Singular
		r.Deprecation = version.Deprecation()
		maps.Copy(r.selectable, version.Selectable())
		if !r.Namespaced {
			delete(r.selectable, "metadata.namespace")
		}
		versions = append(versions, r)
	}
	addEndpoints(versions, now)
	for _, r := range versions {
		r.Subresources = r.subresourceNames()
		slices.Reverse(r.Subresources) // kube-apiserver lists status first
	}
	return versions
}

// Lifetime ends when a custom resource's definition has changed or gone. It is nil for a built-in resource.
func (r *Resource) Lifetime() context.Context {
	if r.definition == nil {
		return nil
	}
	return r.definition.Lifetime()
}

// ListedVerbs are the resource's verbs as discovery shows them: without the writes, once its definition is being deleted.
func (r *Resource) ListedVerbs() []string {
	if r.definition != nil && r.definition.IsTerminating() {
		return []string{"delete", "deletecollection", "get", "list", "watch"}
	}
	return r.Verbs("")
}

// Definitions returns each CustomResourceDefinition as it is now, without its schemas and most of its metadata.
// The catalog is then up to date too. The result must not be changed.
func (r *Registry) Definitions(ctx context.Context) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	return r.definitions.List(ctx)
}

// Resolve is the catalog's Lookup, as of every definition that has been acknowledged.
func (r *Registry) Resolve(ctx context.Context, name schema.GroupVersionResource) (*Resource, error) {
	if found := r.catalog.Lookup(name); found != nil && !found.IsCustom() {
		return found, nil
	}
	if err := r.definitions.Refresh(ctx); err != nil {
		return nil, err
	}
	if found := r.catalog.Lookup(name); found != nil {
		return found, nil
	}
	catalog, err := r.AwaitCatalog(ctx)
	if err != nil {
		return nil, err
	}
	return catalog.Lookup(name), nil
}

// AwaitCatalog returns a snapshot of the catalog, once the definitions that have just been created are in it.
func (r *Registry) AwaitCatalog(ctx context.Context) (*Catalog, error) {
	if err := r.definitions.AwaitEstablished(ctx); err != nil {
		return nil, err
	}
	return r.catalog.Snapshot(), nil
}

// StopConverting ends the calls to conversion webhooks, for good. They belong to no one request, and would hold up a stop.
func (r *Registry) StopConverting() { r.definitions.StopConverting() }

func (r *Registry) readDefinition(ctx context.Context, name string) (*apiextensionsv1.CustomResourceDefinition, error) {
	obj, err := r.Read(ctx, &Request{Resource: r.catalog.Stored(definitions.Resource), Name: name})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	whole, _ := obj.(*apiextensionsv1.CustomResourceDefinition)
	return whole, err
}
