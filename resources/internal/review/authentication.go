// Package review defines the kinds that ask who somebody is, what they may do, or for a token. None is stored.
package review

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// TokenReviews defines TokenReview.
func TokenReviews() *define.Erased {
	type T = *authenticationv1.TokenReview
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: authenticationv1.SchemeGroupVersion, Kind: "TokenReview", Plural: "tokenreviews", Confidential: true,
		},
		ValidateReview: func(review T) error {
			if review.Spec.Token == "" {
				return apierrors.NewBadRequest("spec.token must hold the token to review")
			}
			return nil
		},
	}.Erase()
}

// SelfSubjectReviews defines SelfSubjectReview.
func SelfSubjectReviews() *define.Erased {
	return define.Resource[*authenticationv1.SelfSubjectReview]{
		Traits: define.Traits{GroupVersion: authenticationv1.SchemeGroupVersion, Kind: "SelfSubjectReview", Plural: "selfsubjectreviews"},
	}.Erase()
}

// TokenRequests defines the token subresource of a ServiceAccount.
func TokenRequests() *define.Erased {
	type T = *authenticationv1.TokenRequest
	const hour, minSeconds, maxSeconds = 3600, 600, 1 << 32
	return define.Resource[T]{
		Traits: define.Traits{GroupVersion: authenticationv1.SchemeGroupVersion, Kind: "TokenRequest", Plural: "token", Namespaced: true},
		Default: func(request T) {
			if request.Spec.ExpirationSeconds == nil {
				request.Spec.ExpirationSeconds = new(int64(hour))
			}
		},
		ValidateReview: func(request T) error {
			var errs check.Errors
			check.Between(&errs, field.NewPath("spec", "expirationSeconds"), request.Spec.ExpirationSeconds, minSeconds, maxSeconds)
			return invalid(schema.GroupKind{Group: authenticationv1.GroupName, Kind: "TokenRequest"}, errs)
		},
	}.Erase()
}

func invalid(kind schema.GroupKind, errs check.Errors) error {
	if len(errs) == 0 {
		return nil
	}
	return check.InvalidError(kind, "", errs.List())
}
