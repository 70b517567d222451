// Package server runs a Coracle server, as `coracle serve` does, inside any Go program.
package server

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coracle/coracle/server/internal/credentials"
)

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	url      string
	identity atomic.Pointer[credentials.Identity]

	stop     context.CancelFunc
	stopped  chan struct{}
	cleanups []func() error // run last to first

	mu   sync.Mutex
	errs []error
}

// Start starts a server and returns once it is ready. It runs until ctx ends or Close is called.
func Start(ctx context.Context, config Config) (*Server, error) {
	given := config.ranges()
	if err := config.complete(); err != nil {
		return nil, err
	}
	if config.Datastore != "" {
		return startOnDatastore(ctx, config, given)
	}
	return launch(ctx, &parts{config: &config})
}

func launch(ctx context.Context, p *parts) (*Server, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &Server{stop: stop, stopped: make(chan struct{})}
	err := s.start(ctx, p)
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
func (s *Server) Kubeconfig() []byte { return s.identity.Load().Kubeconfig(s.url) }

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

func (s *Server) fail(err error) {
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.errs = append(s.errs, err)
		s.stop()
	}
}

// run starts a loop that stops only when its turn comes in the clean-up, after all that depends on it.
func (s *Server) run(ctx context.Context, loop func(context.Context) error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { s.fail(loop(ctx)) })
	s.cleanups = append(s.cleanups, func() error {
		cancel()
		running.Wait()
		return nil
	})
}
