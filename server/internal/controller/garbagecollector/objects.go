package garbagecollector

import (
	"cmp"
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/internal/purge"
	"github.com/coracle/coracle/sqlstore"
)

func nameOf(key sqlstore.Key) resources.Key {
	return resources.Key{Namespace: key.Namespace, Name: key.Name}
}

func (c *collector) isServed(storedAs string) bool {
	return purge.IsServed(c.Registry.Catalog(), storedAs)
}

// resourceOf returns the resource of a key. If its definition has gone, the object counts as not found
// and is discarded, since it would hold up its owners forever.
func (c *collector) resourceOf(ctx context.Context, key sqlstore.Key) (*resources.Resource, error) {
	catalog := c.Registry.Catalog()
	if resource := catalog.Stored(key.Resource); resource != nil {
		return resource, nil
	}
	notFound := apierrors.NewNotFound(schema.ParseGroupResource(key.Resource), key.Name)
	if !c.isServed(purge.StoredDefinitions) {
		return nil, notFound // what is switched off keeps its data
	}
	record, err := c.Store.Get(ctx, key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		return nil, notFound
	} else if err != nil {
		return nil, err
	}
	// A catalog that is newer than the record proves that the record belongs to no later definition.
	definitions, err := c.Registry.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	if resource := catalog.Stored(key.Resource); resource != nil {
		return resource, nil
	}
	isUnreadable, err := purge.IsDefinitionUnreadable(ctx, c.Store, definitions, key.Resource)
	if err == nil && !isUnreadable {
		err = purge.Discard(ctx, c.Store, []sqlstore.Record{record})
	}
	return nil, cmp.Or(err, error(notFound))
}

func (c *collector) clientFor(ctx context.Context, key sqlstore.Key) (resources.Client[resources.Object], error) {
	resource, err := c.resourceOf(ctx, key)
	return resources.NewDynamicClient(c.Registry, resource), err
}

// metadata reads an object without decoding the rest of it, and so without a conversion webhook.
func (c *collector) metadata(ctx context.Context, key sqlstore.Key) (*metav1.ObjectMeta, error) {
	client, err := c.clientFor(ctx, key)
	if err != nil {
		return nil, err
	}
	return client.GetMetadata(ctx, nameOf(key))
}

// edit changes an object, and not a later one of the same name.
func (c *collector) edit(ctx context.Context, key sqlstore.Key, uid types.UID, edit func(resources.Object)) error {
	client, err := c.clientFor(ctx, key)
	if err != nil {
		return err
	}
	return client.EditUID(ctx, nameOf(key), uid, edit)
}

func removeOwners(obj resources.Object, uids sets.Set[types.UID]) {
	obj.SetOwnerReferences(slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return uids.Has(ref.UID) }))
}

func unblockOwners(obj resources.Object) {
	owners := obj.GetOwnerReferences()
	for i := range owners {
		owners[i].BlockOwnerDeletion = new(false)
	}
	obj.SetOwnerReferences(owners)
}

func isDeletingDependents(m *metav1.ObjectMeta) bool {
	return m.DeletionTimestamp != nil && slices.Contains(m.Finalizers, metav1.FinalizerDeleteDependents)
}

func isOrphaningDependents(m *metav1.ObjectMeta) bool {
	return m.DeletionTimestamp != nil && slices.Contains(m.Finalizers, metav1.FinalizerOrphanDependents)
}
