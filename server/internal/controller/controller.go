// Package controller lists the server's controllers. Each is a package below this one, built on package reconcile.
package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coracle/coracle/server/internal/controller/crd"
	"github.com/coracle/coracle/server/internal/controller/defaultroles"
	"github.com/coracle/coracle/server/internal/controller/endpoints"
	"github.com/coracle/coracle/server/internal/controller/endpointslice"
	"github.com/coracle/coracle/server/internal/controller/eventttl"
	"github.com/coracle/coracle/server/internal/controller/garbagecollector"
	"github.com/coracle/coracle/server/internal/controller/internal/backends"
	"github.com/coracle/coracle/server/internal/controller/kubernetesservice"
	"github.com/coracle/coracle/server/internal/controller/namespace"
	"github.com/coracle/coracle/server/internal/controller/roleaggregation"
	"github.com/coracle/coracle/server/internal/controller/serviceaccount"
	"github.com/coracle/coracle/server/internal/controller/volumeprotection"
	"github.com/coracle/coracle/server/internal/events"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// Config says which controllers run, and how.
type Config struct {
	// Disabled names the optional controllers that are off.
	Disabled []string
	// EventTTL is counted in the store's uptime.
	EventTTL          time.Duration
	KubernetesService kubernetesservice.Spec
}

// Set is the controllers of one server.
type Set struct {
	runtime  *reconcile.Runtime
	recorder *events.Recorder
	config   Config
	// defaultRoles is kept, because it remembers whether the start has restored them.
	defaultRoles *defaultroles.Restorer
	// backends is shared by the controllers of Endpoints and EndpointSlices.
	backends *backends.Tracker
}

// entry is one controller in the list.
type entry struct {
	// name is what --disable-controllers takes. A controller without one cannot be turned off.
	name string
	// resource, if set, is the one that the controller writes. It does not run while that is switched off.
	resource string
	build    func(*Set) reconcile.Runner
}

// The names that the start refers to as well.
const (
	serviceAccounts = "service-accounts"
	roleAggregation = "cluster-role-aggregation"
)

// all lists the controllers. Those that kube-controller-manager has too can be turned off.
func all() []entry {
	plain := func(build func(*reconcile.Runtime) reconcile.Runner) func(*Set) reconcile.Runner {
		return func(s *Set) reconcile.Runner { return build(s.runtime) }
	}
	return []entry{
		{name: "garbage-collector", build: plain(garbagecollector.New)},
		{name: "endpoints", resource: "endpoints", build: func(s *Set) reconcile.Runner {
			return endpoints.New(s.runtime, s.recorder, s.backends)
		}},
		{name: "endpoint-slices", resource: "endpointslices.discovery.k8s.io", build: func(s *Set) reconcile.Runner {
			return endpointslice.New(s.runtime, s.recorder, s.backends)
		}},
		{name: serviceAccounts, resource: "serviceaccounts", build: plain(serviceaccount.New)},
		{name: "volume-protection", build: plain(volumeprotection.New)},
		{name: roleAggregation, resource: "clusterroles.rbac.authorization.k8s.io", build: plain(roleaggregation.New)},
		{build: plain(namespace.New)},
		{resource: "customresourcedefinitions.apiextensions.k8s.io", build: plain(crd.New)},
		{resource: "events", build: func(s *Set) reconcile.Runner { return eventttl.New(s.runtime, s.config.EventTTL) }},
		{resource: "services", build: func(s *Set) reconcile.Runner {
			return kubernetesservice.New(s.runtime, s.config.KubernetesService)
		}},
		{build: func(s *Set) reconcile.Runner { return s.defaultRoles.Controller(s.runtime) }},
	}
}

// Optional returns the names of the controllers that can be turned off.
func Optional() (names []string) {
	for _, e := range all() {
		if e.name != "" {
			names = append(names, e.name)
		}
	}
	return names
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

// NewSet returns the controllers, which do nothing until Run runs.
func NewSet(rt *reconcile.Runtime, recorder *events.Recorder, config Config) *Set {
	s := &Set{runtime: rt, recorder: recorder, config: config, backends: backends.NewTracker(rt.Registry)}
	s.defaultRoles = defaultroles.NewRestorer(rt.Registry, defaultroles.Options{Aggregate: !s.isDisabled(roleAggregation)})
	return s
}

func (s *Set) isDisabled(name string) bool { return slices.Contains(s.config.Disabled, name) }

// Run runs every controller that is on, until ctx ends.
func (s *Set) Run(ctx context.Context) error {
	var group reconcile.Group
	catalog := s.runtime.Registry.Catalog()
	for _, e := range all() {
		if !s.isDisabled(e.name) && (e.resource == "" || catalog.Serves(catalog.Stored(e.resource))) {
			group = append(group, e.build(s))
		}
	}
	return group.Run(ctx)
}
