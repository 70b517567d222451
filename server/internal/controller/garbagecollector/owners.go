package garbagecollector

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

type ownerState int

const (
	present ownerState = iota
	gone
	deletingDependents // in a foreground delete
	orphaningDependents
)

// stateOf looks up one owner of an object. An owner that cannot be looked up counts as present.
func (c *collector) stateOf(ctx context.Context, dependent item, ref *metav1.OwnerReference) (ownerState, error) {
	key, isKnown := c.ownerKey(dependent.Namespace, ref)
	if !isKnown {
		deleted := dependent.deletedOwner
		if deleted.uid == ref.UID && (deleted.namespace == "" || deleted.namespace == dependent.Namespace) {
			return gone, nil
		}
		return present, nil
	}
	owner, err := c.ownerMetadata(ctx, key)
	switch {
	case err != nil:
		return present, err
	case owner == nil || owner.UID != ref.UID:
		return c.goneUnlessHidden(ctx, key, ref.UID)
	case isDeletingDependents(owner):
		return deletingDependents, nil
	case isOrphaningDependents(owner):
		return orphaningDependents, nil
	}
	return present, nil
}

// ownerMetadata returns nil only once the store has confirmed that damage is not hiding the owner.
func (c *collector) ownerMetadata(ctx context.Context, key sqlstore.Key) (*metav1.ObjectMeta, error) {
	owner, err := c.metadata(ctx, key)
	if !apierrors.IsNotFound(err) {
		return owner, err
	}
	if err := c.Store.Integrity().ConfirmAbsent(ctx, key); !errors.Is(err, sqlstore.ErrConflict) {
		return nil, err
	}
	owner, err = c.metadata(ctx, key) // it has been created meanwhile
	return owner, reconcile.IgnoreNotFound(err)
}

// goneUnlessHidden spares the dependents of an owner that is only out of sight, because its resource has moved into memory.
func (c *collector) goneUnlessHidden(ctx context.Context, key sqlstore.Key, uid types.UID) (ownerState, error) {
	record, err := c.Store.Hidden().Get(ctx, key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		return gone, nil
	} else if err != nil {
		return present, err
	}
	hidden, err := resources.MetadataOf(&record)
	if err == nil && hidden.UID != uid {
		return gone, nil
	}
	return present, err
}

// ownerKey reports false for an owner that cannot be looked up.
func (c *collector) ownerKey(namespace string, ref *metav1.OwnerReference) (key sqlstore.Key, isKnown bool) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	resource := c.Registry.Catalog().OfKind(kind)
	switch {
	case resource == nil:
		c.unknownKinds.add(kind)
		return key, false
	case !resource.Namespaced:
		return sqlstore.Key{Resource: resource.StoredAs(), Name: ref.Name}, true
	}
	return sqlstore.Key{Resource: resource.StoredAs(), Namespace: namespace, Name: ref.Name}, namespace != ""
}
