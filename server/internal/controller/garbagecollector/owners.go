package controller

import (
	"context"
	"errors"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

type ownerState int

const (
	present ownerState = iota
	gone
	awaiting  // its dependents, in a foreground delete
	orphaning // them
)

// ownerStates spares one page of dependents from each reading the same owner. An owner that is gone
// stays so, and any other change to it is in the log and has its dependents reviewed again.
type ownerStates struct {
	*collector
	mu    sync.Mutex
	known map[ownerIdentity]ownerState
	// deleted is an owner whose delete is in the log. That holds even if its kind has gone since.
	deleted ownerIdentity
}

type ownerIdentity struct {
	sqlstore.Key
	uid types.UID
}

func (c *collector) reviewWithout(deleted ownerIdentity) visitor {
	return func(ctx context.Context, owners *ownerStates, key sqlstore.Key) error {
		owners.mu.Lock()
		owners.deleted = deleted
		owners.mu.Unlock()
		return c.review(ctx, owners, key)
	}
}

func (o *ownerStates) stateOf(ctx context.Context, namespace string, ref *metav1.OwnerReference) (ownerState, error) {
	key, isKnown := o.ownerKey(namespace, ref)
	o.mu.Lock()
	defer o.mu.Unlock()
	if !isKnown && ref.UID == o.deleted.uid && (o.deleted.Namespace == "" || o.deleted.Namespace == namespace) {
		return gone, nil
	} else if !isKnown {
		return present, nil
	}
	state, isRead := o.known[ownerIdentity{key, ref.UID}]
	if isRead {
		return state, nil
	}
	owner, err := o.metadata(ctx, key)
	if apierrors.IsNotFound(err) {
		if doubt := o.Store.ConfirmAbsent(ctx, key); errors.Is(doubt, sqlstore.ErrConflict) {
			owner, err = o.metadata(ctx, key)
		} else if doubt != nil {
			return present, doubt
		}
	}
	switch {
	case apierrors.IsNotFound(err) || err == nil && owner.UID != ref.UID:
		if state, err = o.goneUnlessHidden(ctx, key, ref.UID); err != nil {
			return present, err
		}
	case err != nil:
		return present, err
	case awaitsDependents(owner):
		state = awaiting
	case owner.DeletionTimestamp != nil && slices.Contains(owner.Finalizers, metav1.FinalizerOrphanDependents):
		state = orphaning
	}
	o.known[ownerIdentity{key, ref.UID}] = state
	return state, nil
}

// goneUnlessHidden spares the dependents of an owner that is only out of sight, because its resource has moved into memory.
func (c *collector) goneUnlessHidden(ctx context.Context, key sqlstore.Key, uid types.UID) (ownerState, error) {
	record, err := c.Store.GetHidden(ctx, key)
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

// ownerKey reports false for an owner that cannot be looked up, and so is never taken to be gone.
func (c *collector) ownerKey(namespace string, ref *metav1.OwnerReference) (key sqlstore.Key, isKnown bool) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	resource := c.Catalog.OfKind(kind)
	if resource == nil {
		c.unknown.add(kind)
	}
	if resource == nil || resource.Namespaced && namespace == "" {
		return key, false
	}
	if key = (sqlstore.Key{Resource: resource.StoredAs(), Name: ref.Name}); resource.Namespaced {
		key.Namespace = namespace
	}
	return key, true
}
