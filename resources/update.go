package resources

import (
	"cmp"
	"context"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/sqlstore"
)

// changeFunc makes the next object from the current one, which is empty if there is none. Both are of the request's kind.
// It sets the defaults and tracks the fields. It runs again after a conflict, and must leave current as it is.
type changeFunc func(current Object) (Object, error)

func exists(obj Object) bool { return obj.GetResourceVersion() != "" }

// Update replaces an object.
func (r *Registry) Update(ctx context.Context, req *Request, obj Object) (Result, error) {
	w := r.newWrite(ctx, req)
	if err := w.applyDefaults(obj); err != nil {
		return Result{}, err
	}
	result, err := w.update(ctx, func(current Object) (Object, error) {
		if !exists(current) && !w.Resource.rules.CreateOnUpdate {
			return nil, w.notFound()
		}
		if uid := obj.GetUID(); uid != "" && uid != current.GetUID() {
			return nil, w.conflict("the object with uid %.64s is gone", uid)
		}
		next := obj.DeepCopyObject().(Object)
		return next, w.trackFields(current, next)
	})
	damaged := w.ownDamage(err)
	if damaged == nil {
		return result, err
	}
	objectmeta.ClearServerFields(obj)
	if err := w.trackFields(w.Resource.Empty(), obj); err != nil {
		return Result{}, err
	}
	return w.replaceDamaged(ctx, obj, damaged)
}

// Edit updates an object by calling edit on a copy of its current version, again if there is a conflict.
func (r *Registry) Edit(ctx context.Context, req *Request, edit func(Object) error) (Result, error) {
	w := r.newWrite(ctx, req)
	return w.update(ctx, func(current Object) (Object, error) {
		if !exists(current) {
			return nil, w.notFound()
		}
		next := current.DeepCopyObject().(Object)
		if err := edit(next); err != nil {
			return nil, err
		}
		if err := w.applyDefaults(next); err != nil {
			return nil, err
		}
		return next, w.trackFields(current, next)
	})
}

// update takes every kind of change through the pipeline: a replacement, a patch, an apply or an edit, of any endpoint.
func (w *write) update(ctx context.Context, change changeFunc) (Result, error) {
	return w.retryOnConflict(ctx, func(current *currentVersion) (Result, error) {
		if current.damage != nil {
			return Result{}, current.damage
		}
		if !current.exists() && w.Subresource != "" {
			return Result{}, w.notFound()
		}
		old := current.object
		shown, err := w.show(old)
		if err != nil {
			return Result{}, err
		}
		obj, err := change(shown)
		if err != nil {
			return Result{}, err
		}
		if !current.exists() {
			if err := w.authorizeCreate(ctx); err != nil {
				return Result{}, err
			}
			return w.create(ctx, obj)
		}

		if obj, err = w.mutateAndConvert(ctx, obj, shown, old); err != nil {
			return Result{}, err
		}
		if err := w.checkResourceVersion(obj, current.record.Revision); err != nil {
			return Result{}, err
		}
		objectmeta.KeepServerFields(obj, old)
		w.Resource.stored.DropNewerFields(obj, old) // one may have come in an annotation, or from another object
		if err := w.beginWrite(obj, old); err != nil {
			return Result{}, err
		}
		w.prepareUpdate(obj, old)

		if err := w.validate(ctx, obj, old, w.validateChange(obj, old)); err != nil {
			return Result{}, err
		}
		if err := w.authorizeWrite(ctx, obj, old); err != nil {
			return Result{}, err
		}
		w.sendWarnings(obj, old)
		if err := w.runValidatingAdmission(ctx, obj, old); err != nil {
			return Result{}, err
		}

		record, err := w.Resource.encoder.EncodeWithinLimits(obj, len(current.record.Body))
		if err != nil {
			return Result{}, err
		}
		return w.commitUpdate(ctx, obj, record, current)
	})
}

// show returns a stored object as the request's endpoint shows it. The two may share parts.
func (w *write) show(stored Object) (Object, error) {
	if subresource := w.endpoint().scale; subresource != nil {
		return subresource.Extract(stored)
	}
	return w.Resource.FromStored(stored), nil
}

// mutateAndConvert takes a changed object of the request's kind through mutating admission, and returns it as it is to be stored.
// Admission sees a Scale as such, and any other object already converted.
func (w *write) mutateAndConvert(ctx context.Context, obj, shown, stored Object) (Object, error) {
	if subresource := w.endpoint().scale; subresource != nil {
		obj, err := w.runMutatingAdmission(ctx, plugin.Update, obj, shown)
		if err != nil {
			return nil, err
		}
		return subresource.Merge(obj, stored)
	}
	obj, err := w.runMutatingAdmission(ctx, plugin.Update, w.Resource.toStoredWithDefaults(obj), stored)
	if err == nil && w.Resource.equivalent != nil {
		w.Resource.equivalent.PrepareUpdate(obj, stored)
	}
	return obj, err
}

func (w *write) checkResourceVersion(obj Object, revision int64) error {
	switch given, err := strconv.ParseUint(cmp.Or(obj.GetResourceVersion(), "0"), 10, 63); {
	case err != nil:
		return apierrors.NewBadRequest("metadata.resourceVersion is not one that this server gave out")
	case given == 0 && w.Resource.rules.UpdateNeedsVersion:
		missing := field.Invalid(field.NewPath("metadata", "resourceVersion"), "", "an update must name the version that it replaces")
		kind := schema.GroupKind{Group: w.Resource.GroupVersion.Group, Kind: w.Resource.Plural}
		return check.InvalidError(kind, w.Name, field.ErrorList{missing})
	case given != 0 && int64(given) != revision:
		return w.conflict("the object has been modified since version %d; read it again and retry", given)
	}
	return nil
}

// prepareUpdate resets the fields that the endpoint may not change, and sets those that the server decides.
func (w *write) prepareUpdate(obj, old Object) {
	e := w.endpoint()
	e.update.Prepare(obj, old)
	e.update.SetTimes(obj, old, metav1.NewTime(w.registry.now()))
	if e.generationField != nil && e.generationField.Differs(obj, old) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
}

// validateChange checks what may not differ between two versions.
func (w *write) validateChange(obj, old Object) field.ErrorList {
	errs := objectmeta.ValidateUpdate(obj, old)
	return append(errs, w.endpoint().update.Validate(w.Resource.stored.WithoutNewerFields(obj, old))...)
}

// commitUpdate stores the next version, or nothing if that is the same. It removes a deleted object that has lost its last finalizer.
func (w *write) commitUpdate(ctx context.Context, obj Object, record sqlstore.Record, current *currentVersion) (Result, error) {
	record.Revision = current.record.Revision
	if objectmeta.IsRemovable(w.Resource.rules, obj) {
		_, err := w.commitRemoval(ctx, current)
		return Result{Record: record, Deleted: true}, err
	}
	if w.Resource.encoder.IsUnchanged(obj, record.Body, current.object, current.record.Body) {
		return Result{Record: current.record}, nil
	}
	const maxGrowthWhenFull = 2 << 10
	allowWhenFull := w.isNeededWhenFull(obj, current.object) && len(record.Body) <= len(current.record.Body)+maxGrowthWhenFull
	record, err := w.commit(ctx, sqlstore.Write{Operation: sqlstore.Update, Record: record, AllowWhenFull: allowWhenFull})
	return Result{Record: record}, err
}

// isNeededWhenFull reports whether a full disk must not prevent an update, because a delete or a revocation may depend on it.
func (w *write) isNeededWhenFull(obj, old Object) bool {
	return obj.GetDeletionTimestamp() != nil ||
		len(obj.GetOwnerReferences()) < len(old.GetOwnerReferences()) ||
		len(obj.GetFinalizers()) < len(old.GetFinalizers()) ||
		w.endpoint().update.ReducesAccess(obj, old)
}
