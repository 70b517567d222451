package resources

import (
	"bytes"
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/definitions"
	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/resources/internal/writelock"
	"github.com/coracle/coracle/sqlstore"
)

const storedNamespaces = "namespaces"

// Delete removes an object, or marks it for removal if it has finalizers or a grace period.
func (r *Registry) Delete(ctx context.Context, req *Request, options *metav1.DeleteOptions) (Result, error) {
	return r.newWrite(ctx, req).delete(ctx, options, func(*sqlstore.Record) bool { return true })
}

// delete takes a delete through the pipeline. An object for which isWanted is false counts as not found.
func (w *write) delete(ctx context.Context, options *metav1.DeleteOptions, isWanted func(*sqlstore.Record) bool) (Result, error) {
	rules := w.Resource.rules
	return w.retryOnConflict(ctx, func(current *currentVersion) (Result, error) {
		if !current.exists() || !isWanted(&current.record) {
			return Result{}, w.notFound()
		}
		obj := current.object
		if err := w.checkPreconditions(obj, options.Preconditions); err != nil {
			return Result{}, err
		}
		if err := w.admitDelete(ctx, obj, options); err != nil {
			return Result{}, err
		}

		w.warn(objectmeta.SetGCFinalizer(rules, obj, options)...)
		objectmeta.MarkDeleted(rules, obj, options, w.registry.now())

		switch {
		case current.damage != nil && w.Resource.storedAs != storedNamespaces:
			return w.removeDamaged(ctx, current)
		case objectmeta.IsRemovable(rules, obj):
			return w.remove(ctx, current)
		default:
			return w.commitTerminating(ctx, current)
		}
	})
}

func (w *write) checkPreconditions(obj Object, want *metav1.Preconditions) error {
	unmet := objectmeta.CheckPreconditions(obj, want)
	if unmet == nil {
		return nil
	}
	// Here kube-apiserver names the kind instead of the resource, except for a namespace and a definition.
	named := w.Resource.groupResource()
	if w.Resource.storedAs != storedNamespaces && w.Resource.storedAs != definitions.Resource {
		named.Resource = w.Resource.Kind
	}
	return apierrors.NewConflict(named, w.Name, unmet)
}

// remove answers with the revision of the removal. An object that could have had a grace period also shows its deletion timestamp.
func (w *write) remove(ctx context.Context, current *currentVersion) (Result, error) {
	revision, err := w.commitRemoval(ctx, current)
	if err != nil {
		return Result{}, err
	}
	result := Result{Record: current.record, Deleted: true}
	if w.Resource.rules.GracePeriod != nil {
		result.Record, err = w.Resource.encoder.Encode(current.object)
	}
	result.Record.Revision = revision
	if !w.Resource.rules.DeleteReturnsObject {
		result.Status = w.deletedStatus(current.object)
	}
	return result, err
}

func (w *write) commitRemoval(ctx context.Context, current *currentVersion) (revision int64, err error) {
	last := sqlstore.Record{Key: current.record.Key, Revision: current.record.Revision}
	gone, err := w.commit(ctx, sqlstore.Write{Operation: sqlstore.Delete, Record: last})
	return gone.Revision, err
}

// commitTerminating stores an object that has been marked as deleted, and has something to wait for.
func (w *write) commitTerminating(ctx context.Context, current *currentVersion) (Result, error) {
	record, err := w.Resource.encoder.Encode(current.object)
	if err != nil || bytes.Equal(record.Body, current.record.Body) {
		return Result{Record: current.record}, err
	}
	record.Revision = current.record.Revision
	change := sqlstore.Write{Operation: sqlstore.Update, Record: record, AllowWhenFull: true, InBackground: w.User == nil}
	record, err = w.commit(ctx, change)
	return Result{Record: record}, err
}

func (w *write) deletedStatus(obj Object) *metav1.Status {
	return &metav1.Status{Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{
		Name: w.Name, Group: w.Resource.GroupVersion.Group, Kind: w.Resource.Plural, UID: obj.GetUID(),
	}}
}

// deleteCompanions deletes the objects that go with one that has been removed, as its Endpoints do with a Service.
func (w *write) deleteCompanions(ctx context.Context) error {
	catalog := w.registry.catalog
	for _, resource := range w.Resource.rules.AlsoDeletes {
		if !catalog.Serves(catalog.Stored(resource.String())) {
			continue
		}
		client := w.registry.clientFor(context.WithoutCancel(ctx), &w.Request)
		if err := client.Delete(resource, w.Namespace, w.Name, new(metav1.DeleteOptions)); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// DeleteVersions deletes the listed versions of objects, several at a time so that they share commits.
// An object that has changed since is deleted only if keepDeleting, shown its present version, says so.
func (r *Registry) DeleteVersions(
	ctx context.Context, req *Request, options *metav1.DeleteOptions, listed []sqlstore.Record, keepDeleting func(*sqlstore.Record) bool,
) error {
	const workers = 64
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var warning sync.Mutex
	shared := Request{
		Resource:      req.Resource,
		DryRun:        req.DryRun,
		User:          req.User,
		Yielder:       writelock.Share(req.yielder(ctx)),
		SkipsWebhooks: req.SkipsWebhooks,
		Warn: func(text string) {
			warning.Lock()
			defer warning.Unlock()
			req.warn(text)
		},
	}
	var running sync.WaitGroup
	for worker := range min(workers, len(listed)) {
		running.Go(func() {
			for i := worker; i < len(listed) && ctx.Err() == nil; i += workers {
				one := shared
				one.Namespace, one.Name = listed[i].Namespace, listed[i].Name
				_, err := r.newWrite(ctx, &one).delete(ctx, options, func(present *sqlstore.Record) bool {
					return present.Revision == listed[i].Revision || keepDeleting(present)
				})
				if err != nil && !apierrors.IsNotFound(err) {
					stop(err)
				}
			}
		})
	}
	running.Wait()
	return context.Cause(ctx)
}
