package resources

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/sqlstore"
)

// change makes the next object from the current one, in the request's form, with defaults set and fields tracked.
// It runs outside any transaction, and again after a conflict. It must leave current as it is.
type change func(current Object) (Object, error)

func exists(obj Object) bool { return obj.GetResourceVersion() != "" }

// Update replaces an object.
func (r *Registry) Update(ctx context.Context, req *Request, obj Object) (Result, error) {
	if err := req.adopt(obj); err != nil {
		return Result{}, err
	}
	result, err := r.modify(ctx, req, func(current Object) (Object, error) {
		switch uid := obj.GetUID(); {
		case !exists(current) && !req.Resource.definition.CreateOnUpdate:
			return nil, req.notFound()
		case uid != "" && uid != current.GetUID():
			return nil, req.conflict("the object with uid %.64s is gone", uid)
		}
		next := obj.DeepCopyObject().(Object)
		return next, req.track(current, next)
	})
	if damaged := req.damageOf(err); damaged != nil {
		clearServerMetadata(obj)
		if err := req.track(req.Resource.empty(), obj); err != nil {
			return Result{}, err
		}
		return r.overwrite(ctx, req, obj, damaged)
	}
	return result, err
}

// Edit updates an object by calling edit on a copy of its current version, again if there is a conflict.
func (r *Registry) Edit(ctx context.Context, req *Request, edit func(Object) error) (Result, error) {
	return r.modify(ctx, req, func(current Object) (Object, error) {
		if !exists(current) {
			return nil, req.notFound()
		}
		next := current.DeepCopyObject().(Object)
		if err := edit(next); err != nil {
			return nil, err
		}
		if err := req.adopt(next); err != nil {
			return nil, err
		}
		return next, req.track(current, next)
	})
}

func (r *Registry) modify(ctx context.Context, req *Request, change change) (Result, error) {
	req, err := r.withWebhooks(ctx, req)
	if err != nil {
		return Result{}, err
	}
	f := req.facet()
	return r.changeOrDelete(ctx, req, func(current *version) (Result, error) {
		if current.damage != nil {
			return Result{}, current.damage
		}
		if !current.exists() && req.Subresource != "" {
			return Result{}, req.notFound()
		}
		obj, err := f.open(current.stored)
		if err == nil {
			obj, err = change(obj)
		}
		if err == nil {
			obj, err = req.admission.mutate(ctx, obj, current.stored)
		}
		if err == nil {
			obj, err = f.merge(obj, current.stored)
		}
		if err == nil && !current.exists() && req.WriteAuthorizer != nil {
			err = req.WriteAuthorizer.MayCreate(ctx)
		}
		switch {
		case err != nil:
			return Result{}, err
		case !current.exists():
			return r.insert(ctx, req, obj)
		}
		return r.replace(ctx, req, current, obj)
	})
}

func (r *Registry) replace(ctx context.Context, req *Request, current *version, obj Object) (Result, error) {
	old, f := current.stored, req.facet()
	if err := req.checkVersion(obj, current.record.Revision); err != nil {
		return Result{}, err
	}
	keepServerMetadata(obj, old)
	req.Resource.stored.newer.Drop(obj, old) // one may have come in an annotation, or from another object
	if err := r.admit(ctx, req, req.Resource.definition.Admit, obj, old); err != nil {
		return Result{}, err
	}
	f.update.Prepare(obj, old)
	if f.generationOf != nil && f.generationOf.Differs(obj, old) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
	errs := apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, field.NewPath("metadata"))
	if err := r.validate(ctx, req, obj, old, append(errs, f.update.Validate(req.Resource.stored.withoutNewer(obj, old))...)); err != nil {
		return Result{}, err
	}
	record, err := req.encodeWithinLimits(obj, len(current.record.Body))
	if err != nil {
		return Result{}, err
	}
	record.Revision = current.record.Revision
	if obj.GetDeletionTimestamp() != nil && !req.Resource.lingers(obj) {
		return r.remove(ctx, req, record)
	}
	if req.Resource.isUnchanged(current, obj, record.Body) {
		return Result{Record: current.record}, nil
	}
	// Finalizers, conditions and owners must be able to change on a full disk, or some deletes could not end.
	const slack = 2 << 10
	isLetGo := len(obj.GetOwnerReferences()) < len(old.GetOwnerReferences()) || len(obj.GetFinalizers()) < len(old.GetFinalizers())
	allowWhenFull := (obj.GetDeletionTimestamp() != nil || isLetGo || f.update.Withdraws(obj, old)) && len(record.Body) <= len(current.record.Body)+slack
	record, err = r.commit(ctx, req, sqlstore.Write{Operation: sqlstore.Update, Record: record, AllowWhenFull: allowWhenFull})
	return Result{Record: record}, err
}

func (req *Request) checkVersion(obj Object, revision int64) error {
	switch given, err := strconv.ParseUint(cmp.Or(obj.GetResourceVersion(), "0"), 10, 63); {
	case err != nil:
		return apierrors.NewBadRequest("metadata.resourceVersion is not one that this server gave out")
	case given == 0 && req.Resource.definition.UpdateNeedsVersion:
		missing := field.Invalid(field.NewPath("metadata", "resourceVersion"), "", "an update must name the version that it replaces")
		return invalid(schema.GroupKind{Group: req.Resource.GroupVersion.Group, Kind: req.Resource.Plural}, req.Name, field.ErrorList{missing})
	case given != 0 && int64(given) != revision:
		return req.conflict("the object has been modified since version %d; read it again and retry", given)
	}
	return nil
}

// keepServerMetadata carries over what a client cannot set. Where it tried to, validation says so.
func keepServerMetadata(obj, old Object) {
	obj.SetResourceVersion(old.GetResourceVersion())
	obj.SetGeneration(old.GetGeneration())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetSelfLink("")
	if obj.GetUID() == "" {
		obj.SetUID(old.GetUID())
	}
	if old.GetDeletionTimestamp() != nil {
		obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	}
	if obj.GetDeletionGracePeriodSeconds() == nil {
		obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}
}

// isUnchanged reports whether body differs from the stored one in nothing but the times in managedFields,
// which move when a client sends something that the pipeline then undoes.
func (r *Resource) isUnchanged(current *version, obj Object, body []byte) bool {
	if bytes.Equal(body, current.record.Body) {
		return true
	}
	entries, oldEntries := obj.GetManagedFields(), current.stored.GetManagedFields()
	if len(body) != len(current.record.Body) || len(entries) != len(oldEntries) {
		return false
	}
	for _, entry := range entries {
		if !slices.ContainsFunc(oldEntries, func(old metav1.ManagedFieldsEntry) bool {
			old.Time = entry.Time
			return old.Manager == entry.Manager && equality.Semantic.DeepEqual(old, entry)
		}) {
			return false
		}
	}
	obj.SetManagedFields(oldEntries)
	record, err := r.encode(obj)
	obj.SetManagedFields(entries)
	return err == nil && bytes.Equal(record.Body, current.record.Body)
}
