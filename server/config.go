package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Config says how to run a server. Set DataDir or InMemory; any other field left zero takes its default.
type Config struct {
	// DataDir holds the database and the credentials. It is created if need be.
	DataDir string
	// InMemory keeps everything in memory instead, which suits tests.
	InMemory bool
	// Listen is the HOST:PORT to serve on. Port 0 picks a free one, which is the default in memory.
	Listen string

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

	// Logger hears of faults. The default is slog.Default.
	Logger *slog.Logger
}

// DefaultConfig returns the defaults.
func DefaultConfig() Config {
	return Config{
		Listen:              "127.0.0.1:6443",
		EventTTL:            time.Hour,
		HistoryAge:          10 * time.Minute,
		HistoryBytes:        64 << 20,
		MinRequestTimeout:   30 * time.Minute,
		PingInterval:        15 * time.Second,
		StallTimeout:        30 * time.Second,
		MaxRequestsInFlight: 128,
		MaxWatches:          16384,
		Logger:              slog.Default(),
	}
}

func (c *Config) complete() error {
	if c.InMemory == (c.DataDir != "") {
		return errors.New("set one of DataDir and InMemory")
	}
	defaults := DefaultConfig()
	if c.InMemory {
		defaults.Listen = "127.0.0.1:0"
	}
	c.Listen = cmp.Or(c.Listen, defaults.Listen)
	c.Logger = cmp.Or(c.Logger, defaults.Logger)
	return errors.Join(
		completeAmount("EventTTL", &c.EventTTL, defaults.EventTTL),
		completeAmount("HistoryAge", &c.HistoryAge, defaults.HistoryAge),
		completeAmount("HistoryBytes", &c.HistoryBytes, defaults.HistoryBytes),
		completeAmount("MinRequestTimeout", &c.MinRequestTimeout, defaults.MinRequestTimeout),
		completeAmount("PingInterval", &c.PingInterval, defaults.PingInterval),
		completeAmount("StallTimeout", &c.StallTimeout, defaults.StallTimeout),
		completeAmount("MaxRequestsInFlight", &c.MaxRequestsInFlight, defaults.MaxRequestsInFlight),
		completeAmount("MaxWatches", &c.MaxWatches, defaults.MaxWatches),
	)
}

func completeAmount[T ~int | ~int64](name string, amount *T, fallback T) error {
	if *amount = cmp.Or(*amount, fallback); *amount < 0 {
		return fmt.Errorf("%s must not be negative", name)
	}
	return nil
}
