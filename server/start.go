package server

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/adminfiles"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/controller/kubernetesservice"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/damage"
	"github.com/coracle/coracle/server/internal/dashboard"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/datastore"
	"github.com/coracle/coracle/server/internal/events"
	"github.com/coracle/coracle/server/internal/fleet"
	"github.com/coracle/coracle/server/internal/fleet/join"
	"github.com/coracle/coracle/server/internal/listener"
	"github.com/coracle/coracle/server/internal/manifest"
	"github.com/coracle/coracle/server/internal/metrics"
	"github.com/coracle/coracle/server/internal/proxy"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/server/internal/repeats"
	"github.com/coracle/coracle/server/internal/serving"
	"github.com/coracle/coracle/server/internal/storage"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// builder holds the parts of a server while it starts. Each step of build adds some.
type builder struct {
	server *Server
	config Config
	// joinOptions is nil unless the server is on a datastore, and member is set once it has joined there.
	joinOptions *datastore.JoinOptions
	member      datastore.Member

	catalog        *resources.Catalog
	tls            serving.TLSSettings
	clientCAs      []*x509.Certificate
	allowedOrigins []string
	storeOptions   sqlstore.Options
	proxy          *proxy.Proxy
	metrics        *metrics.Metrics
	routes         map[string]api.Route

	dir      *datadir.Dir // nil in memory, and optional on a datastore
	identity *credentials.Identity
	// revisionBeforeOpen is the newest revision that the data directory held before the store was opened.
	revisionBeforeOpen int64
	store              *sqlstore.Store
	hub                *watchhub.Hub
	registry           *resources.Registry
	runtime            *reconcile.Runtime
	events             *events.Recorder
	access             *access.Service
	fleet              *fleet.Fleet
	// tokenRotated tells the backup schedule of a new administrator's token. It is nil without a schedule.
	tokenRotated chan struct{}
}

func (b *builder) build(ctx context.Context) error {
	b.routes = map[string]api.Route{}
	b.setUpLogger()
	for _, step := range []func(context.Context) error{
		b.readSettings, // first, so that a mistake in them stops the start before anything is written
		b.setUpMetrics,
		b.openStore,
		b.startRegistry,
		b.startBackups,
		b.startAccess,
		b.followClusterConfig,
		b.setUpFleet,
		b.serve,
		b.startFleet, // after serve, because the agents' time to reconnect counts from here
		b.startManifests,
	} {
		if err := step(ctx); err != nil {
			return damage.Explain(err, b.config.databaseDir())
		}
	}
	return nil
}

// setUpLogger keeps a recurring fault from flooding the log. What pod security audits is a record, and all of it is kept.
func (b *builder) setUpLogger() {
	limiter := repeats.NewLimiter("audit")
	b.config.Logger = limiter.Wrap(damage.NewLogger(b.config.Logger, b.config.databaseDir()))
	b.server.onClose(func() error {
		limiter.Flush()
		return nil
	})
}

func (b *builder) readSettings(context.Context) (err error) {
	config := &b.config
	if err := b.buildCatalog(); err != nil {
		return err
	}
	tlsOptions := serving.TLSOptions{
		Listen: config.Listen, Names: config.TLSNames, CertFile: config.TLSCertFile, KeyFile: config.TLSKeyFile,
	}
	if b.tls, err = serving.LoadTLS(tlsOptions, config.Logger); err != nil {
		return err
	}
	b.storeOptions = sqlstore.Options{
		URL: config.Datastore, HistoryAge: config.HistoryAge, HistoryBytes: config.HistoryBytes, Logger: config.Logger,
		MaxBytes: config.MaxDatabaseBytes, InMemoryBytes: config.InMemoryBytes, SelectorIndexBytes: selectorIndexBytes,
	}
	if b.storeOptions.InMemory, err = storage.InMemoryResources(b.catalog, config.InMemoryResources); err != nil {
		return err
	}
	b.proxy, err = proxy.New(proxy.Options{
		Dial: config.Dial, Allowed: proxy.Allowed{Loopback: config.ProxyAllowLoopback, LinkLocal: config.ProxyAllowLinkLocal},
		KubeletCA: config.KubeletCA, KubeletClientCertificate: config.KubeletClientCertificate, KubeletClientKey: config.KubeletClientKey,
		StallTimeout: config.StallTimeout, Logger: config.Logger,
	})
	if err != nil {
		return err
	}
	b.server.onClose(b.proxy.Close)
	for _, given := range config.CORSAllowedOrigins {
		origin, err := api.ParseOrigin(given)
		if err != nil {
			return fmt.Errorf("cors-allowed-origins: %w", err)
		}
		b.allowedOrigins = append(b.allowedOrigins, origin)
	}
	if config.ClientCAFile != "" {
		if b.clientCAs, err = credentials.LoadAuthorities(config.ClientCAFile); err != nil {
			return fmt.Errorf("client-ca-file: %w", err)
		}
	}
	return nil
}

func (b *builder) buildCatalog() (err error) {
	config := &b.config
	b.catalog, err = resources.NewCatalog(resources.CatalogOptions{
		ServiceRanges: resources.ServiceRanges{
			ClusterIPs: config.ServiceClusterIPRanges, FirstNodePort: int32(config.FirstNodePort), LastNodePort: int32(config.LastNodePort),
		},
		Switches: config.RuntimeConfig,
		Now:      config.Now,
	})
	if err != nil {
		return fmt.Errorf("runtime-config: %w", err)
	}
	return nil
}

func (b *builder) setUpMetrics(context.Context) error {
	// The store and the hub exist by the time that anybody can scrape.
	b.metrics = metrics.New(func() metrics.State { return metrics.State{Store: b.store.Health(), Watches: b.hub.Stats()} })
	b.storeOptions.OnCommit = b.metrics.ObserveCommit
	b.routes["metrics"] = api.Route{Handler: b.metrics.Handler(b.config.StallTimeout, b.config.Logger)}
	return nil
}

// startRegistry starts all that stands directly on the store: the hub, the registry with its cache, and the controller runtime.
func (b *builder) startRegistry(ctx context.Context) error {
	config := &b.config
	b.hub = watchhub.New(b.store, watchhub.Options{
		Logger: config.Logger, RingBytes: watchRingBytes, DirectReadBytes: watchDirectReadBytes, InitialEventsBytes: initialEventsBytes,
	})
	b.server.run(ctx, b.hub.Run)
	b.registry = resources.NewRegistry(resources.Options{
		Store: b.store, Catalog: b.catalog, Logger: config.Logger, Now: config.Now, Dial: config.Dial,
		// b.access is set later, because it reads through the registry.
		ReviewAccess: func(ctx context.Context, review *authorizationv1.SubjectAccessReview) error {
			return b.access.ReviewAccess(ctx, review)
		},
		SchemaBytes: schemaBytes, WebhookWaitBytes: webhookWaitBytes, LargeObjectBytes: largeObjectBytes,
	})
	b.server.onClose(b.registry.Close)
	context.AfterFunc(ctx, b.registry.StopConverting)
	b.server.run(ctx, b.registry.Cache().Run)
	b.runtime = &reconcile.Runtime{
		Registry: b.registry, Store: b.store, Logger: config.Logger, Now: config.Now, Metrics: b.metrics.Registerer(),
	}
	b.events = events.NewRecorder(b.runtime)
	b.server.run(ctx, b.events.Run)
	_, err := b.registry.Definitions(ctx) // the controllers must find them in the catalog
	return err
}

func (b *builder) startAccess(ctx context.Context) error {
	b.clientCAs = append(b.clientCAs, b.identity.Authority())
	b.access = access.New(authn.Options{
		Runtime: b.runtime, AdminToken: b.identity.AdminToken(), ClientAuthorities: b.clientCAs,
		SigningKey: sync.OnceValues(b.identity.SigningKey),
	})
	b.server.run(ctx, b.access.Run)
	b.server.admin = adminfiles.New(b.runtime, adminfiles.Options{Identity: b.identity, Dir: b.dir, OnRotate: b.onTokenRotated})
	return nil
}

// onTokenRotated makes the server refuse the administrator's old token, and has a backup record the new one.
func (b *builder) onTokenRotated(token []byte) {
	b.access.SetAdminToken(token)
	select {
	case b.tokenRotated <- struct{}{}:
	default:
	}
}

func (b *builder) setUpFleet(context.Context) error {
	joins := join.New(b.runtime, b.access.Authenticator)
	b.fleet = fleet.New(fleet.Options{Runtime: b.runtime, Access: b.access, Receipts: joins, GracePeriod: b.config.NodeGracePeriod})
	b.routes[authz.JoinPath[1:]] = api.Route{Action: joins.Join}
	b.routes[authz.AgentPath[1:]] = api.Route{Socket: b.fleet.Accept, Readmit: joins.Readmit}
	b.metrics.CountAgents(b.fleet.Connected)
	return nil
}

func (b *builder) startFleet(ctx context.Context) error {
	b.server.run(ctx, b.fleet.Run)
	return nil
}

// serve opens the port, starts what needs to know it, and then takes requests.
func (b *builder) serve(ctx context.Context) error {
	config := &b.config
	tlsConfig, err := b.tls.Config(b.identity, b.clientCAs, config.Now)
	if err != nil {
		return err
	}
	port, err := listener.Listen(ctx, config.Listen, config.Logger)
	if err != nil {
		return err
	}
	b.server.url = port.LocalURL()
	if b.dir != nil {
		b.server.admin.Start(b.server.url)
		b.server.run(ctx, b.server.admin.Run)
	}
	if err := b.startControllers(ctx, port.Port()); err != nil {
		return errors.Join(err, port.Close())
	}
	options := serving.Options{
		Listener: port, TLS: tlsConfig, Handler: b.newHandler(),
		StallTimeout: config.StallTimeout, PingInterval: config.PingInterval, Logger: config.Logger,
	}
	b.server.run(ctx, func(ctx context.Context) error { return serving.Serve(ctx, options) })
	return nil
}

func (b *builder) startControllers(ctx context.Context, port int) error {
	config := &b.config
	controllers := controller.NewSet(b.runtime, b.events, controller.Config{
		Disabled: config.DisabledControllers, EventTTL: config.EventTTL,
		KubernetesService: kubernetesservice.Spec{ClusterIP: config.ServiceClusterIPRanges[0].Addr().Next(), TargetPort: int32(port)},
	})
	// A webhook may itself be waiting for the server. The controllers later create whatever is left out here.
	if err := controllers.CreateStandardObjects(resources.WithoutWebhookWait(ctx)); err != nil {
		return err
	}
	b.server.run(ctx, controllers.Run)
	return nil
}

func (b *builder) newHandler() *api.Handler {
	config := &b.config
	return api.New(api.Options{
		Registry: b.registry, Store: b.store, Hub: b.hub, Proxy: b.proxy, Access: b.access, Metrics: b.metrics, Logger: config.Logger,
		Routes: b.routes, Dashboard: dashboard.Handler(), AllowedOrigins: b.allowedOrigins,

		MinRequestTimeout:   config.MinRequestTimeout,
		BookmarkInterval:    min(time.Minute, config.HistoryAge/2),
		PingInterval:        config.PingInterval,
		StallTimeout:        config.StallTimeout,
		MaxRequestsInFlight: config.MaxRequestsInFlight,
		MaxWatches:          config.MaxWatches,

		LargeBodyBytes:        largeBodyBytes,
		ListPageBytes:         listPageBytes,
		ReplyCompressionBytes: replyCompressionBytes,
		WatchCompressionBytes: watchCompressionBytes,
	})
}

// startManifests does not touch the directory, whose disk may be slow or be mounted later.
func (b *builder) startManifests(ctx context.Context) error {
	if b.config.ManifestDir == "" {
		return nil
	}
	dir, err := filepath.Abs(b.config.ManifestDir)
	if err != nil {
		return fmt.Errorf("manifests: %w", err)
	}
	options := manifest.Options{Dir: dir, Tick: time.Second}
	if b.store.IsShared() {
		options.Server = manifest.ServerName()
	}
	b.server.run(ctx, manifest.NewController(b.runtime, options).Run)
	return nil
}
