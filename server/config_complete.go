package server

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/datastore"
)

// complete fills in the defaults, and checks what can be checked without reading a file.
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
	const minBytes = 128 << 10
	if c.MaxDatabaseBytes > 0 && c.MaxDatabaseBytes < minBytes || c.InMemoryBytes > 0 && c.InMemoryBytes < minBytes {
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
	c.FirstNodePort = cmp.Or(c.FirstNodePort, defaults.FirstNodePort)
	c.LastNodePort = cmp.Or(c.LastNodePort, defaults.LastNodePort)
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
	*amount = cmp.Or(*amount, fallback)
	if *amount < 0 {
		return fmt.Errorf("%s must not be negative", name)
	}
	return nil
}

func (c *Config) checkForDatastore(defaults *Config) error {
	switch {
	case c.Datastore == "":
		return nil
	case len(c.InMemoryResources) > 0 || c.InMemoryBytes != 0 && c.InMemoryBytes != defaults.InMemoryBytes:
		return errors.New("--in-memory and --in-memory-size do not go with --datastore: " +
			"the other servers could not see what one keeps in its memory")
	case c.MaxDatabaseBytes != 0:
		return errors.New("--max-db-size does not go with --datastore: PostgreSQL looks after its own disk")
	}
	return nil
}

func (c *Config) serviceRanges() datastore.Ranges {
	return datastore.Ranges{ClusterIPs: c.ServiceClusterIPRanges, FirstNodePort: c.FirstNodePort, LastNodePort: c.LastNodePort}
}

// clusterWideSettings are those that should be the same on every server. Otherwise the cluster's behaviour depends on
// which server leads, or which is asked.
func (c *Config) clusterWideSettings() map[string]string {
	var switches []string
	for _, name := range slices.Sorted(maps.Keys(c.RuntimeConfig)) {
		switches = append(switches, fmt.Sprint(name, "=", c.RuntimeConfig[name]))
	}
	return map[string]string{
		"disable-controllers": fmt.Sprint(slices.Compact(slices.Sorted(slices.Values(c.DisabledControllers)))),
		"runtime-config":      fmt.Sprint(switches),
		"event-ttl":           c.EventTTL.String(),
		"history-age":         c.HistoryAge.String(),
		"history-size":        fmt.Sprint(c.HistoryBytes),
		"node-grace-period":   c.NodeGracePeriod.String(),
	}
}

// databaseDir is empty unless the database is a file.
func (c *Config) databaseDir() string {
	if c.Datastore != "" {
		return ""
	}
	return c.DataDir
}
