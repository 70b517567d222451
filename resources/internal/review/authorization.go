package review

import (
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

func traits(kind, plural string) define.Traits {
	return define.Traits{GroupVersion: authorizationv1.SchemeGroupVersion, Kind: kind, Plural: plural}
}

// SubjectAccessReviews defines SubjectAccessReview.
func SubjectAccessReviews() *define.Erased {
	type T = *authorizationv1.SubjectAccessReview
	return define.Resource[T]{
		Traits: traits("SubjectAccessReview", "subjectaccessreviews"),
		ValidateReview: func(review T) error {
			return invalidReview(checkSubjectAccess(review.ObjectMeta, &review.Spec))
		},
	}.Erase()
}

// LocalSubjectAccessReviews defines LocalSubjectAccessReview, which can ask only about its own namespace.
func LocalSubjectAccessReviews() *define.Erased {
	type T = *authorizationv1.LocalSubjectAccessReview
	local := traits("LocalSubjectAccessReview", "localsubjectaccessreviews")
	local.Namespaced = true
	return define.Resource[T]{
		Traits: local,
		ValidateReview: func(review T) error {
			errs, path := checkSubjectAccess(review.ObjectMeta, &review.Spec), field.NewPath("spec")
			if asked := review.Spec.ResourceAttributes; asked != nil && asked.Namespace != review.Namespace {
				errs.Invalid(path.Child("resourceAttributes", "namespace"), asked.Namespace, "must be the namespace of the review")
			}
			if review.Spec.NonResourceAttributes != nil {
				errs.Invalid(path.Child("nonResourceAttributes"), field.OmitValueType{}, "is in no namespace; use a SubjectAccessReview")
			}
			return invalidReview(errs)
		},
	}.Erase()
}

// SelfSubjectAccessReviews defines SelfSubjectAccessReview.
func SelfSubjectAccessReviews() *define.Erased {
	type T = *authorizationv1.SelfSubjectAccessReview
	return define.Resource[T]{
		Traits: traits("SelfSubjectAccessReview", "selfsubjectaccessreviews"),
		ValidateReview: func(review T) error {
			return invalidReview(checkAccess(review.ObjectMeta, review.Spec.ResourceAttributes, review.Spec.NonResourceAttributes))
		},
	}.Erase()
}

// SelfSubjectRulesReviews defines SelfSubjectRulesReview.
func SelfSubjectRulesReviews() *define.Erased {
	type T = *authorizationv1.SelfSubjectRulesReview
	return define.Resource[T]{
		Traits: traits("SelfSubjectRulesReview", "selfsubjectrulesreviews"),
		ValidateReview: func(review T) error {
			if review.Spec.Namespace == "" {
				return apierrors.NewBadRequest("spec.namespace must name the namespace to list the rules of")
			}
			return nil
		},
	}.Erase()
}

func invalidReview(errs check.Errors) error {
	return invalid(schema.GroupKind{Group: authorizationv1.GroupName}, errs)
}

func checkSubjectAccess(metadata metav1.ObjectMeta, spec *authorizationv1.SubjectAccessReviewSpec) check.Errors {
	errs := checkAccess(metadata, spec.ResourceAttributes, spec.NonResourceAttributes)
	if spec.User == "" && len(spec.Groups) == 0 {
		errs.Invalid(field.NewPath("spec", "user"), "", "give a user or some groups")
	}
	return errs
}

func checkAccess(
	metadata metav1.ObjectMeta, resource *authorizationv1.ResourceAttributes, other *authorizationv1.NonResourceAttributes,
) (errs check.Errors) {
	metadata.Namespace, metadata.ManagedFields = "", nil
	if !equality.Semantic.DeepEqual(metadata, metav1.ObjectMeta{}) {
		errs.Invalid(field.NewPath("metadata"), field.OmitValueType{}, "must be empty, since a review is not stored")
	}
	path := field.NewPath("spec", "resourceAttributes")
	switch {
	case resource == nil && other == nil:
		errs.Invalid(path, field.OmitValueType{}, "give this or nonResourceAttributes")
		return errs
	case resource == nil:
		return errs
	case other != nil:
		errs.Invalid(field.NewPath("spec", "nonResourceAttributes"), field.OmitValueType{}, "give this or resourceAttributes, not both")
	}
	if selector, path := resource.FieldSelector, path.Child("fieldSelector"); selector != nil {
		checkRawOrRequirements(&errs, path, selector.RawSelector, len(selector.Requirements))
		for i, requirement := range selector.Requirements {
			options := metavalidation.FieldSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
			errs.Add(metavalidation.ValidateFieldSelectorRequirement(requirement, options, path.Child("requirements").Index(i))...)
		}
	}
	if selector, path := resource.LabelSelector, path.Child("labelSelector"); selector != nil {
		checkRawOrRequirements(&errs, path, selector.RawSelector, len(selector.Requirements))
		for i, requirement := range selector.Requirements {
			options := metavalidation.LabelSelectorValidationOptions{AllowUnknownOperatorInRequirement: true}
			errs.Add(metavalidation.ValidateLabelSelectorRequirement(requirement, options, path.Child("requirements").Index(i))...)
		}
	}
	return errs
}

func checkRawOrRequirements(errs *check.Errors, path *field.Path, raw string, requirements int) {
	switch {
	case raw != "" && requirements > 0:
		errs.Invalid(path.Child("rawSelector"), raw, "give this or requirements, not both")
	case raw == "" && requirements == 0:
		errs.Required(path.Child("requirements"), "give these or rawSelector")
	}
}
