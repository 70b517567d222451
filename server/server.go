// Package server runs a Coracle server, as `coracle serve` does, inside any Go program.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// shutdownGrace is how long requests get to finish when the server stops.
const shutdownGrace = 500 * time.Millisecond

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	url        string
	kubeconfig []byte

	stop     context.CancelFunc
	stopped  chan struct{}
	cleanups []func() error // run last to first

	mu   sync.Mutex
	errs []error
}

// Start starts a server and returns once it is ready. It runs until ctx ends or Close is called.
func Start(ctx context.Context, config Config) (*Server, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	s := &Server{stop: stop, stopped: make(chan struct{})}
	err := s.start(ctx, &config)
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
func (s *Server) Kubeconfig() []byte { return slices.Clone(s.kubeconfig) }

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

func (s *Server) start(ctx context.Context, config *Config) error {
	var dir *datadir.Dir
	storeOptions := sqlstore.Options{HistoryAge: config.HistoryAge, HistoryBytes: config.HistoryBytes, Logger: config.Logger}
	var identity *credentials.Identity
	var err error
	if config.InMemory {
		identity, err = credentials.New()
	} else if dir, err = datadir.Lock(config.DataDir); err == nil {
		s.cleanups = append(s.cleanups, dir.Unlock)
		storeOptions.Path = dir.Path(datadir.Database)
		identity, err = credentials.Load(dir)
	}
	if err != nil {
		return err
	}

	store, err := sqlstore.Open(ctx, storeOptions)
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, store.Close)
	s.run(ctx, store.Run)
	hub := watchhub.New(store, config.Logger)
	s.run(ctx, hub.Run)
	catalog, err := resources.BuiltIn(resources.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}, FirstNodePort: 30000, LastNodePort: 32767}, nil)
	if err != nil {
		return err
	}
	registry := resources.NewRegistry(store, catalog, config.Logger)

	controllers := controller.Set{Catalog: catalog, Registry: registry, Store: store, Hub: hub, Logger: config.Logger}
	if err := controllers.CreateStandardNamespaces(ctx); err != nil {
		return err
	}
	s.run(ctx, controllers.RemoveNamespaces)
	s.run(ctx, func(ctx context.Context) error { return controllers.ExpireEvents(ctx, config.EventTTL) })

	handler := api.New(api.Options{
		Catalog: catalog, Registry: registry, Store: store, Hub: hub, Logger: config.Logger,
		Authenticate:        identity.IsAdminToken,
		MinRequestTimeout:   config.MinRequestTimeout,
		BookmarkInterval:    min(time.Minute, config.HistoryAge/2),
		PingInterval:        config.PingInterval,
		StallTimeout:        config.StallTimeout,
		MaxRequestsInFlight: config.MaxRequestsInFlight,
		MaxWatches:          config.MaxWatches,
	})
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return err
	}
	s.url = localURL(listener)
	s.kubeconfig = identity.Kubeconfig(s.url)
	host, _, _ := net.SplitHostPort(config.Listen) // Listen has parsed it
	certificate, err := identity.ServingCertificate(host)
	if err == nil && dir != nil {
		// Whoever finds the server ready goes straight for this file.
		err = identity.SaveKubeconfig(dir, s.url)
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s.serve(ctx, config, listener, certificate, handler)
	return nil
}

func localURL(listener net.Listener) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return "https://" + address.String()
}

func (s *Server) serve(ctx context.Context, config *Config, listener net.Listener, certificate tls.Certificate, handler *api.Handler) {
	web := &http.Server{
		Handler:           handler,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true},
		ReadHeaderTimeout: config.StallTimeout / 3,
		ReadTimeout:       config.StallTimeout,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ConnContext:       wire.WithCork,
		ConnState:         limit.NewIdleConnections(2048).Track,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams: 1000,
			MaxReadFrameSize:     16 << 10,
			SendPingTimeout:      2 * config.PingInterval,
			PingTimeout:          config.PingInterval,
			WriteByteTimeout:     config.StallTimeout,
		},
		// net/http logs little but failed handshakes, which any port scan causes.
		ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelDebug),
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := web.ServeTLS(wire.Listener(listener), "", ""); !errors.Is(err, http.ErrServerClosed) {
			s.fail(err)
		}
	})
	s.cleanups = append(s.cleanups, func() error {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		serving.Go(handler.CloseWatches)
		if web.Shutdown(grace) != nil {
			_ = web.Close() // it can only fail to close the listener, which Shutdown has done
		}
		serving.Wait()
		return nil
	})
}
