package access

import (
	"slices"
	"strings"

	"golang.org/x/time/rate"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/resources"
)

const (
	mastersGroup       = "system:masters"
	authenticatedGroup = "system:authenticated"
	nodesGroup         = "system:nodes"
	nodePrefix         = "system:node:"
	accountPrefix      = "system:serviceaccount:"

	extraPrefix  = "authentication.kubernetes.io/"
	credentialID = extraPrefix + "credential-id"
	// namedTokenID starts the credential id of a named token, by which it gets its own role.
	namedTokenID = "Token="
)

// User is who somebody is. It never changes.
type User struct {
	authenticationv1.UserInfo
	isMaster bool
	// node and token are the names of the user's Node and Token, if there are any.
	node, token string
	// These come from the token that was shown, so nobody can have them by impersonation.
	join   *resources.TokenJoin
	agent  *resources.TokenAgent
	writes *rate.Limiter // an agent's
}

func newUser(info authenticationv1.UserInfo) *User {
	u := &User{UserInfo: info, isMaster: slices.Contains(info.Groups, mastersGroup)}
	if name, ok := strings.CutPrefix(info.Username, nodePrefix); ok && slices.Contains(info.Groups, nodesGroup) {
		u.node = name
	}
	if ids := info.Extra[credentialID]; len(ids) == 1 && strings.HasPrefix(ids[0], namedTokenID) {
		u.token = ids[0][len(namedTokenID):]
	}
	return u
}

// authenticatedUser is newUser for one who has shown a credential.
func authenticatedUser(info authenticationv1.UserInfo) *User {
	if !slices.Contains(info.Groups, authenticatedGroup) {
		info.Groups = append(slices.Clip(info.Groups), authenticatedGroup)
	}
	return newUser(info)
}

// StreamLimits returns how many of some places, such as for watches, a user may hold, and at how many taken they get no more.
// So no one credential can lock the others out, and no others the administrator.
func (u *User) StreamLimits(places int) (own, total int) {
	const mostForANode = 512
	if u.isMaster {
		return places, places
	}
	if own = max(places/2, 1); u.node != "" {
		own = min(own, mostForANode)
	}
	return own, places - places/16
}

func newAdmin() *User {
	return authenticatedUser(authenticationv1.UserInfo{Username: "admin", UID: "admin", Groups: []string{mastersGroup}})
}

func accountUsername(namespace, name string) string { return accountPrefix + namespace + ":" + name }

func accountGroups(namespace string) []string {
	return []string{"system:serviceaccounts", "system:serviceaccounts:" + namespace}
}

func splitAccount(username string) (namespace, name string, isAccount bool) {
	rest, isAccount := strings.CutPrefix(username, accountPrefix)
	namespace, name, _ = strings.Cut(rest, ":")
	return namespace, name, isAccount && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0
}
