// Package controllertest runs controllers on a real store and write pipeline in memory, with no HTTP.
package controllertest

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/namespace"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// NewRuntime returns a runtime whose store and cache run until the test ends. The standard namespaces exist.
func NewRuntime(t *testing.T) *reconcile.Runtime {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), nil))
	store, err := sqlstore.Open(t.Context(), sqlstore.Options{Logger: logger})
	Check(t, err)
	Run(t, func(ctx context.Context) error { return errors.Join(store.Run(ctx), store.Close()) })
	catalog, err := resources.NewCatalog(resources.CatalogOptions{
		ServiceRanges: resources.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}},
	})
	Check(t, err)
	registry := resources.NewRegistry(resources.Options{Store: store, Catalog: catalog, Logger: logger})
	t.Cleanup(func() { Check(t, registry.Close()) })
	Run(t, registry.Cache().Run)
	Check(t, namespace.CreateStandard(t.Context(), registry))
	return &reconcile.Runtime{Registry: registry, Store: store, Logger: logger, Now: time.Now, Metrics: prometheus.NewRegistry()}
}

// Run runs a loop, such as a controller's Run, until stop is called or the test ends.
func Run(t *testing.T, loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background()) // the test's own would end all loops at once, in no order
	done := make(chan error, 1)
	go func() { done <- loop(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Check(t, <-done)
	})
	t.Cleanup(stop)
	return stop
}

// Eventually waits until a condition holds.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	condition := func(context.Context) (bool, error) { return holds(), nil }
	if wait.PollUntilContextTimeout(t.Context(), 2*time.Millisecond, time.Minute, true, condition) != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// Check ends the test if there is an error.
func Check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
