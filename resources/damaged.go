package resources

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// An object whose stored version is damaged can be deleted, or replaced whole by an update or an apply. All else fails.

// damageOf returns the request's own damaged record, if that is what err is about.
func (req *Request) damageOf(err error) *sqlstore.Record {
	if damaged, ok := errors.AsType[*sqlstore.DamagedError](err); ok && damaged.Record.Key == req.key() && req.Subresource == "" {
		return &damaged.Record
	}
	return nil
}

// uidIn looks for the object's own UID, which comes before any other, in a damaged body.
// One that has been changed does no more harm than a new one would.
func uidIn(damaged *sqlstore.Record) types.UID {
	first := regexp.MustCompile(`"uid":"([0-9a-f-]{36})"|"creationTimestamp":`).FindSubmatch(damaged.Body)
	if first == nil {
		return ""
	}
	return types.UID(first[1])
}

// standIn returns an object with the little that is known of a damaged one, for a delete to work on.
func (r *Resource) standIn(damaged *sqlstore.Record) Object {
	obj := r.empty()
	obj.SetNamespace(damaged.Namespace)
	obj.SetName(damaged.Name)
	obj.SetUID(uidIn(damaged))
	obj.SetLabels(damaged.Labels.Map())
	obj.SetResourceVersion(strconv.FormatInt(damaged.Revision, 10))
	if r.storedAs == storedNamespaces { // it has to be emptied first, like any other
		r.setDefaults(obj)
		r.definition.PrepareCreate(obj)
	}
	return obj
}

// removeDamaged cannot wait for finalizers, since those are not known.
func (r *Registry) removeDamaged(ctx context.Context, req *Request, current *version) (Result, error) {
	if slices.Contains(current.stored.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		return Result{}, apierrors.NewBadRequest(
			"the stored object is damaged, so its dependents cannot be orphaned: replace it first, or delete it with them")
	}
	_, err := r.commit(ctx, req, deletionOf(current.record))
	return Result{Deleted: true, Status: req.deletedStatus(current.stored)}, err
}

// overwrite puts an object in the place of a damaged one. With no old version to compare it to, it is judged as a create is.
// It keeps the UID if it can, so that dependents and credentials stay.
func (r *Registry) overwrite(ctx context.Context, req *Request, obj Object, damaged *sqlstore.Record) (Result, error) {
	if obj.GetResourceVersion() != "" {
		if err := req.checkVersion(obj, damaged.Revision); err != nil {
			return Result{}, err
		}
	}
	if req.WriteAuthorizer != nil {
		if err := req.WriteAuthorizer.MayCreate(ctx); err != nil {
			return Result{}, err
		}
	}
	req = new(*req)
	req.overwrites = &overwritten{uid: uidIn(damaged), revision: damaged.Revision}
	if req.Resource.storedAs == storedDefinitions {
		all, err := r.Definitions(ctx)
		i := slices.IndexFunc(all, func(d *apiextensionsv1.CustomResourceDefinition) bool { return d.Name == req.Name })
		if err != nil || i < 0 {
			return Result{}, cmp.Or(err, error(&sqlstore.DamagedError{Record: *damaged}))
		}
		req.overwrites.uid, req.overwrites.definition = all[i].UID, all[i]
	}
	obj.SetResourceVersion("")
	result, err := r.create(ctx, req, obj)
	if apierrors.IsAlreadyExists(err) {
		err = req.conflict("the damaged object has just been deleted or replaced")
	}
	result.Created = false
	return result, err
}

// overwritten is the damaged version that a create takes the place of.
type overwritten struct {
	uid      types.UID
	revision int64
	// definition is the summary of a CustomResourceDefinition, which outlasts damage to its body.
	definition *apiextensionsv1.CustomResourceDefinition
}

// keepEstablished carries a definition's status over. One that had to be established anew would start without objects.
func (o overwritten) keepEstablished(obj Object) field.ErrorList {
	next, isDefinition := obj.(*apiextensionsv1.CustomResourceDefinition)
	if !isDefinition || o.definition == nil {
		return nil
	}
	storedVersions := slices.Concat(o.definition.Status.StoredVersions, next.Status.StoredVersions)
	next.Generation, next.Status = o.definition.Generation+1, *o.definition.Status.DeepCopy()
	next.Status.StoredVersions = sets.List(sets.New(storedVersions...))
	return apivalidation.ValidateImmutableField(next.Spec.Scope, o.definition.Spec.Scope, field.NewPath("spec", "scope"))
}

// An object that takes rights away cannot just be left out when it is damaged. So what it applies to
// is stored among its fields too, which have a checksum of their own, and only that much is refused.
const scopeField = "scope"

// scopeOf is empty for an object of any other kind.
func scopeOf(obj Object) string {
	switch obj := obj.(type) {
	case *CertificateRevocation:
		return obj.Spec.Serial + " " + obj.Spec.User
	case *admissionv1.MutatingWebhookConfiguration, *admissionv1.ValidatingWebhookConfiguration:
		plurals := sets.New[string]()
		for _, spec := range webhook.SpecsOf(obj) {
			for _, rule := range spec.Rules {
				for _, entry := range rule.Resources {
					plural, _, _ := strings.Cut(entry, "/")
					plurals.Insert(plural)
				}
			}
		}
		return " " + strings.Join(sets.List(plurals), " ") // an empty field is not stored
	}
	return ""
}

// RevokedBy returns whose certificates a damaged CertificateRevocation refused. Both are empty if that is not known.
func RevokedBy(damaged *sqlstore.Record) (user, serial string) {
	serial, user, _ = strings.Cut(damaged.Fields.Get(scopeField), " ")
	return user, serial
}

// mayHaveConcerned reports whether a damaged webhook configuration could have applied to one of a resource's names.
func mayHaveConcerned(damaged *sqlstore.Record, names []*Resource) bool {
	scope, isKnown := damaged.Fields.Lookup(scopeField)
	plurals := strings.Fields(scope)
	return !isKnown || slices.Contains(plurals, "*") ||
		slices.ContainsFunc(names, func(name *Resource) bool { return slices.Contains(plurals, name.Plural) })
}
