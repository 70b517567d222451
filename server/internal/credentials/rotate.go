package credentials

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/coracle/coracle/server/internal/datadir"
)

// Read returns the identity in a data directory, and makes nothing.
func Read(dir *datadir.Dir) (*Identity, error) { return read(dir) }

// WithTokenIn returns the identity with the token that a directory now has.
func (id *Identity) WithTokenIn(dir *datadir.Dir) (*Identity, error) {
	next := *id
	return &next, next.readToken(dir)
}

// Rotate gives a directory a new token, even if the old one is damaged or missing, and a kubeconfig with it.
// A running server writes that kubeconfig itself, which shows that it has dropped the old token.
// With no server running, the kubeconfig keeps its address, or gets defaultURL.
func Rotate(ctx context.Context, dir *datadir.Dir, defaultURL string) error {
	id := &Identity{adminToken: newToken()}
	if err := id.readAuthority(dir); err != nil {
		return err
	}
	if dir.IsHalfReplaced() {
		return errors.New("a restore is under way or was interrupted; the server finishes that when it starts")
	}
	lockErr := dir.LockShared()
	if lockErr != nil && !errors.Is(lockErr, datadir.ErrInUse) {
		return lockErr
	}
	if err := dir.WriteEvenIfFull(datadir.AdminToken, id.adminToken); err != nil {
		return err
	}
	if lockErr == nil {
		return id.SaveKubeconfig(dir, AddressIn(dir, defaultURL))
	}
	if awaitKubeconfig(ctx, dir, id) {
		return nil
	}
	return fmt.Errorf("%s has a new token, but the running server has not written it to %s; "+
		"restart it, to be sure that the old one is refused",
		dir.Path(datadir.AdminToken), datadir.Kubeconfig)
}

// DeliverKubeconfig brings the directory of a server on a datastore up to date with a new token, or waits for the server to do so.
func (id *Identity) DeliverKubeconfig(ctx context.Context, dir *datadir.Dir, defaultURL string) error {
	err := dir.LockShared()
	if err == nil {
		err = id.SaveKubeconfig(dir, AddressIn(dir, defaultURL))
	}
	if err == nil || errors.Is(err, datadir.ErrInUse) && awaitKubeconfig(ctx, dir, id) {
		return nil
	}
	return fmt.Errorf("the old token is refused, but %s lacks the new one, which `coracle admin kubeconfig` prints: %w",
		dir.Path(datadir.Kubeconfig), err)
}

// awaitKubeconfig waits for the running server to write the identity's token to the kubeconfig.
func awaitKubeconfig(ctx context.Context, dir *datadir.Dir, id *Identity) (isWritten bool) {
	hasToken := func(context.Context) (bool, error) { return readKubeconfig(dir).hasToken(id.adminToken), nil }
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, hasToken) == nil
}
