// Package server runs a Coracle server, as `coracle serve` does, inside any Go program.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/proxy"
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
	// A mistake in the settings stops the start before anything is written.
	catalog, err := resources.BuiltIn(resources.ServiceRanges{
		ClusterIPs: config.ServiceClusterIPRanges, FirstNodePort: int32(config.FirstNodePort), LastNodePort: int32(config.LastNodePort),
	}, config.RuntimeConfig)
	if err != nil {
		return fmt.Errorf("runtime-config: %w", err)
	}
	relay, err := proxy.New(proxy.Options{
		Dial: config.Dial, Allowed: proxy.Allowed{Loopback: config.ProxyAllowLoopback, LinkLocal: config.ProxyAllowLinkLocal},
		KubeletCA: config.KubeletCA, KubeletClientCertificate: config.KubeletClientCertificate, KubeletClientKey: config.KubeletClientKey,
		StallTimeout: config.StallTimeout, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	s.cleanups = append(s.cleanups, relay.Close)
	dir, identity, store, err := s.openData(ctx, config)
	if err != nil {
		return err
	}
	hub := watchhub.New(store, config.Logger)
	s.run(ctx, hub.Run)
	registry := resources.NewRegistry(store, catalog, config.Logger)

	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", config.Listen)
	if err != nil {
		return err
	}
	controllers := &controller.Set{
		Catalog: catalog, Registry: registry, Store: store, Hub: hub, Logger: config.Logger,
		Disabled: config.DisabledControllers, EventTTL: config.EventTTL,
		OwnService: controller.OwnService{ClusterIP: config.ServiceClusterIPRanges[0].Addr().Next(), TargetPort: int32(listener.Addr().(*net.TCPAddr).Port)},
	}
	s.url = localURL(listener)
	s.kubeconfig = identity.Kubeconfig(s.url)
	host, _, _ := net.SplitHostPort(config.Listen) // Listen has parsed it
	certificate, err := identity.ServingCertificate(host)
	if err == nil {
		err = controllers.CreateStandardObjects(ctx)
	}
	if err == nil && dir != nil {
		// Whoever finds the server ready goes straight for this file.
		err = identity.SaveKubeconfig(dir, s.url)
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s.run(ctx, controllers.Run)
	s.serve(ctx, config, listener, certificate, api.New(api.Options{
		Catalog: catalog, Registry: registry, Store: store, Hub: hub, Proxy: relay, Logger: config.Logger,
		Authenticate:        identity.IsAdminToken,
		MinRequestTimeout:   config.MinRequestTimeout,
		BookmarkInterval:    min(time.Minute, config.HistoryAge/2),
		PingInterval:        config.PingInterval,
		StallTimeout:        config.StallTimeout,
		MaxRequestsInFlight: config.MaxRequestsInFlight,
		MaxWatches:          config.MaxWatches,
	}))
	return nil
}

// openData returns no directory for a server in memory.
func (s *Server) openData(ctx context.Context, config *Config) (dir *datadir.Dir, identity *credentials.Identity, store *sqlstore.Store, err error) {
	options := sqlstore.Options{HistoryAge: config.HistoryAge, HistoryBytes: config.HistoryBytes, Logger: config.Logger}
	if config.InMemory {
		identity, err = credentials.New()
	} else if dir, err = datadir.Lock(config.DataDir); err == nil {
		s.cleanups = append(s.cleanups, dir.Unlock)
		options.Path = dir.Path(datadir.Database)
		identity, err = credentials.Load(dir)
	}
	if err == nil {
		store, err = sqlstore.Open(ctx, options)
	}
	if err == nil {
		s.cleanups = append(s.cleanups, store.Close)
		s.run(ctx, store.Run)
	}
	return dir, identity, store, err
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
		serving.Go(handler.CloseConnections)
		if web.Shutdown(grace) != nil {
			_ = web.Close() // it can only fail to close the listener, which Shutdown has done
		}
		serving.Wait()
		return nil
	})
}
