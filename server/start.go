package server

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/controller/kubernetesservice"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/damage"
	"github.com/coracle/coracle/server/internal/dashboard"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/events"
	"github.com/coracle/coracle/server/internal/fleet"
	"github.com/coracle/coracle/server/internal/proxy"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// parts are what a server is made of. Each step of the start adds some.
type parts struct {
	config   *Config
	catalog  *resources.Catalog
	dir      *datadir.Dir // nil in memory, and it may be on a datastore
	shared   *sharedParts // nil unless on a datastore
	identity *credentials.Identity
	tls      tlsSettings
	storage  sqlstore.Options
	store    *sqlstore.Store
	hub      *watchhub.Hub
	registry *resources.Registry
	runtime  *reconcile.Runtime
	events   *events.Recorder
	api      api.Options
	fleet    *fleet.Fleet

	clientAuthorities []*x509.Certificate
	// rotated tells of a new token in the datastore.
	rotated chan struct{}
	// revisionFound is that of the data directory before the store was opened.
	revisionFound int64
	// backUpKeys tells the schedule of a new token, wherever that is kept. It is nil without a schedule.
	backUpKeys chan struct{}
}

func (s *Server) start(ctx context.Context, p *parts) error {
	config := p.config
	config.Logger = damage.NewLogger(config.Logger, config.databaseDir())
	s.limitLog(config)
	// A mistake in the settings stops the start before anything is written.
	for _, step := range []func(context.Context, *parts) error{
		s.readSettings, s.readAccessSettings, s.startMetrics, s.openData, s.startBackups, s.startAccess, s.followDatastore,
		s.mountFleet, s.listen, s.startFleet, s.startManifests,
	} {
		if err := step(ctx, p); err != nil {
			return damage.Explain(err, config.databaseDir())
		}
	}
	return nil
}

func (p *parts) buildCatalog() (err error) {
	config := p.config
	p.catalog, err = resources.BuiltIn(resources.ServiceRanges{
		ClusterIPs: config.ServiceClusterIPRanges, FirstNodePort: int32(config.FirstNodePort), LastNodePort: int32(config.LastNodePort),
	}, config.RuntimeConfig)
	if err != nil {
		return fmt.Errorf("runtime-config: %w", err)
	}
	return nil
}

func (s *Server) readSettings(_ context.Context, p *parts) (err error) {
	config := p.config
	if err := p.buildCatalog(); err != nil {
		return err
	}
	if p.tls, err = readTLSSettings(config); err != nil {
		return err
	}
	p.storage = sqlstore.Options{
		HistoryAge: config.HistoryAge, HistoryBytes: config.HistoryBytes, Logger: config.Logger,
		MaxBytes: config.MaxDatabaseBytes, InMemoryBytes: config.InMemoryBytes,
	}
	for _, name := range config.InMemoryResources {
		switch resource := p.catalog.Find(name); {
		case resource == nil:
			return fmt.Errorf("in-memory: %q is an unknown resource; name some as in events,leases", name)
		case resource.Kind == "Namespace", resource.Kind == "CustomResourceDefinition":
			return fmt.Errorf("in-memory: %s must be on the disk, or their objects would outlive them", resource.Plural)
		case resource.Kind == "CertificateRevocation":
			return errors.New("in-memory: certificaterevocations must be on the disk, or a restart would lift them")
		default:
			p.storage.InMemory = append(p.storage.InMemory, resource.StoredAs())
		}
	}
	p.api = api.Options{
		Logger: config.Logger, Routes: map[string]api.Route{}, Dashboard: dashboard.Handler(),
		MinRequestTimeout:   config.MinRequestTimeout,
		BookmarkInterval:    min(time.Minute, config.HistoryAge/2),
		PingInterval:        config.PingInterval,
		StallTimeout:        config.StallTimeout,
		MaxRequestsInFlight: config.MaxRequestsInFlight,
		MaxWatches:          config.MaxWatches,
	}
	p.api.Proxy, err = proxy.New(proxy.Options{
		Dial: config.Dial, Allowed: proxy.Allowed{Loopback: config.ProxyAllowLoopback, LinkLocal: config.ProxyAllowLinkLocal},
		KubeletCA: config.KubeletCA, KubeletClientCertificate: config.KubeletClientCertificate, KubeletClientKey: config.KubeletClientKey,
		StallTimeout: config.StallTimeout, Logger: config.Logger,
	})
	if err == nil {
		s.cleanups = append(s.cleanups, p.api.Proxy.Close)
	}
	return err
}

func (s *Server) openOwnStore(ctx context.Context, p *parts) (_ *sqlstore.Store, err error) {
	if p.config.InMemory {
		p.identity, err = credentials.New()
	} else if p.dir, err = s.claimDataDir(ctx, p); err == nil {
		p.storage.Path = p.dir.Path(datadir.Database)
		p.identity, err = credentials.Load(p.dir)
	}
	if err != nil {
		return nil, err
	}
	return s.openStore(ctx, p)
}

func (s *Server) openData(ctx context.Context, p *parts) (err error) {
	if p.shared != nil {
		p.store, err = s.joinDatastore(ctx, p)
	} else {
		p.store, err = s.openOwnStore(ctx, p)
	}
	if err != nil {
		return err
	}
	s.identity.Store(p.identity)
	s.cleanups = append(s.cleanups, p.store.Close)
	s.run(ctx, p.store.Run)
	p.hub = watchhub.New(p.store, p.config.Logger)
	s.run(ctx, p.hub.Run)
	p.registry = resources.NewRegistry(p.store, p.catalog, p.config.Logger, p.config.Now)
	p.registry.DialWebhooksWith(p.config.Dial)
	s.cleanups = append(s.cleanups, p.registry.Close)
	context.AfterFunc(ctx, p.registry.StopConverting)
	s.run(ctx, p.registry.Cache().Run)
	p.runtime = &reconcile.Runtime{
		Registry: p.registry, Store: p.store, Logger: p.config.Logger, Now: p.config.Now, Metrics: p.api.Metrics.Registerer(),
	}
	p.events = events.NewRecorder(p.runtime)
	s.run(ctx, p.events.Run)
	p.api.Store, p.api.Hub, p.api.Registry = p.store, p.hub, p.registry
	_, err = p.registry.Definitions(ctx) // the controllers must find them in the catalog
	return err
}

func (s *Server) listen(ctx context.Context, p *parts) error {
	config := p.config
	listener, err := bind(ctx, config)
	if err != nil {
		return err
	}
	s.url = localURL(listener)
	controllers := controller.NewSet(p.runtime, p.events, controller.Config{
		Disabled: config.DisabledControllers, EventTTL: config.EventTTL,
		KubernetesService: kubernetesservice.Spec{
			ClusterIP: config.ServiceClusterIPRanges[0].Addr().Next(), TargetPort: int32(listener.Addr().(*net.TCPAddr).Port),
		},
	})
	security, err := s.startTLS(ctx, p)
	if err == nil {
		// A webhook may itself be waiting for the server. The controllers make up for what is left out.
		err = controllers.CreateStandardObjects(resources.WithoutWebhookWait(ctx))
	}
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s.run(ctx, controllers.Run)
	s.serve(ctx, config, listener, security, api.New(p.api))
	return nil
}
