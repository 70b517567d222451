// Package agent makes a board a member of a server's fleet: it joins, holds a socket open, and reports what changes.
// One goroutine decides everything. The others read the socket, check a service or wait for the kernel, and tell it.
package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/client/internal/board"
	"github.com/coracle/coracle/client/internal/link"
)

const (
	longestDelay = 5 * time.Second
	// settleTime lets one change of the network, which comes as several notices, be seen whole.
	settleTime = 200 * time.Millisecond
)

// signal wakes one waiter, now or when it next looks.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

type agent struct {
	Config
	servers *rota
	dir     *directory
	info    corev1.NodeSystemInfo
	health  *health
	network signal
	backoff link.Backoff
	// outage is why the server is out of reach, and problems is what it has refused.
	outage, problems notices
	hasConnected     bool
	lacksAddress     bool
}

// Run returns nil when ctx ends. It outlasts any failure of the network or the server.
func Run(ctx context.Context, config Config) error {
	servers, err := newRota(config.Servers)
	if err == nil {
		err = config.validate()
	}
	if err != nil {
		return needsChange{err}
	}
	config.Services = slices.SortedFunc(slices.Values(config.Services), func(a, b Service) int { return strings.Compare(a.Name, b.Name) })
	a := &agent{
		Config: config, servers: servers, info: board.Info(), network: make(signal, 1), backoff: link.Backoff{Longest: longestDelay},
		health: &health{
			services: config.Services, interval: config.CheckInterval, logger: config.Logger,
			changed: make(signal, 1), isDown: make([]atomic.Bool, len(config.Services)),
		},
	}
	if a.dir, err = openDirectory(config.DataDir); err != nil {
		return err
	}
	defer a.dir.close()
	if err := a.checkStart(); err != nil {
		return err
	}
	var following sync.WaitGroup
	defer following.Wait()
	defer a.health.stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	following.Go(func() { a.followNetwork(ctx) })
	return a.stayConnected(ctx)
}

func (a *agent) followNetwork(ctx context.Context) {
	var isSettling atomic.Bool
	err := board.Follow(ctx, func() {
		if !isSettling.Swap(true) {
			time.AfterFunc(settleTime, func() {
				isSettling.Store(false)
				a.network.raise()
			})
		}
	})
	if ctx.Err() == nil {
		a.Logger.Warn(fmt.Sprintf("a change of address may take %v to be seen", surveyInterval), "error", err)
	}
}

func (a *agent) stayConnected(ctx context.Context) error {
	for {
		socket, err := a.enterAny(ctx)
		if err == nil {
			// A server closes the socket alike whether it has revoked the board or has lost it. The next attempt tells which.
			if err = a.attend(ctx, socket); ctx.Err() == nil && !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
				a.giveUpOnServer(err)
			}
		} else if os.IsTimeout(err) {
			a.resetBackoff() // the attempt itself was the delay
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // told to stop
		} else if endsTheRun(err) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-a.network:
		case <-time.After(a.backoff.Next(err)):
		}
	}
}

// enterAny tries each server once, without a pause.
func (a *agent) enterAny(ctx context.Context) (*websocket.Conn, error) {
	var failures []error
	for range a.servers.all {
		socket, err := a.enter(ctx)
		if err == nil || ctx.Err() != nil || endsTheRun(err) {
			a.servers.hurry()
			return socket, err
		}
		if failures = append(failures, err); len(failures) == len(a.servers.all) && !slices.ContainsFunc(failures, mayBeOurs) {
			return nil, final{errors.Join(failures...)}
		}
		a.giveUpOnServer(err)
	}
	a.servers.learnFrom(failures)
	return nil, failures[len(failures)-1]
}

func (a *agent) giveUpOnServer(cause error) {
	if address := a.servers.current().address; a.outage.isNew(address + withoutNumbers(cause.Error())) {
		a.Logger.Warn("no connection to the server; the agent keeps trying", "server", address, "error", cause)
	}
	a.servers.moveOn()
}

func (a *agent) resetBackoff() { a.backoff = link.Backoff{Longest: longestDelay} }

// greeted takes note of the server's first message.
func (a *agent) greeted() {
	if !a.hasConnected {
		a.hasConnected, a.outage = true, nil
		a.Logger.Info("connected", "server", a.servers.current().address, "node", a.dir.joined.Name)
	}
}

// steadied ends an outage once a connection has lasted. One that keeps breaking is then neither hurried nor logged each time.
func (a *agent) steadied() {
	if a.resetBackoff(); a.outage != nil {
		a.outage = nil
		a.Logger.Info("connected again", "server", a.servers.current().address)
	}
}
