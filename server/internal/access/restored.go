package access

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/ledger"
)

// Restores returns what the database knows of the restores that have led to it. The value must not be changed.
func (c *Service) Restores(ctx context.Context) (*ledger.Restores, error) {
	if known := c.restores.Load(); known != nil {
		return known, nil
	}
	restores, err := ledger.ReadRestores(ctx, c.Store)
	if err != nil {
		return nil, err
	}
	c.restores.Store(&restores)
	return &restores, nil
}

// wasRevokedBeforeRestore reports whether a ServiceAccount token rests on an object that was deleted, and has only been restored since.
func (c *Service) wasRevokedBeforeRestore(ctx context.Context, claims *accountClaims) (bool, error) {
	restores, err := c.Restores(ctx)
	if err != nil || len(restores.Deleted) == 0 {
		return false, err
	}
	var issuedAtUptime int64
	if claims.ExpiresAt != nil && claims.IssuedAt != nil {
		issuedAtUptime = claims.ExpiresAtUptime - int64(claims.ExpiresAt.Sub(claims.IssuedAt.Time)/time.Second)
	}
	if issuedAtUptime < restores.Deleted[ledger.EveryObject] {
		return true, nil
	}
	bound := claims.Subjects
	if bound.Pod != nil {
		bound.Node = nil // it only says where the Pod runs
	}
	for _, object := range []*reference{&bound.Account, bound.Pod, bound.Secret, bound.Node} {
		if object != nil && issuedAtUptime < restores.Deleted[string(object.UID)] {
			return true, nil
		}
	}
	return bound.Secret != nil && issuedAtUptime < restores.Deleted[ledger.SecretReference(bound.Namespace, bound.Secret.Name)], nil
}

// TokenHash returns the SHA-256 of the named token that a user has shown, in hex, or "" if that has just been revoked.
func (c *Service) TokenHash(ctx context.Context, user *User) (string, error) {
	t, err := c.tokens.Get(ctx, cache.Key{Name: user.token})
	if t == nil {
		return "", err
	}
	return hex.EncodeToString([]byte(t.hash)), nil
}

// JoinToken returns the name of the join token with a hash, and what it allows. It fails with ErrInvalidCredential unless that is valid now.
func (c *Service) JoinToken(ctx context.Context, hash [sha256.Size]byte) (name string, allowed *resources.TokenJoin, err error) {
	found, err := c.byName(ctx, hash)
	if err == nil {
		err = c.check(ctx, found)
	}
	switch {
	case err != nil:
		return "", nil, err
	case found.user.join == nil:
		return "", nil, ErrInvalidCredential
	}
	return found.user.token, found.user.join, nil
}
