package access

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Impersonate returns the caller as the Impersonate headers would have it be, if there are any and it may.
func (c *Service) Impersonate(ctx context.Context, caller Caller, header http.Header) (Caller, error) {
	var wanted authenticationv1.UserInfo
	isAsked := false
	for name, values := range header {
		if !strings.HasPrefix(name, "Impersonate-") {
			continue
		}
		switch key, isExtra := strings.CutPrefix(name, authenticationv1.ImpersonateUserExtraHeaderPrefix); {
		case name == authenticationv1.ImpersonateUserHeader:
			wanted.Username = values[0]
		case name == authenticationv1.ImpersonateUIDHeader:
			wanted.UID = values[0]
		case name == authenticationv1.ImpersonateGroupHeader:
			wanted.Groups = slices.Clone(values)
		case isExtra:
			addExtra(&wanted, key, values)
		default:
			continue
		}
		isAsked = true
	}
	switch {
	case !isAsked:
		return caller, nil
	case wanted.Username == "":
		return caller, apierrors.NewBadRequest(fmt.Sprintf("to act as somebody else, name a user in %s", authenticationv1.ImpersonateUserHeader))
	}
	caller.assumed = rightsToBe(&wanted)
	if err := c.authorizeAll(ctx, caller.User, caller.assumed); err != nil {
		return caller, err
	}
	if namespace, _, isAccount := splitAccount(wanted.Username); isAccount && len(wanted.Groups) == 0 {
		wanted.Groups = accountGroups(namespace)
	}
	const unauthenticatedGroup = "system:unauthenticated"
	if wanted.Username == "system:anonymous" && !slices.Contains(wanted.Groups, unauthenticatedGroup) {
		wanted.Groups = append(wanted.Groups, unauthenticatedGroup)
	}
	if caller.User = newUser(wanted); !slices.Contains(wanted.Groups, unauthenticatedGroup) {
		caller.User = authenticatedUser(wanted)
	}
	return caller, nil
}

func addExtra(info *authenticationv1.UserInfo, spelled string, values []string) {
	key := strings.ToLower(spelled)
	if unescaped, err := url.PathUnescape(key); err == nil {
		key = unescaped
	}
	if info.Extra == nil {
		info.Extra = map[string]authenticationv1.ExtraValue{}
	}
	info.Extra[key] = append(info.Extra[key], values...)
}

// rightsToBe returns what it takes to act as somebody, or to make them a token.
func rightsToBe(info *authenticationv1.UserInfo) []Attributes {
	const verb = "impersonate"
	rights := []Attributes{{Verb: verb, Resource: "users", Name: info.Username}}
	if namespace, name, isAccount := splitAccount(info.Username); isAccount {
		rights[0] = Attributes{Verb: verb, Resource: "serviceaccounts", Namespace: namespace, Name: name}
	}
	for _, group := range info.Groups {
		rights = append(rights, Attributes{Verb: verb, Resource: "groups", Name: group})
	}
	for key, values := range info.Extra {
		for _, value := range values {
			rights = append(rights, Attributes{Verb: verb, Group: authenticationv1.GroupName, Resource: "userextras", Subresource: key, Name: value})
		}
	}
	if info.UID != "" {
		rights = append(rights, Attributes{Verb: verb, Group: authenticationv1.GroupName, Resource: "uids", Name: info.UID})
	}
	return rights
}

func (c *Service) authorizeAll(ctx context.Context, user *User, rights []Attributes) error {
	for i := range rights {
		if err := c.Authorize(ctx, user, &rights[i]); err != nil {
			return err
		}
	}
	return nil
}
