package authn

import (
	"context"
	"crypto/sha256"
	"encoding/hex"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

// TokenRole is a Role or ClusterRole that a Token gives its user in one namespace, or with "" in all.
type TokenRole struct{ Kind, Name, Namespace string }

// RoleOf returns the role that a Token gives, or nil.
func RoleOf(token *resources.Token) *TokenRole {
	role := token.Spec.Role
	if role == nil {
		return nil
	}
	return &TokenRole{Kind: role.Kind, Name: role.Name, Namespace: role.Namespace}
}

// namedToken is what the cache holds of a Token.
type namedToken struct {
	credential
	key  cache.Key
	uid  types.UID
	hash string // raw bytes, not hex
	// isRevoked is set once the Token is marked as expired, or is being deleted.
	isRevoked bool
	role      *TokenRole // may be nil
	// namespaceUID is that of the namespace in which the role was given. The role does not hold in a later one of its name.
	namespaceUID types.UID
}

func (a *Authenticator) projectToken(token *resources.Token) *namedToken {
	spec := &token.Spec
	hash, _ := hex.DecodeString(spec.SHA256) // it has been validated
	t := &namedToken{
		key: resources.KeyOf(token), uid: token.UID, hash: string(hash),
		isRevoked: token.Status.Expired || token.DeletionTimestamp != nil,
		role:      RoleOf(token), namespaceUID: token.Status.NamespaceUID,
	}
	user := authenticatedUser(authenticationv1.UserInfo{
		Username: spec.User, Groups: spec.Groups, Extra: extraWithCredentialID(namedTokenIDPrefix + token.Name),
	})
	user.join, user.agent = spec.Join, spec.Agent
	if spec.Join != nil {
		user.Groups = nil // so that a TokenReview does not show a join token as a member of system:authenticated
	}
	t.credential = credential{
		user: user, deadline: a.deadlineOf(token),
		isValid: func(ctx context.Context) (bool, error) { return a.isNamedTokenValid(ctx, t) },
	}
	return t
}

// isNamedTokenValid looks the Token up again, since a stream keeps the version that it was opened with.
func (a *Authenticator) isNamedTokenValid(ctx context.Context, t *namedToken) (bool, error) {
	if agent := t.user.agent; agent != nil {
		if hasNode, err := hasUID(ctx, a.nodes, cache.Key{Name: t.user.node}, agent.NodeUID); !hasNode {
			return false, err
		}
	}
	current, err := a.tokens.Get(ctx, t.key)
	if err != nil || current == nil || current.uid != t.uid || current.isRevoked {
		return false, err
	}
	if !current.expires() {
		return true, nil
	}
	if a.statusChange(current.deadline, a.readClock()) != nil { // the clock has been set since the controller last looked
		a.tokenStatus.Add(t.key)
	}
	return true, a.checkDate(current.deadline)
}

// expires reports whether the token has a lifetime that has yet to be marked as over.
func (t *namedToken) expires() bool { return t.deadline.uptime != 0 && !t.isRevoked }

func (a *Authenticator) findNamedToken(ctx context.Context, hash [sha256.Size]byte) (*credential, error) {
	found, err := a.tokensByHash.Get(ctx, string(hash[:]))
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, ErrInvalidCredential
	}
	return &found[0].Value.credential, nil
}

// TokenRole returns the role that a user's own Token gives them in a namespace, or nil.
func (a *Authenticator) TokenRole(ctx context.Context, user *User, namespace string) (*TokenRole, error) {
	if user.token == "" {
		return nil, nil
	}
	t, err := a.tokens.Get(ctx, cache.Key{Name: user.token})
	switch {
	case t == nil || t.role == nil || t.isRevoked || t.user.Username != user.Username:
		return nil, err
	case t.role.Namespace == "":
		return t.role, nil
	case t.role.Namespace != namespace:
		return nil, nil
	}
	if isSame, err := hasUID(ctx, a.namespaces, cache.Key{Name: namespace}, t.namespaceUID); !isSame {
		return nil, err
	}
	return t.role, nil
}

// TokenHash returns the SHA-256 of the named token that a user has presented, in hex, or "" if that has just been revoked.
func (a *Authenticator) TokenHash(ctx context.Context, user *User) (string, error) {
	t, err := a.tokens.Get(ctx, cache.Key{Name: user.token})
	if t == nil {
		return "", err
	}
	return hex.EncodeToString([]byte(t.hash)), nil
}

// JoinToken returns the name of the join token with a hash, and what it allows. It fails with ErrInvalidCredential unless that is valid.
func (a *Authenticator) JoinToken(ctx context.Context, hash [sha256.Size]byte) (name string, allowed *resources.TokenJoin, err error) {
	found, err := a.findNamedToken(ctx, hash)
	if err != nil {
		return "", nil, err
	}
	if err := a.check(ctx, found); err != nil {
		return "", nil, err
	}
	if found.user.join == nil {
		return "", nil, ErrInvalidCredential
	}
	return found.user.token, found.user.join, nil
}
