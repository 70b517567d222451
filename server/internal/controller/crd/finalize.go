package crd

import (
	"context"
	"errors"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/controller/internal/purge"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// finalizer deletes the objects of a deleted definition, and then lets the definition go.
type finalizer struct {
	*controller
	waiter *reconcile.Waiter
}

// Reconcile does nothing for a definition that is not being deleted.
func (f *finalizer) Reconcile(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	f.waiter.Cancel(key)
	d, err := f.summaryOf(ctx, key.Name)
	if err == nil && d.DeletionTimestamp != nil && slices.Contains(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer) {
		err = f.emptyAndFinalize(ctx, d)
	}
	return reconcile.Result{}, reconcile.IgnoreNotFound(err)
}

func (f *finalizer) summaryOf(ctx context.Context, name string) (*definition, error) {
	all, err := f.Registry.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(all, func(d *definition) bool { return d.Name == name }); i >= 0 {
		return all[i], nil
	}
	return nil, notFound(name)
}

func notFound(name string) error {
	return apierrors.NewNotFound(apiextensionsv1.Resource("customresourcedefinitions"), name)
}

// checkExists, after a list, proves that the listed objects are this definition's and not a later one's.
func (f *finalizer) checkExists(ctx context.Context, d *definition) error {
	current, err := f.summaryOf(ctx, d.Name)
	if err == nil && current.UID != d.UID {
		return notFound(d.Name)
	}
	return err
}

func (f *finalizer) emptyAndFinalize(ctx context.Context, d *definition) error {
	objects := allObjects(d.Name)
	err := purge.EachPage(ctx, f.Store, objects, func(records []sqlstore.Record) error { return f.deleteObjects(ctx, d, records) })
	if err != nil {
		return err
	}
	remaining, err := purge.Count(ctx, f.Store, objects)
	if err != nil {
		return err
	}
	if remaining == 0 {
		return f.editStatus(ctx, d, f.finalize)
	}
	err = f.editStatus(ctx, d, func(d *definition) {
		waiting := isTrue("InstanceDeletionInProgress", "waiting for the finalizers of the objects")
		setCondition(d, apiextensionsv1.Terminating, waiting, f.Now())
	})
	if err != nil {
		return err
	}
	return f.waiter.UntilGone(ctx, resources.KeyOf(d), cache.Existence(objects))
}

func (f *finalizer) finalize(d *definition) {
	terminating := isFalse("InstanceDeletionCompleted", "the objects are gone")
	if !isEstablished(d) {
		terminating = isFalse("NeverEstablished", "there never were any objects")
	}
	setCondition(d, apiextensionsv1.Terminating, terminating, f.Now())
	resources.RemoveFinalizer(d, apiextensionsv1.CustomResourceCleanupFinalizer)
}

func (f *finalizer) deleteObjects(ctx context.Context, d *definition, records []sqlstore.Record) error {
	if err := f.checkExists(ctx, d); err != nil {
		return err
	}
	catalog := f.Registry.Catalog()
	resource := catalog.Stored(d.Name)
	if resource == nil || !catalog.Serves(resource) {
		return purge.Discard(ctx, f.Store, records)
	}
	evenIfChanged := func(*sqlstore.Record) bool { return f.checkExists(ctx, d) == nil }
	request := &resources.Request{Resource: resource, SkipsWebhooks: true}
	err := f.Registry.DeleteVersions(ctx, request, &metav1.DeleteOptions{}, records, evenIfChanged)
	if apierrors.IsInternalError(err) || apierrors.IsTooManyRequests(err) || errors.Is(err, resources.ErrWebhook) {
		return f.discardWithoutFinalizers(ctx, records, err)
	}
	return err
}

// discardWithoutFinalizers gets past a conversion webhook that is down, as it is when its operator has gone first.
// It fails with the cause if an object has a finalizer, since that one must be converted to be marked as deleted.
func (f *finalizer) discardWithoutFinalizers(ctx context.Context, listed []sqlstore.Record, cause error) error {
	var free []sqlstore.Record
	var failure error
	for _, record := range listed {
		current, err := f.Store.Get(ctx, record.Key)
		if errors.Is(err, sqlstore.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		metadata, err := resources.MetadataOf(&current)
		if err == nil && len(metadata.Finalizers) == 0 && current.Revision == record.Revision {
			free = append(free, record)
		} else {
			failure = cause
		}
	}
	return errors.Join(failure, purge.Discard(ctx, f.Store, free))
}
