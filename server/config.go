package server

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"time"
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

	// EncryptionKeyFile, if set, has the key that Secrets are encrypted under, in place of a file in DataDir.
	// Backups do not hold it. On a Datastore it wraps the stored keys.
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
