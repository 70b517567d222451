package resources

import (
	"bytes"
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/sqlstore"
)

// Delete removes an object, or marks it for removal if it has finalizers or a grace period.
func (r *Registry) Delete(ctx context.Context, req *Request, options *metav1.DeleteOptions) (Result, error) {
	return r.deleteIf(ctx, req, options, func(*sqlstore.Record) bool { return true })
}

func (r *Registry) deleteIf(ctx context.Context, req *Request, options *metav1.DeleteOptions, wanted func(*sqlstore.Record) bool) (Result, error) {
	req, err := r.withWebhooks(ctx, req)
	if err != nil {
		return Result{}, err
	}
	return r.changeOrDelete(ctx, req, func(current *version) (Result, error) {
		if !current.exists() || !wanted(&current.record) {
			return Result{}, req.notFound()
		}
		obj, resource := current.stored, req.Resource
		if err := req.checkPreconditions(obj, options.Preconditions); err != nil {
			return Result{}, err
		}
		if err := req.admission.allowDelete(ctx, obj, options); err != nil {
			return Result{}, err
		}
		if err := req.markDeleted(obj, options, r.now()); err != nil {
			return Result{}, err
		}
		if current.damage != nil && resource.storedAs != storedNamespaces {
			return r.removeDamaged(ctx, req, current)
		}
		if !resource.lingers(obj) {
			result, err := r.removeNow(ctx, req, current.record, obj)
			if !resource.definition.DeleteReturnsObject {
				result.Status = req.deletedStatus(obj)
			}
			return result, err
		}
		record, err := resource.encode(obj)
		if err != nil || bytes.Equal(record.Body, current.record.Body) {
			return Result{Record: current.record}, err
		}
		record.Revision = current.record.Revision
		write := sqlstore.Write{Operation: sqlstore.Update, Record: record, AllowWhenFull: true, InBackground: req.User == nil}
		record, err = r.commit(ctx, req, write)
		return Result{Record: record}, err
	})
}

func (req *Request) deletedStatus(obj Object) *metav1.Status {
	return &metav1.Status{Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{
		Name: req.Name, Group: req.Resource.GroupVersion.Group, Kind: req.Resource.Plural, UID: obj.GetUID(),
	}}
}

// changeOrDelete is retry for an attempt that may remove the object.
func (r *Registry) changeOrDelete(ctx context.Context, req *Request, attempt func(*version) (Result, error)) (Result, error) {
	result, err := r.retry(ctx, req, attempt)
	if err != nil || !result.Deleted {
		return result, err
	}
	for _, resource := range req.Resource.definition.DeletesAlong {
		if !r.catalog.Serves(r.catalog.Stored(resource.String())) {
			continue
		}
		err := cluster{context.WithoutCancel(ctx), r, req}.Delete(resource, req.Namespace, req.Name, new(metav1.DeleteOptions))
		if err != nil && !apierrors.IsNotFound(err) {
			return result, err
		}
	}
	return result, nil
}

// DeleteVersions deletes the listed versions of objects, several at a time so that they share commits.
// An object that has changed since is deleted only if keepDeleting, shown its present version, says so.
func (r *Registry) DeleteVersions(ctx context.Context, req *Request, options *metav1.DeleteOptions,
	listed []sqlstore.Record, keepDeleting func(*sqlstore.Record) bool,
) error {
	const workers = 64
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	place := &sharedPlace{place: req.place(ctx)}
	var warning sync.Mutex
	warn := func(text string) {
		warning.Lock()
		defer warning.Unlock()
		req.warn(text)
	}
	var running sync.WaitGroup
	for worker := range min(workers, len(listed)) {
		running.Go(func() {
			for i := worker; i < len(listed) && ctx.Err() == nil; i += workers {
				one := Request{Resource: req.Resource, Namespace: listed[i].Namespace, Name: listed[i].Name, DryRun: req.DryRun}
				one.User, one.Yielder, one.SkipsWebhooks, one.Warn = req.User, place, req.SkipsWebhooks, warn
				_, err := r.deleteIf(ctx, &one, options, func(present *sqlstore.Record) bool {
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

// removeNow answers with the revision of the delete, and for an object that could have had a grace period with its marks too.
func (r *Registry) removeNow(ctx context.Context, req *Request, last sqlstore.Record, marked Object) (Result, error) {
	gone, err := r.commit(ctx, req, deletionOf(last))
	if err == nil && req.Resource.definition.GracePeriod != nil {
		last, err = req.Resource.encode(marked)
	}
	last.Revision = gone.Revision
	return Result{Record: last, Deleted: true}, err
}

func deletionOf(last sqlstore.Record) sqlstore.Write {
	return sqlstore.Write{Operation: sqlstore.Delete, Record: sqlstore.Record{Key: last.Key, Revision: last.Revision}}
}

func (r *Registry) remove(ctx context.Context, req *Request, last sqlstore.Record) (Result, error) {
	_, err := r.commit(ctx, req, deletionOf(last))
	return Result{Record: last, Deleted: true}, err
}

func (r *Resource) lingers(obj Object) bool {
	return len(obj.GetFinalizers()) > 0 || ptr.Deref(obj.GetDeletionGracePeriodSeconds(), 0) > 0 || r.definition.Lingers(obj)
}

func (req *Request) checkPreconditions(obj Object, want *metav1.Preconditions) error {
	var unmet error
	switch {
	case want == nil:
		return nil
	case want.UID != nil && *want.UID != obj.GetUID():
		unmet = fmt.Errorf("the precondition asks for uid %.64q, but the object has %q", *want.UID, obj.GetUID())
	case want.ResourceVersion != nil && *want.ResourceVersion != obj.GetResourceVersion():
		unmet = fmt.Errorf("the precondition asks for resourceVersion %.64q, but the object has %q", *want.ResourceVersion, obj.GetResourceVersion())
	default:
		return nil
	}
	// Here kube-apiserver names the kind instead of the resource, except for a namespace and a definition.
	named := req.Resource.groupResource()
	if req.Resource.storedAs != storedNamespaces && req.Resource.storedAs != storedDefinitions {
		named.Resource = req.Resource.Kind
	}
	return apierrors.NewConflict(named, req.Name, unmet)
}
