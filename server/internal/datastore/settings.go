package datastore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/coracle/coracle/sqlstore"
)

// Ranges are what Services are allocated from. They belong to the cluster, and not to a server.
type Ranges struct {
	ClusterIPs    []netip.Prefix `json:"clusterIPs"`
	FirstNodePort int            `json:"firstNodePort"`
	LastNodePort  int            `json:"lastNodePort"`
}

// or fills in what is zero.
func (r Ranges) or(fallback Ranges) Ranges {
	if len(r.ClusterIPs) == 0 {
		r.ClusterIPs = fallback.ClusterIPs
	}
	r.FirstNodePort = cmp.Or(r.FirstNodePort, fallback.FirstNodePort)
	r.LastNodePort = cmp.Or(r.LastNodePort, fallback.LastNodePort)
	return r
}

// differenceFrom is nil for the same ranges.
func (r Ranges) differenceFrom(stored Ranges) error {
	switch {
	case !slices.Equal(r.ClusterIPs, stored.ClusterIPs):
		return fmt.Errorf("service-cluster-ip-range is %v here, but the cluster has %v", r.ClusterIPs, stored.ClusterIPs)
	case r.FirstNodePort != stored.FirstNodePort || r.LastNodePort != stored.LastNodePort:
		return fmt.Errorf("service-node-port-range is %d-%d here, but the cluster has %d-%d",
			r.FirstNodePort, r.LastNodePort, stored.FirstNodePort, stored.LastNodePort)
	}
	return nil
}

// settings are stored as JSON.
type settings struct {
	Ranges Ranges `json:"ranges"`
	// ClusterWide is that of the server which started last.
	ClusterWide map[string]string `json:"alike"`
}

func settingsIn(config sqlstore.ClusterConfig) (stored settings, err error) {
	if len(config.Settings) == 0 {
		return stored, nil
	}
	if err := json.Unmarshal(config.Settings, &stored); err != nil {
		return stored, fmt.Errorf("the stored settings are damaged: %w", err)
	}
	return stored, nil
}

// Difference is a setting in which a server is unlike another that is running.
type Difference struct{ Name, Here, There string }

// differences leaves out the settings that only one of two releases has.
func differences(here, there map[string]string) (found []Difference) {
	for _, name := range slices.Sorted(maps.Keys(here)) {
		if other, isKnown := there[name]; isKnown && other != here[name] {
			found = append(found, Difference{name, here[name], other})
		}
	}
	return found
}
