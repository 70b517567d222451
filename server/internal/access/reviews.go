package access

import (
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
)

// Review fills in the status of a review or a request for a token.
func (c *Service) Review(ctx context.Context, asker *User, req *resources.Request, question resources.Object) (err error) {
	switch q := question.(type) {
	case *authenticationv1.TokenRequest:
		err = c.issueAccountToken(ctx, req, q)
	case *authenticationv1.TokenReview:
		q.Status, err = c.reviewToken(ctx, &q.Spec)
	case *authenticationv1.SelfSubjectReview:
		q.ObjectMeta, q.Status.UserInfo = metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(c.Now())}, asker.UserInfo
	case *authorizationv1.SubjectAccessReview:
		err = c.ReviewAccess(ctx, q)
	case *authorizationv1.LocalSubjectAccessReview:
		q.Status, err = c.reviewAccess(ctx, subjectOf(&q.Spec), q.Spec.ResourceAttributes, nil)
	case *authorizationv1.SelfSubjectAccessReview:
		q.Status, err = c.reviewAccess(ctx, asker, q.Spec.ResourceAttributes, q.Spec.NonResourceAttributes)
	case *authorizationv1.SelfSubjectRulesReview:
		q.Status, err = c.reviewRules(ctx, asker, q.Spec.Namespace)
		q.ObjectMeta, q.Spec = metav1.ObjectMeta{}, authorizationv1.SelfSubjectRulesReviewSpec{}
	default:
		err = fmt.Errorf("a %T has no answer", question)
	}
	return err
}

// ReviewAccess fills in whether somebody may do something.
func (c *Service) ReviewAccess(ctx context.Context, q *authorizationv1.SubjectAccessReview) (err error) {
	q.Status, err = c.reviewAccess(ctx, subjectOf(&q.Spec), q.Spec.ResourceAttributes, q.Spec.NonResourceAttributes)
	return err
}

func (c *Service) reviewToken(ctx context.Context, spec *authenticationv1.TokenReviewSpec) (status authenticationv1.TokenReviewStatus, err error) {
	found, err := c.byToken(ctx, spec.Token)
	if errors.Is(err, ErrInvalidCredential) {
		return authenticationv1.TokenReviewStatus{Error: err.Error()}, nil
	} else if err != nil {
		return status, err
	}
	orOwn := func(audiences []string) []string {
		if len(audiences) == 0 {
			return []string{ownAudience}
		}
		return audiences
	}
	wanted := orOwn(spec.Audiences)
	shared := slices.DeleteFunc(slices.Clone(orOwn(found.audiences)), func(audience string) bool { return !slices.Contains(wanted, audience) })
	if len(shared) == 0 {
		return authenticationv1.TokenReviewStatus{Error: "the token is for another audience"}, nil
	}
	return authenticationv1.TokenReviewStatus{Authenticated: true, User: found.user.UserInfo, Audiences: shared}, nil
}

func subjectOf(spec *authorizationv1.SubjectAccessReviewSpec) *User {
	return newUser(authenticationv1.UserInfo{
		Username: spec.User, Groups: slices.Compact(slices.Sorted(slices.Values(spec.Groups))),
		Extra: map[string]authenticationv1.ExtraValue{credentialID: authenticationv1.ExtraValue(spec.Extra[credentialID])},
	})
}

func (c *Service) reviewAccess(ctx context.Context, user *User, resource *authorizationv1.ResourceAttributes, other *authorizationv1.NonResourceAttributes,
) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	var a Attributes
	if resource == nil {
		a = Attributes{Verb: other.Verb, IsPath: true, Path: other.Path}
	} else {
		a = Attributes{
			Verb: resource.Verb, Group: resource.Group, Resource: resource.Resource, Subresource: resource.Subresource,
			Namespace: resource.Namespace, Name: resource.Name, Node: nodeSelectedBy(resource.FieldSelector),
		}
	}
	verdict, err := c.decide(ctx, user, a)
	if status.Allowed = verdict.isAllowed; verdict.by != nil {
		status.Reason = "allowed by " + verdict.by.String()
	}
	return status, err
}

func nodeSelectedBy(selector *authorizationv1.FieldSelectorAttributes) string {
	if selector == nil {
		return ""
	}
	for _, r := range selector.Requirements {
		if r.Key == "spec.nodeName" && r.Operator == metav1.FieldSelectorOpIn && len(r.Values) == 1 {
			return r.Values[0]
		}
	}
	var a Attributes
	a.ApplyFieldSelector(selector.RawSelector)
	return a.Node
}

func (c *Service) reviewRules(ctx context.Context, user *User, namespace string) (authorizationv1.SubjectRulesReviewStatus, error) {
	status := authorizationv1.SubjectRulesReviewStatus{ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{}}
	if user.node != "" {
		status.Incomplete, status.EvaluationError = true, "what a node may do without a role is not listed"
	}
	rules, err := c.rulesFor(ctx, user, namespace)
	for _, r := range rules {
		if len(r.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules,
				authorizationv1.ResourceRule{Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames})
		}
		if len(r.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs})
		}
	}
	return status, err
}
