// Package server runs a Coracle server, as `coracle serve` does, inside any Go program.
// Fill in a Config, call Start, and connect with the Server's Kubeconfig. A program can run several servers at once.
package server

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/coracle/coracle/server/internal/adminfiles"
)

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	url   string
	admin *adminfiles.Syncer

	stop     context.CancelFunc
	stopped  chan struct{}
	cleanups []func() error

	mu   sync.Mutex
	errs []error
}

// Start starts a server and returns once it is ready. It runs until ctx ends or Close is called.
func Start(ctx context.Context, config Config) (*Server, error) {
	givenRanges := config.serviceRanges() // before the defaults, which on a datastore give way to the cluster's
	if err := config.complete(); err != nil {
		return nil, err
	}
	if config.Datastore != "" {
		return startOnDatastore(ctx, config, givenRanges)
	}
	return launch(ctx, &builder{config: config})
}

// launch builds a server. If a step fails, it closes what the earlier ones have opened.
func launch(ctx context.Context, b *builder) (*Server, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &Server{stop: stop, stopped: make(chan struct{})}
	b.server = s
	err := b.build(ctx)
	go func() {
		defer close(s.stopped)
		<-ctx.Done()
		for _, cleanup := range slices.Backward(s.cleanups) {
			s.fail(cleanup())
		}
	}()
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// URL is where a client on this machine reaches the server.
func (s *Server) URL() string { return s.url }

// Kubeconfig returns the administrator's kubeconfig, credentials included.
func (s *Server) Kubeconfig() []byte { return s.admin.Identity().Kubeconfig(s.url) }

// Wait returns once the server has stopped, with whatever went wrong.
func (s *Server) Wait() error {
	<-s.stopped
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.errs...)
}

// Close stops the server and waits for it.
func (s *Server) Close() error {
	s.stop()
	return s.Wait()
}

// fail records an error and stops the server. It ignores nil.
func (s *Server) fail(err error) {
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.errs = append(s.errs, err)
		s.stop()
	}
}

// onClose adds a clean-up. They run in reverse order, so each part is closed after all that depend on it.
func (s *Server) onClose(cleanup func() error) { s.cleanups = append(s.cleanups, cleanup) }

// run starts a background loop, whose error stops the server. The loop is stopped as a clean-up, and not as soon as ctx ends.
func (s *Server) run(ctx context.Context, loop func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { s.fail(loop(ctx)) })
	s.onClose(func() error {
		cancel()
		running.Wait()
		return nil
	})
}
