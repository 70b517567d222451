package authz

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/coracle/coracle/server/internal/access/authn"
)

// AuthorizeImpersonation checks that a user may act as another identity. It fails with a Forbidden Status.
func (z *Authorizer) AuthorizeImpersonation(ctx context.Context, user *authn.User, identity *authenticationv1.UserInfo) error {
	return z.authorizeAll(ctx, user, rightsToImpersonate(identity))
}

// rightsToImpersonate returns what it takes to act as somebody, or to make them a token.
func rightsToImpersonate(info *authenticationv1.UserInfo) []Attributes {
	const verb = "impersonate"
	rights := []Attributes{{Verb: verb, Resource: "users", Name: info.Username}}
	if namespace, name, err := serviceaccount.SplitUsername(info.Username); err == nil {
		rights[0] = Attributes{Verb: verb, Resource: "serviceaccounts", Namespace: namespace, Name: name}
	}
	for _, group := range info.Groups {
		rights = append(rights, Attributes{Verb: verb, Resource: "groups", Name: group})
	}
	for key, values := range info.Extra {
		for _, value := range values {
			rights = append(rights, Attributes{
				Verb: verb, Group: authenticationv1.GroupName, Resource: "userextras", Subresource: key, Name: value,
			})
		}
	}
	if info.UID != "" {
		rights = append(rights, Attributes{Verb: verb, Group: authenticationv1.GroupName, Resource: "uids", Name: info.UID})
	}
	return rights
}
