// Package agent makes a board a member of a server's fleet: it joins, holds a socket open, and reports what changes.
//
// Call Run. One goroutine makes all decisions. The others read the socket, check a service or wait for a change
// of the network, and only notify that goroutine.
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
	"github.com/coracle/coracle/client/internal/transport"
)

const (
	maxReconnectDelay = 5 * time.Second
	// networkDebounce lets one change of the network, which comes as several notifications, be handled once.
	networkDebounce = 200 * time.Millisecond
)

// signal is a channel with a buffer of one. It wakes a receiver, now or at its next receive.
type signal chan struct{}

func (s signal) notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

type agent struct {
	Config
	servers        *serverList
	dir            *directory
	info           corev1.NodeSystemInfo
	health         *health
	networkChanged signal
	backoff        transport.Backoff
	// loggedOutages has the reasons why the server was unreachable, and loggedProblems has what it refused of the reports.
	loggedOutages, loggedProblems logFilter
	hasConnected                  bool
	lacksAddress                  bool
}

// Run returns nil when ctx ends. It survives any failure of the network or the server.
func Run(ctx context.Context, config Config) error {
	servers, err := newServerList(config.Servers)
	if err != nil {
		return configError{err}
	}
	if err := config.validate(); err != nil {
		return configError{err}
	}
	config.Services = slices.SortedFunc(slices.Values(config.Services), func(a, b Service) int { return strings.Compare(a.Name, b.Name) })
	a := &agent{
		Config: config, servers: servers, info: board.Info(), networkChanged: make(signal, 1),
		backoff: transport.Backoff{MaxDelay: maxReconnectDelay},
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
	var watching sync.WaitGroup
	defer watching.Wait()
	defer a.health.stop()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() { a.watchNetwork(ctx) })
	return a.stayConnected(ctx)
}

func (a *agent) watchNetwork(ctx context.Context) {
	var isPending atomic.Bool
	err := board.WatchNetwork(ctx, func() {
		if !isPending.Swap(true) {
			time.AfterFunc(networkDebounce, func() {
				isPending.Store(false)
				a.networkChanged.notify()
			})
		}
	})
	if ctx.Err() == nil {
		a.Logger.Warn(fmt.Sprintf("a change of address may take %v to be seen", networkPollInterval), "error", err)
	}
}

func (a *agent) stayConnected(ctx context.Context) error {
	for {
		socket, err := a.connectToAny(ctx)
		if err == nil {
			// A server closes the socket alike whether it has revoked the board or has lost it. The next attempt tells which.
			err = a.runSession(ctx, socket)
			if ctx.Err() == nil && !websocket.IsCloseError(err, websocket.ClosePolicyViolation) {
				a.abandonServer(err)
			}
		} else if os.IsTimeout(err) {
			a.resetBackoff() // the attempt itself was the delay
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // told to stop
		}
		if isFatal(err) {
			return err
		}
		select {
		case <-ctx.Done():
		case <-a.networkChanged:
		case <-time.After(a.backoff.Next(err)):
		}
	}
}

// connectToAny tries each server once, without a pause.
func (a *agent) connectToAny(ctx context.Context) (*websocket.Conn, error) {
	var failures []error
	for range a.servers.all {
		socket, err := a.connect(ctx)
		if err == nil || ctx.Err() != nil || isFatal(err) {
			a.servers.resetTimeout()
			return socket, err
		}
		failures = append(failures, err)
		if len(failures) == len(a.servers.all) && !slices.ContainsFunc(failures, mayBePinnedServer) {
			return nil, fatalError{errors.Join(failures...)}
		}
		a.abandonServer(err)
	}
	a.servers.adjustTimeout(failures)
	return nil, failures[len(failures)-1]
}

func (a *agent) abandonServer(cause error) {
	address := a.servers.current().address
	if a.loggedOutages.isNew(address + withoutNumbers(cause.Error())) {
		a.Logger.Warn("no connection to the server; the agent keeps trying", "server", address, "error", cause)
	}
	a.servers.failOver()
}

func (a *agent) resetBackoff() { a.backoff = transport.Backoff{MaxDelay: maxReconnectDelay} }

// logFirstConnection is called with the server's first message on each connection.
func (a *agent) logFirstConnection() {
	if !a.hasConnected {
		a.hasConnected = true
		a.loggedOutages = nil
		a.Logger.Info("connected", "server", a.servers.current().address, "node", a.dir.joined.Name)
	}
}

// endOutage is called once a connection has lasted, so one that keeps breaking neither resets the backoff nor is logged each time.
func (a *agent) endOutage() {
	a.resetBackoff()
	if a.loggedOutages != nil {
		a.loggedOutages = nil
		a.Logger.Info("connected again", "server", a.servers.current().address)
	}
}
