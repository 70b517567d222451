package controller

import (
	"context"
	"errors"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// superviseRemovals gives each deleted definition a goroutine, so that one held up by a finalizer holds up nothing else.
func (k *definitionKeeper) superviseRemovals(ctx context.Context, all []*definition) {
	earlier := k.removals
	k.removals = map[removalOf]context.CancelFunc{}
	for _, d := range all {
		if d.DeletionTimestamp == nil || !slices.Contains(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer) {
			continue
		}
		id := removalOf{d.UID, d.Generation}
		if k.removals[id] = earlier[id]; earlier[id] == nil {
			ctx, cancel := context.WithCancel(ctx)
			k.removals[id] = cancel
			k.removing.Go(func() { k.persist(ctx, "removing definition "+d.Name, definitionRemoval{k.Set, d}.run) })
		}
		delete(earlier, id)
	}
	for _, cancel := range earlier {
		cancel()
	}
}

// definitionRemoval deletes a definition's objects, and then lets it go.
type definitionRemoval struct {
	*Set
	definition *definition
}

func (r definitionRemoval) run(ctx context.Context) error {
	err := r.emptyAndFinalize(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (r definitionRemoval) emptyAndFinalize(ctx context.Context) error {
	objects := sqlstore.Selection{Resource: r.definition.Name, AllNamespaces: true}
	for {
		if err := r.eachPage(ctx, objects, func(records []sqlstore.Record) error { return r.deleteObjects(ctx, records) }); err != nil {
			return err
		}
		left, err := r.count(ctx, objects)
		if err != nil {
			return err
		}
		if left == 0 {
			return r.editStatus(ctx, r.definition, finalizeDefinition)
		}
		err = r.editStatus(ctx, r.definition, func(d *definition) {
			yes("InstanceDeletionInProgress", "waiting for the finalizers of the objects").record(d, apiextensionsv1.Terminating)
		})
		if err == nil {
			err = r.awaitEmpty(ctx, objects)
		}
		if err != nil {
			return err
		}
	}
}

func finalizeDefinition(d *definition) {
	outcome := no("InstanceDeletionCompleted", "the objects are gone")
	if !isEstablished(d) {
		outcome = no("NeverEstablished", "there never were any objects")
	}
	outcome.record(d, apiextensionsv1.Terminating)
	dropFinalizer(d, apiextensionsv1.CustomResourceCleanupFinalizer)
}

func (r definitionRemoval) deleteObjects(ctx context.Context, records []sqlstore.Record) error {
	if err := r.checkPresent(ctx); err != nil {
		return err
	}
	resource := r.Catalog.Stored(r.definition.Name)
	if resource == nil || !r.Catalog.Serves(resource) {
		return r.discard(ctx, records)
	}
	evenIfChanged := func(*sqlstore.Record) bool { return r.checkPresent(ctx) == nil }
	err := r.Registry.DeleteVersions(ctx, &resources.Request{Resource: resource, SkipsWebhooks: true}, &metav1.DeleteOptions{}, records, evenIfChanged)
	if apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err) {
		return r.discardUnheld(ctx, records, err)
	}
	return err
}

// discardUnheld gets past a conversion webhook that is down, as it is when its operator has gone first.
// It fails with the cause if an object has a finalizer, since that one must be read to be marked.
func (r definitionRemoval) discardUnheld(ctx context.Context, listed []sqlstore.Record, cause error) (err error) {
	var unheld []sqlstore.Record
	for _, record := range listed {
		whole, readErr := r.Store.Get(ctx, record.Key)
		if errors.Is(readErr, sqlstore.ErrNotFound) {
			continue
		} else if readErr != nil {
			return readErr
		}
		if m, readErr := resources.MetadataOf(&whole); readErr == nil && len(m.Finalizers) == 0 && whole.Revision == record.Revision {
			unheld = append(unheld, record)
		} else {
			err = cause
		}
	}
	return errors.Join(err, r.discard(ctx, unheld))
}

// checkPresent, after a list, proves that the listed objects are this definition's and not a later one's.
func (r definitionRemoval) checkPresent(ctx context.Context) error {
	all, err := r.Registry.Definitions(ctx)
	if err == nil && !slices.ContainsFunc(all, func(d *definition) bool { return d.UID == r.definition.UID }) {
		return definitionGone(r.definition.Name)
	}
	return err
}
