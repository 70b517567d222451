// Package adminfiles follows the administrator's token when it is rotated, and keeps the kubeconfig in the data directory in step.
//
// On SQLite the token is a file in the data directory, which Run checks. On a datastore, the server calls SetIdentity with
// what it reads there. Identity and SetIdentity are safe for concurrent use.
package adminfiles

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// checkInterval is the time between checks of the files. A check reads nothing from the disk, but wakes an idle server.
const checkInterval = 5 * time.Second

// Options are a Syncer's parts.
type Options struct {
	// Identity has the token at the start.
	Identity *credentials.Identity
	// Dir is nil for a server with no data directory. Then only Identity and SetIdentity may be called.
	Dir *datadir.Dir
	// OnRotate is called with each new token, before Identity returns it.
	OnRotate func(token []byte)
}

// Syncer holds the server's identity with the administrator's newest token.
type Syncer struct {
	options     Options
	logger      *slog.Logger
	onDatastore bool
	identity    atomic.Pointer[credentials.Identity]
	controller  *reconcile.Controller[reconcile.Singleton] // nil with no data directory

	// Only one reconcile runs at a time, and these are its own.
	serverURL string
	tokenFile os.FileInfo           // as it was when last read
	saved     *credentials.Identity // the one in the kubeconfig
	isFailing bool                  // set while the kubeconfig cannot be written
}

// New returns a syncer, which touches no file until Start.
func New(rt *reconcile.Runtime, options Options) *Syncer {
	s := &Syncer{options: options, logger: rt.Logger, onDatastore: rt.Store.IsShared()}
	s.identity.Store(options.Identity)
	if options.Dir != nil {
		s.controller = reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
			Name: "admin-files", Reconcile: s.reconcile, OnEveryServer: true,
		})
	}
	return s
}

// Identity returns the identity with the newest token.
func (s *Syncer) Identity() *credentials.Identity { return s.identity.Load() }

// SetIdentity switches to an identity, if its token is a new one.
func (s *Syncer) SetIdentity(next *credentials.Identity) {
	if bytes.Equal(next.AdminToken(), s.Identity().AdminToken()) {
		return
	}
	s.options.OnRotate(next.AdminToken())
	s.identity.Store(next)
	if s.controller != nil {
		s.controller.Add(reconcile.Singleton{})
	}
}

// Start writes the kubeconfig before it returns, since whoever finds the server ready reads that at once. Call Run after it.
func (s *Syncer) Start(serverURL string) {
	s.serverURL = serverURL
	s.saveKubeconfig()
	s.controller.Add(reconcile.Singleton{})
}

// Run keeps the files in step until ctx ends.
func (s *Syncer) Run(ctx context.Context) error { return s.controller.Run(ctx) }

// reconcile returns no error, since the next check comes soon enough to serve as the retry.
func (s *Syncer) reconcile(context.Context, reconcile.Singleton) (reconcile.Result, error) {
	if !s.onDatastore {
		s.readTokenFile()
	}
	if s.saved != s.Identity() || s.isFailing || !s.options.Dir.Has(datadir.Kubeconfig) {
		s.saveKubeconfig()
	}
	return reconcile.Result{After: checkInterval}, nil
}

// readTokenFile keeps the present token while the file is missing or damaged.
func (s *Syncer) readTokenFile() {
	info, err := os.Stat(s.options.Dir.Path(datadir.AdminToken))
	if err != nil || s.tokenFile != nil && isUnchanged(s.tokenFile, info) {
		return
	}
	s.tokenFile = info
	next, err := s.Identity().WithTokenIn(s.options.Dir)
	if err != nil {
		s.logger.Warn("the administrator's token stays as it was", "error", err)
		return
	}
	s.SetIdentity(next)
}

func isUnchanged(before, after os.FileInfo) bool {
	return os.SameFile(before, after) && before.ModTime().Equal(after.ModTime()) && before.Size() == after.Size()
}

// saveKubeconfig only logs a failure, because a server on a full disk must start: it is needed to make room.
func (s *Syncer) saveKubeconfig() {
	s.saved = s.Identity()
	err := s.writeFiles(s.saved)
	if err != nil && !s.isFailing {
		s.logger.Warn("the kubeconfig could not be brought up to date; it will be tried again",
			"file", s.options.Dir.Path(datadir.Kubeconfig), "server", s.serverURL, "error", err)
	}
	s.isFailing = err != nil
}

func (s *Syncer) writeFiles(identity *credentials.Identity) error {
	dir := s.options.Dir
	if s.onDatastore && !dir.Has(datadir.OnDatastore) {
		if err := dir.Write(datadir.OnDatastore, nil); err != nil {
			return err
		}
	}
	return identity.SaveKubeconfig(dir, s.serverURL)
}
