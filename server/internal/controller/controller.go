package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// The controllers that can be turned off, because kube-controller-manager has its own for the same jobs.
const (
	garbageCollector = "garbage-collector"
	endpoints        = "endpoints"
	endpointSlices   = "endpoint-slices"
	serviceAccounts  = "service-accounts"
	volumeProtection = "volume-protection"
	roleAggregation  = "cluster-role-aggregation"
)

// Optional returns the names of those controllers.
func Optional() []string {
	return []string{garbageCollector, endpoints, endpointSlices, serviceAccounts, volumeProtection, roleAggregation}
}

// CheckNames refuses a name that is not one of them.
func CheckNames(names []string) error {
	for _, name := range names {
		if !slices.Contains(Optional(), name) {
			return fmt.Errorf("%q is an unknown controller; these can be turned off: %s", name, strings.Join(Optional(), ", "))
		}
	}
	return nil
}

// runs reports whether a controller is on, and the resource that it writes is served.
func (s *Set) runs(name, writes string) bool {
	return !slices.Contains(s.Disabled, name) && s.serves(writes)
}

func (s *Set) serves(storedAs string) bool {
	resource := s.Catalog.Stored(storedAs)
	return resource != nil && s.Catalog.Serves(resource)
}

// Run runs every controller that is on, whenever this server leads, until ctx ends.
func (s *Set) Run(ctx context.Context) error { return s.Store.Lead(ctx, s.lead) }

func (s *Set) lead(ctx context.Context) error {
	var running sync.WaitGroup
	start := func(isOn bool, what string, work func(context.Context) error) {
		if isOn {
			running.Go(func() { s.persist(ctx, what, work) })
		}
	}
	start(true, "removing namespaces", s.watchTerminating)
	start(s.serves(storedDefinitions), "keeping definitions", s.keepDefinitions)
	start(s.serves(storedEvents), "expiring events", s.expireEvents)
	start(s.serves(storedServices), "keeping the kubernetes Service", s.keepOwnService)
	start(!slices.Contains(s.Disabled, garbageCollector), "collecting garbage", s.collectGarbage)
	start(s.runs(endpoints, storedEndpoints) || s.runs(endpointSlices, storedSlices), "keeping endpoints", s.keepBackends)
	start(s.runs(serviceAccounts, storedAccounts), "keeping default ServiceAccounts", s.keepDefaultAccounts)
	start(s.runs(volumeProtection, storedClaims), "releasing claims", s.releaseClaims)
	start(s.runs(volumeProtection, storedVolumes), "releasing volumes", s.releaseVolumes)
	start(s.lacksAccessDefaults, "restoring the default roles", s.restoreAccessDefaults)
	start(s.runs(roleAggregation, storedClusterRoles), "aggregating roles", s.aggregateRoles)
	running.Wait()
	return nil
}
