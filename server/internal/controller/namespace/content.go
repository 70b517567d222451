package namespace

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/internal/purge"
	"github.com/coracle/coracle/sqlstore"
)

// remainder is the objects of one resource that finalizers or grace periods keep.
type remainder struct {
	selection sqlstore.Selection
	count     int
}

// deleteContent deletes everything in a namespace, and returns what has not gone yet.
func (c *controller) deleteContent(ctx context.Context, namespace *corev1.Namespace) (remaining []remainder, err error) {
	if err := c.Store.Hidden().DeleteNamespace(ctx, namespace.Name); err != nil {
		return nil, err
	}
	// This also brings the catalog up to date, since another server may have been the first to serve a kind.
	definitions, err := c.Registry.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	catalog := c.Registry.Catalog()
	if !purge.IsServed(catalog, purge.StoredDefinitions) { // then custom objects are in no catalog
		for _, definition := range definitions {
			if err := c.deleteAll(ctx, namespace, definition.Name); err != nil {
				return nil, err
			}
		}
	}
	for _, resource := range catalog.Canonical() {
		if !resource.Namespaced {
			continue
		}
		if err := c.deleteAll(ctx, namespace, resource.StoredAs()); err != nil {
			return nil, err
		}
		left := remainder{selection: resource.All(namespace.Name)}
		if left.count, err = purge.Count(ctx, c.Store, left.selection); err != nil {
			return nil, err
		}
		if left.count > 0 {
			remaining = append(remaining, left)
		}
	}
	return remaining, nil
}

func (c *controller) deleteAll(ctx context.Context, namespace *corev1.Namespace, storedAs string) error {
	options := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	evenIfChanged := func(*sqlstore.Record) bool { return c.checkExists(ctx, namespace) == nil }
	catalog := c.Registry.Catalog()
	objects := sqlstore.Selection{Resource: storedAs, Namespace: namespace.Name}
	return purge.EachPage(ctx, c.Store, objects, func(records []sqlstore.Record) error {
		if len(records) == 0 {
			return nil
		}
		if err := c.checkExists(ctx, namespace); err != nil {
			return err
		}
		resource := catalog.Stored(storedAs)
		if resource == nil || !catalog.Serves(resource) {
			return purge.Discard(ctx, c.Store, records)
		}
		return c.Registry.DeleteVersions(ctx, &resources.Request{Resource: resource}, options, records, evenIfChanged)
	})
}

// checkExists, after a list, proves that the listed objects belong to this namespace and not to a later one of the same name.
func (c *controller) checkExists(ctx context.Context, namespace *corev1.Namespace) error {
	current, err := c.namespaces.Get(ctx, resources.KeyOf(namespace))
	if err == nil && current.UID != namespace.UID {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), namespace.Name)
	}
	return err
}
