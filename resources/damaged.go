package resources

import (
	"context"
	"errors"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/definitions"
	"github.com/coracle/coracle/resources/internal/records"
	"github.com/coracle/coracle/sqlstore"
)

// An object whose stored version is damaged can be deleted, or replaced whole by an update or an apply. All else fails.

// RevokedBy returns whose certificates a damaged CertificateRevocation refused. Both are empty if that is not known.
func RevokedBy(damaged *sqlstore.Record) (user, serial string) {
	return records.RevokedCertificates(damaged)
}

// ownDamage returns the damaged record of the request's own object, if that is what err is about.
func (req *Request) ownDamage(err error) *sqlstore.Record {
	if damaged, ok := errors.AsType[*sqlstore.DamagedError](err); ok && damaged.Record.Key == req.key() && req.Subresource == "" {
		return &damaged.Record
	}
	return nil
}

// removeDamaged cannot wait for finalizers, since those are not known.
func (w *write) removeDamaged(ctx context.Context, current *currentVersion) (Result, error) {
	if slices.Contains(current.object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return Result{}, apierrors.NewBadRequest(
			"the stored object is damaged, so its dependents cannot be orphaned: replace it first, or delete it with them")
	}
	_, err := w.commitRemoval(ctx, current)
	return Result{Deleted: true, Status: w.deletedStatus(current.object)}, err
}

// damagedVersion is what is known of the damaged object that a create replaces.
type damagedVersion struct {
	// uid may be empty.
	uid      types.UID
	revision int64
	// definition is the summary of a CustomResourceDefinition, which outlasts damage to its body.
	definition *apiextensionsv1.CustomResourceDefinition
}

// replaceDamaged stores an object in place of a damaged one. With no old version to compare it to, it takes the steps of a create.
// It keeps the UID if it can, so that dependents and credentials stay.
func (w *write) replaceDamaged(ctx context.Context, obj Object, damaged *sqlstore.Record) (Result, error) {
	if obj.GetResourceVersion() != "" {
		if err := w.checkResourceVersion(obj, damaged.Revision); err != nil {
			return Result{}, err
		}
	}
	if err := w.authorizeCreate(ctx); err != nil {
		return Result{}, err
	}
	w.replaces = &damagedVersion{uid: records.SalvageUID(damaged), revision: damaged.Revision}
	w.others.replacedKey = damaged.Key
	if w.Resource.storedAs == definitions.Resource {
		all, err := w.registry.Definitions(ctx)
		if err != nil {
			return Result{}, err
		}
		i := slices.IndexFunc(all, func(d *apiextensionsv1.CustomResourceDefinition) bool { return d.Name == w.Name })
		if i < 0 {
			return Result{}, &sqlstore.DamagedError{Record: *damaged}
		}
		w.replaces.uid = all[i].UID
		w.replaces.definition = all[i]
	}
	obj.SetResourceVersion("")
	result, err := w.create(ctx, obj)
	if errors.Is(err, sqlstore.ErrConflict) {
		err = w.conflict("the damaged object has just been deleted or replaced")
	}
	result.Created = false
	return result, err
}

// keepEstablished carries a damaged definition's status over, because one that had to be established anew would start without objects.
// It does nothing for other objects, or if d is nil.
func (d *damagedVersion) keepEstablished(obj Object) field.ErrorList {
	if d == nil || d.definition == nil {
		return nil
	}
	next := obj.(*apiextensionsv1.CustomResourceDefinition)
	storedVersions := sets.New(d.definition.Status.StoredVersions...).Insert(next.Status.StoredVersions...)
	next.Generation = d.definition.Generation + 1
	next.Status = *d.definition.Status.DeepCopy()
	next.Status.StoredVersions = sets.List(storedVersions)
	return apivalidation.ValidateImmutableField(next.Spec.Scope, d.definition.Spec.Scope, field.NewPath("spec", "scope"))
}
