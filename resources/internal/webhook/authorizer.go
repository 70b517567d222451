package webhook

import (
	"context"
	"errors"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// ReviewAccess fills in the status of a review. It answers what a match condition asks of `authorizer`.
type ReviewAccess = func(context.Context, *authorizationv1.SubjectAccessReview) error

// requestAuthorizer keeps the request's context, since the CEL library passes none of its own.
type requestAuthorizer struct {
	ctx    context.Context
	review ReviewAccess // may be nil
}

func (f requestAuthorizer) Authorize(_ context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	if f.review == nil {
		return authorizer.DecisionNoOpinion, "", errors.New("there is no authorizer")
	}
	who := a.GetUser()
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: who.GetName(), Groups: who.GetGroups(), Extra: map[string]authorizationv1.ExtraValue{},
	}
	for key, values := range who.GetExtra() {
		spec.Extra[key] = values
	}
	if a.IsResourceRequest() {
		selector, _ := a.GetFieldSelector() // one that does not parse narrows nothing
		spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
			Verb: a.GetVerb(), Group: a.GetAPIGroup(), Resource: a.GetResource(),
			Subresource: a.GetSubresource(), Namespace: a.GetNamespace(), Name: a.GetName(),
			FieldSelector: fieldSelectorOf(selector),
		}
	} else {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: a.GetVerb(), Path: a.GetPath()}
	}
	review := authorizationv1.SubjectAccessReview{Spec: spec}
	if err := f.review(f.ctx, &review); err != nil || !review.Status.Allowed {
		return authorizer.DecisionNoOpinion, review.Status.Reason, err
	}
	return authorizer.DecisionAllow, review.Status.Reason, nil
}

func fieldSelectorOf(requirements fields.Requirements) *authorizationv1.FieldSelectorAttributes {
	selector := new(authorizationv1.FieldSelectorAttributes)
	for _, r := range requirements {
		if r.Operator != selection.NotEquals {
			selector.Requirements = append(selector.Requirements,
				metav1.FieldSelectorRequirement{Key: r.Field, Operator: metav1.FieldSelectorOpIn, Values: []string{r.Value}})
		}
	}
	return selector
}

func userOf(info *authenticationv1.UserInfo) user.Info {
	extra := map[string][]string{}
	for key, values := range info.Extra {
		extra[key] = values
	}
	return &user.DefaultInfo{Name: info.Username, UID: info.UID, Groups: info.Groups, Extra: extra}
}

// requestResource is a library.Resource.
type requestResource struct{ dispatcher *Dispatcher }

func (r requestResource) GetName() string        { return r.dispatcher.Name }
func (r requestResource) GetNamespace() string   { return r.dispatcher.Namespace }
func (r requestResource) GetSubresource() string { return r.dispatcher.Subresource }

func (r requestResource) GetResource() schema.GroupVersionResource {
	return r.dispatcher.Names[0].Resource
}
