package access

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

const storedTokens = "tokens.coracle.internal"

// namedToken is what counts of a Token.
type namedToken struct {
	credential
	name string
	uid  types.UID
	hash string // the bytes
	// isSpent is set once the token is marked as expired, or is being deleted.
	isSpent bool
	role    *binding // may be nil
	// namespace is the one that the role was given in, and no later one of its name.
	namespace types.UID
}

func (c *Service) readToken(token *resources.Token) *namedToken {
	spec := &token.Spec
	hash, _ := hex.DecodeString(spec.SHA256) // it is valid
	t := &namedToken{name: token.Name, uid: token.UID, hash: string(hash), isSpent: token.Status.Expired || token.DeletionTimestamp != nil}
	t.credential = credential{
		user: authenticatedUser(authenticationv1.UserInfo{
			Username: spec.User, Groups: spec.Groups, Extra: map[string]authenticationv1.ExtraValue{credentialID: {namedTokenID + token.Name}},
		}),
		deadline: c.deadlineOf(token),
		stands: func(ctx context.Context) (bool, error) {
			now, err := c.tokens.Get(ctx, cache.Key{Name: t.name})
			if now == nil || now.uid != t.uid || now.isSpent || err != nil {
				return false, err
			}
			return true, c.checkDateOf(now)
		},
	}
	t.namespace = token.Status.NamespaceUID
	c.readFleetToken(t, spec)
	if t.role = roleOfToken(token); t.isMortal() {
		c.mortalsChanged.send()
	}
	return t
}

func roleOfToken(token *resources.Token) *binding {
	role := token.Spec.Role
	if role == nil {
		return nil
	}
	return &binding{kind: "Token", name: token.Name, namespace: role.Namespace, role: rbacv1.RoleRef{Kind: role.Kind, Name: role.Name}}
}

func (t *namedToken) isMortal() bool { return t.deadline.uptime != 0 && !t.isSpent }

func (c *Service) byName(ctx context.Context, hash [sha256.Size]byte) (*credential, error) {
	found, err := c.tokensByHash.Get(ctx, string(hash[:]))
	if err != nil {
		return nil, err
	} else if len(found) == 0 {
		return nil, ErrInvalidCredential
	}
	return &found[0].Value.credential, nil
}

// ownRole returns the role that a user has in a namespace by their token, or nil.
func (c *Service) ownRole(ctx context.Context, user *User, namespace string) (*binding, error) {
	t, err := c.tokens.Get(ctx, cache.Key{Name: user.token})
	switch {
	case t == nil || t.role == nil || t.isSpent || t.user.Username != user.Username:
		return nil, err
	case t.role.namespace == "":
		return t.role, nil
	case t.role.namespace != namespace:
		return nil, nil
	}
	if isSame, err := isLive(ctx, c.namespaces, cache.Key{Name: namespace}, t.namespace); !isSame {
		return nil, err
	}
	return t.role, nil
}
