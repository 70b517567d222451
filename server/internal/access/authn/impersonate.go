package authn

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
)

// ParseImpersonation returns the identity that the Impersonate headers ask for, or nil if there are none.
func ParseImpersonation(header http.Header) (*authenticationv1.UserInfo, error) {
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
		return nil, nil
	case wanted.Username == "":
		message := fmt.Sprintf("to act as somebody else, name a user in %s", authenticationv1.ImpersonateUserHeader)
		return nil, apierrors.NewBadRequest(message)
	}
	return new(wanted), nil // a copy, so that a request without the headers allocates nothing
}

// As returns the caller acting as another identity. Check first that it may.
func (c Caller) As(identity *authenticationv1.UserInfo) Caller {
	c.impersonated = identity
	info := *identity
	if namespace, _, err := serviceaccount.SplitUsername(info.Username); err == nil && len(info.Groups) == 0 {
		info.Groups = serviceaccount.MakeGroupNames(namespace)
	}
	if info.Username == user.Anonymous && !slices.Contains(info.Groups, user.AllUnauthenticated) {
		info.Groups = append(slices.Clip(info.Groups), user.AllUnauthenticated)
	}
	if slices.Contains(info.Groups, user.AllUnauthenticated) {
		c.User = NewUser(info)
	} else {
		c.User = authenticatedUser(info)
	}
	return c
}

// Impersonated returns the identity that was given to As, or nil.
func (c Caller) Impersonated() *authenticationv1.UserInfo { return c.impersonated }

func addExtra(info *authenticationv1.UserInfo, headerKey string, values []string) {
	key := strings.ToLower(headerKey)
	if unescaped, err := url.PathUnescape(key); err == nil {
		key = unescaped
	}
	if info.Extra == nil {
		info.Extra = map[string]authenticationv1.ExtraValue{}
	}
	info.Extra[key] = append(info.Extra[key], values...)
}
