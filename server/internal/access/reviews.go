package access

import (
	"context"
	"fmt"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
)

// Review fills in the status of a review or a TokenRequest that a user has sent.
func (s *Service) Review(ctx context.Context, user *authn.User, req *resources.Request, review resources.Object) (err error) {
	switch r := review.(type) {
	case *authenticationv1.TokenRequest:
		err = s.IssueToken(ctx, resources.Key{Namespace: req.Namespace, Name: req.Name}, r)
	case *authenticationv1.TokenReview:
		r.Status, err = s.ReviewToken(ctx, &r.Spec)
	case *authenticationv1.SelfSubjectReview:
		r.ObjectMeta = metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(s.now())}
		r.Status.UserInfo = user.UserInfo
	case *authorizationv1.SubjectAccessReview:
		err = s.ReviewAccess(ctx, r)
	case *authorizationv1.LocalSubjectAccessReview:
		r.Status, err = s.ReviewAttributes(ctx, authz.SubjectOf(&r.Spec), r.Spec.ResourceAttributes, nil)
	case *authorizationv1.SelfSubjectAccessReview:
		r.Status, err = s.ReviewAttributes(ctx, user, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
	case *authorizationv1.SelfSubjectRulesReview:
		r.Status, err = s.ReviewRules(ctx, user, r.Spec.Namespace)
		r.ObjectMeta = metav1.ObjectMeta{}
		r.Spec = authorizationv1.SelfSubjectRulesReviewSpec{}
	default:
		err = fmt.Errorf("a %T has no answer", review)
	}
	return err
}

// ReviewAccess fills in the status of a SubjectAccessReview.
func (s *Service) ReviewAccess(ctx context.Context, r *authorizationv1.SubjectAccessReview) (err error) {
	r.Status, err = s.ReviewAttributes(ctx, authz.SubjectOf(&r.Spec), r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
	return err
}
