// Package access decides who a caller is and what they may do, and ends the streams whose right has gone.
//
// It answers from copies in memory, which the log feeds. A copy is brought up to date before it is used,
// so a request sees every change that was acknowledged before it. A Service is safe for concurrent use.
package access

import (
	"context"
	"crypto/ecdsa"
	"crypto/x509"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// Options are a Service's parts. All are required.
type Options struct {
	Catalog  *resources.Catalog
	Registry *resources.Registry
	Store    *sqlstore.Store
	Logger   *slog.Logger
	// Now is the wall clock, which may be wrong.
	Now func() time.Time
	// AdminToken is the first one. See SetAdminToken.
	AdminToken []byte
	// ClientAuthorities are trusted to sign client certificates.
	ClientAuthorities []*x509.Certificate
	// SigningKey signs the tokens of ServiceAccounts.
	SigningKey func() (*ecdsa.PrivateKey, error)
}

// Service authenticates and authorizes.
type Service struct {
	Options
	oldNames map[schema.GroupResource]schema.GroupResource
	admin    atomic.Pointer[adminCredential]
	restores atomic.Pointer[ledger.Restores]
	thisRun  run

	tables

	verified, rejected credentialCache
	held               heldGrants
	expiries           expiries
	// Each wakes a loop.
	rightsChanged, mortalsChanged signal
}

// New returns a control. Streams are ended, and expiries saved, only while Run runs.
func New(options Options) *Service {
	c := &Service{Options: options, oldNames: options.Catalog.OldNames(), rightsChanged: newSignal(), mortalsChanged: newSignal()}
	c.thisRun = newRun(options.Store.Uptime())
	c.SetAdminToken(options.AdminToken)
	c.expiries.due, c.held.judging = newSignal(), map[string]bool{}
	c.newTables()
	return c
}

// Run ends streams and saves expiries, until ctx ends.
func (c *Service) Run(ctx context.Context) error {
	var running sync.WaitGroup
	running.Go(func() { c.repeat(ctx, "checking the open streams", c.rightsChanged, c.sweep) })
	running.Go(func() { c.repeat(ctx, "saving an expiry", c.expiries.due, c.saveDueUptime) })
	running.Go(func() {
		_ = c.Store.Lead(ctx, func(ctx context.Context) error {
			c.repeat(ctx, "updating the status of a token", c.mortalsChanged, c.updateTokenStatuses)
			return nil
		})
	})
	running.Wait()
	c.held.judges.Wait()
	return nil
}

// repeat runs work at once, whenever wake is sent, and after the time that it returns unless that is zero.
func (c *Service) repeat(ctx context.Context, what string, wake signal, work func(context.Context) (time.Duration, error)) {
	const shortestPause, longestPause = 250 * time.Millisecond, time.Minute
	for pause := shortestPause; ; {
		again, err := work(ctx)
		woken := wake
		if err == nil {
			pause = shortestPause
		} else if errors.Is(err, sqlstore.ErrUnavailable) {
			again, woken = shortestPause, nil
		} else if again, woken, pause = pause, nil, min(2*pause, longestPause); ctx.Err() == nil && !sqlstore.IsTransient(err) {
			c.Logger.Error(what+" failed; it will be tried again", "error", err)
		}
		var timer <-chan time.Time
		if again != 0 {
			timer = time.After(again)
		}
		select {
		case <-ctx.Done():
			return
		case <-woken:
		case <-timer:
		}
	}
}

// signal remembers that it was sent, however often.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
