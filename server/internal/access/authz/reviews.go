package authz

import (
	"context"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authuser "k8s.io/apiserver/pkg/authentication/user"

	"github.com/coracle/coracle/server/internal/access/authn"
)

// SubjectOf returns the user that a review asks about. Of its extra fields only the credential ID can matter.
func SubjectOf(spec *authorizationv1.SubjectAccessReviewSpec) *authn.User {
	const key = authuser.CredentialIDKey
	return authn.NewUser(authenticationv1.UserInfo{
		Username: spec.User, Groups: slices.Compact(slices.Sorted(slices.Values(spec.Groups))),
		Extra: map[string]authenticationv1.ExtraValue{key: authenticationv1.ExtraValue(spec.Extra[key])},
	})
}

// ReviewAttributes answers whether a user may use a resource, or if that is nil a path.
func (z *Authorizer) ReviewAttributes(
	ctx context.Context, user *authn.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes,
) (authorizationv1.SubjectAccessReviewStatus, error) {
	var a Attributes
	if resource == nil {
		a = Attributes{Verb: path.Verb, IsPath: true, Path: path.Path}
	} else {
		a = Attributes{
			Verb: resource.Verb, Group: resource.Group, Resource: resource.Resource, Subresource: resource.Subresource,
			Namespace: resource.Namespace, Name: resource.Name, Node: nodeSelectedBy(resource.FieldSelector),
		}
	}
	d, err := z.decide(ctx, user, a)
	status := authorizationv1.SubjectAccessReviewStatus{Allowed: d.isAllowed}
	if d.by != nil {
		status.Reason = "allowed by " + d.by.String()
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

// ReviewRules lists what a user's roles allow in a namespace.
func (z *Authorizer) ReviewRules(
	ctx context.Context, user *authn.User, namespace string,
) (authorizationv1.SubjectRulesReviewStatus, error) {
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	if user.NodeName() != "" {
		status.Incomplete = true
		status.EvaluationError = "what a node may do without a role is not listed"
	}
	rules, err := z.rulesFor(ctx, user, namespace)
	for _, r := range rules {
		if len(r.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
				Verbs: r.Verbs, APIGroups: r.APIGroups, Resources: r.Resources, ResourceNames: r.ResourceNames,
			})
		}
		if len(r.NonResourceURLs) > 0 {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{
				Verbs: r.Verbs, NonResourceURLs: r.NonResourceURLs,
			})
		}
	}
	return status, err
}
