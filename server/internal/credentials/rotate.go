package credentials

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
)

// Read returns the identity in a data directory, and makes nothing.
func Read(dir *datadir.Dir) (*Identity, error) { return read(dir) }

// WithTokenIn returns the identity with the token that a directory now has.
func (id *Identity) WithTokenIn(dir *datadir.Dir) (*Identity, error) {
	next := *id
	return &next, next.readToken(dir)
}

// Rotate gives a directory a new token, whatever has become of the old one, and a kubeconfig with it. A running server
// writes that kubeconfig itself, which shows that it has dropped the old token. Otherwise it leads to the same address as before, or to usualURL.
func Rotate(ctx context.Context, dir *datadir.Dir, usualURL string) error {
	id := &Identity{adminToken: newToken()}
	if err := id.readAuthority(dir); err != nil {
		return err
	}
	if dir.IsHalfReplaced() {
		return errors.New("a restore is under way or was interrupted; the server finishes that when it starts")
	}
	inUse := dir.Share()
	if inUse != nil && !errors.Is(inUse, datadir.ErrInUse) {
		return inUse
	}
	if err := dir.WriteEvenIfFull(datadir.AdminToken, id.adminToken); err != nil {
		return err
	}
	if inUse == nil {
		return id.SaveKubeconfig(dir, AddressIn(dir, usualURL))
	}
	if awaitKubeconfig(ctx, dir, id) {
		return nil
	}
	return fmt.Errorf("%s has a new token, but the running server has not written it to %s; restart it, to be sure that the old one is refused",
		dir.Path(datadir.AdminToken), datadir.Kubeconfig)
}

// DeliverKubeconfig brings the directory of a server on a datastore up to date with a new token, or waits for the server to do so.
func (id *Identity) DeliverKubeconfig(ctx context.Context, dir *datadir.Dir, usualURL string) error {
	err := dir.Share()
	if err == nil {
		err = id.SaveKubeconfig(dir, AddressIn(dir, usualURL))
	}
	if err == nil || errors.Is(err, datadir.ErrInUse) && awaitKubeconfig(ctx, dir, id) {
		return nil
	}
	return fmt.Errorf("the old token is refused, but %s lacks the new one, which `coracle admin kubeconfig` prints: %w", dir.Path(datadir.Kubeconfig), err)
}

func awaitKubeconfig(ctx context.Context, dir *datadir.Dir, id *Identity) (isWritten bool) {
	const patience = 30 * time.Second
	for deadline := time.Now().Add(patience); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if readKubeconfig(dir).hasToken(id.adminToken) {
			return true
		}
	}
	return false
}
