package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"time"

	"github.com/coracle/coracle/server/internal/controller"
)

// Config says how to run a server. Set DataDir, Datastore or InMemory; any other field left zero takes its default.
type Config struct {
	// DataDir holds the database and the credentials. It is created if need be.
	DataDir string
	// Datastore is the URL of a PostgreSQL database that holds them instead, for any number of servers.
	// DataDir, if it is set too, gets only the kubeconfig. Start waits for as long as the database is down.
	Datastore string
	// OnDatastoreWait, if set, is told the cause each time that Start finds the database down, before it tries again.
	OnDatastoreWait func(error)
	// InMemory keeps everything in memory instead, which suits tests.
	InMemory bool
	// Listen is the HOST:PORT to serve on. Port 0 picks a free one, which is the default in memory.
	Listen string

	// TLSNames are more host names and addresses for the serving certificate.
	TLSNames []string
	// TLSCertFile and TLSKeyFile, if set, are PEM files to serve instead. They are read again when they change.
	TLSCertFile, TLSKeyFile string
	// ClientCAFile, if set, is a PEM file of authorities whose client certificates are taken, beside the server's own.
	ClientCAFile string
	// CORSAllowedOrigins, such as "https://ui.example", are those whose pages may call from a browser.
	CORSAllowedOrigins []string

	// EncryptionKeyFile, if set, has the key that Secrets are encrypted under, in place of a file in DataDir. Backups do not hold it.
	// On a Datastore it wraps the stored keys.
	EncryptionKeyFile string

	// MaxDatabaseBytes, if set, is the size from which only deletes are taken.
	MaxDatabaseBytes int64
	// InMemoryResources, such as "events" and "leases", are kept in memory alone, in at most InMemoryBytes.
	InMemoryResources []string
	InMemoryBytes     int64

	// ManifestDir, if set, holds YAML and JSON files whose objects are kept applied.
	ManifestDir string
	// BackupDir, if set, gets a backup each BackupInterval of running time. The newest BackupsKept stay.
	BackupDir      string
	BackupInterval time.Duration
	BackupsKept    int

	// EventTTL is how long an Event lives after its last change, in the server's running time.
	EventTTL time.Duration
	// HistoryAge and HistoryBytes bound the superseded versions that are kept for watches and paged lists.
	HistoryAge   time.Duration
	HistoryBytes int64

	// MinRequestTimeout ends a watch that sets no timeout of its own, after between one and two times this.
	MinRequestTimeout time.Duration
	// PingInterval is the time between pings to a client. One that is silent for three of them is dropped.
	PingInterval time.Duration
	// StallTimeout is how long a client may take to send a request, or to accept the next part of a reply.
	StallTimeout time.Duration
	// MaxRequestsInFlight bounds the reads being served, and separately the writes.
	MaxRequestsInFlight int
	// MaxWatches bounds the open watches.
	MaxWatches int

	// NodeGracePeriod is the time from an agent's last sign of life within which its Node turns Ready=Unknown.
	NodeGracePeriod time.Duration

	// RuntimeConfig switches versions such as "extensions/v1beta1", and resources such as "batch/v1/jobs", on or off.
	RuntimeConfig map[string]bool
	// DisabledControllers names built-in controllers, such as "garbage-collector", to turn off.
	DisabledControllers []string
	// ServiceClusterIPRanges has one range for the addresses of Services, or one of each family. The first is the default.
	// On a Datastore, this and the node ports are the cluster's unless they are set.
	ServiceClusterIPRanges []netip.Prefix
	// FirstNodePort and LastNodePort bound their node ports.
	FirstNodePort, LastNodePort int

	// ProxyAllowLoopback and ProxyAllowLinkLocal let the proxy and log subresources reach such addresses.
	ProxyAllowLoopback, ProxyAllowLinkLocal bool
	// KubeletCA, if set, is a PEM file to verify kubelets against. The other two are shown to kubelets.
	KubeletCA, KubeletClientCertificate, KubeletClientKey string
	// Dial opens their connections, to an IP address that has been allowed, and those to webhooks. The default is a net.Dialer's.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)

	// Now is the wall clock, for timestamps and the dates of tokens and certificates. The default is time.Now.
	Now func() time.Time
	// Logger hears of faults, and of what pod security audits. The default is slog.Default.
	Logger *slog.Logger
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{
		Listen:                 "127.0.0.1:6443",
		InMemoryBytes:          32 << 20,
		BackupInterval:         24 * time.Hour,
		BackupsKept:            7,
		Now:                    time.Now,
		EventTTL:               time.Hour,
		HistoryAge:             10 * time.Minute,
		HistoryBytes:           64 << 20,
		MinRequestTimeout:      30 * time.Minute,
		PingInterval:           15 * time.Second,
		StallTimeout:           30 * time.Second,
		MaxRequestsInFlight:    128,
		MaxWatches:             16384,
		NodeGracePeriod:        15 * time.Second,
		ServiceClusterIPRanges: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")},
		FirstNodePort:          30000,
		LastNodePort:           32767,
		Dial:                   new(net.Dialer).DialContext,
		Logger:                 slog.Default(),
	}
}

func (c *Config) complete() error {
	if c.InMemory == (c.DataDir != "" || c.Datastore != "") {
		return errors.New("set DataDir or Datastore, or else InMemory")
	}
	defaults := DefaultConfig()
	if err := c.checkForDatastore(&defaults); err != nil {
		return err
	}
	if c.InMemory {
		defaults.Listen = "127.0.0.1:0"
	}
	c.Listen = cmp.Or(c.Listen, defaults.Listen)
	c.Logger = cmp.Or(c.Logger, defaults.Logger)
	if least := int64(128 << 10); c.MaxDatabaseBytes > 0 && c.MaxDatabaseBytes < least || c.InMemoryBytes > 0 && c.InMemoryBytes < least {
		return errors.New("max-db-size and in-memory-size must be at least 128Ki; a size needs its unit, as in 500Mi")
	}
	if c.NodeGracePeriod > 0 && c.NodeGracePeriod < 100*time.Millisecond {
		return errors.New("node-grace-period must be at least 100ms")
	}
	if c.Now == nil {
		c.Now = defaults.Now
	}
	if c.Dial == nil {
		c.Dial = defaults.Dial
	}
	if len(c.ServiceClusterIPRanges) == 0 {
		c.ServiceClusterIPRanges = defaults.ServiceClusterIPRanges
	}
	c.FirstNodePort, c.LastNodePort = cmp.Or(c.FirstNodePort, defaults.FirstNodePort), cmp.Or(c.LastNodePort, defaults.LastNodePort)
	return errors.Join(
		c.checkServiceRanges(),
		controller.CheckNames(c.DisabledControllers),
		completeAmount("MaxDatabaseBytes", &c.MaxDatabaseBytes, 0),
		completeAmount("InMemoryBytes", &c.InMemoryBytes, defaults.InMemoryBytes),
		completeAmount("BackupInterval", &c.BackupInterval, defaults.BackupInterval),
		completeAmount("BackupsKept", &c.BackupsKept, defaults.BackupsKept),
		completeAmount("EventTTL", &c.EventTTL, defaults.EventTTL),
		completeAmount("HistoryAge", &c.HistoryAge, defaults.HistoryAge),
		completeAmount("HistoryBytes", &c.HistoryBytes, defaults.HistoryBytes),
		completeAmount("MinRequestTimeout", &c.MinRequestTimeout, defaults.MinRequestTimeout),
		completeAmount("PingInterval", &c.PingInterval, defaults.PingInterval),
		completeAmount("StallTimeout", &c.StallTimeout, defaults.StallTimeout),
		completeAmount("MaxRequestsInFlight", &c.MaxRequestsInFlight, defaults.MaxRequestsInFlight),
		completeAmount("MaxWatches", &c.MaxWatches, defaults.MaxWatches),
		completeAmount("NodeGracePeriod", &c.NodeGracePeriod, defaults.NodeGracePeriod),
	)
}

func (c *Config) checkServiceRanges() error {
	if c.FirstNodePort < 1 || c.LastNodePort > math.MaxUint16 || c.FirstNodePort > c.LastNodePort {
		return fmt.Errorf("the node ports %d-%d are no range within 1-65535", c.FirstNodePort, c.LastNodePort)
	}
	ranges := c.ServiceClusterIPRanges
	if len(ranges) > 2 || len(ranges) == 2 && ranges[0].Addr().Is4() == ranges[1].Addr().Is4() {
		return fmt.Errorf("the ranges for Services, %v, must be at most one of each family", ranges)
	}
	for _, r := range ranges {
		switch {
		case !r.IsValid() || r.Addr().Is4In6() || r.Addr().BitLen()-r.Bits() < 2:
			return fmt.Errorf("%s is no range of at least four addresses for Services", r)
		case r != r.Masked():
			return fmt.Errorf("the range %s for Services does not start at its first address, as %s does", r, r.Masked())
		}
	}
	return nil
}

func completeAmount[T ~int | ~int64](name string, amount *T, fallback T) error {
	if *amount = cmp.Or(*amount, fallback); *amount < 0 {
		return fmt.Errorf("%s must not be negative", name)
	}
	return nil
}
