package authn

import (
	"context"
	"time"

	"github.com/coracle/coracle/server/internal/ledger"
)

// Restores returns what the database knows of the restores that have led to it. The value must not be changed.
func (a *Authenticator) Restores(ctx context.Context) (*ledger.Restores, error) {
	if known := a.restores.Load(); known != nil {
		return known, nil
	}
	restores, err := ledger.ReadRestores(ctx, a.store)
	if err != nil {
		return nil, err
	}
	a.restores.Store(&restores)
	return &restores, nil
}

// wasRevokedBeforeRestore reports whether a ServiceAccount token is bound to an object that was deleted, and has only been restored since.
func (a *Authenticator) wasRevokedBeforeRestore(ctx context.Context, claims *accountClaims) (bool, error) {
	restores, err := a.Restores(ctx)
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
