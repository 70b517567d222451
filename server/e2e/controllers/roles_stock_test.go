//go:build interop

package controllers

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropAggregationAgreesWithTheStockController(t *testing.T) {
	t.Parallel()
	ring := []string{"x", "y", "z"}
	populate := func(c *e2e.Cluster) {
		addPart(c, "a", "second", "a", "shared")
		addPart(c, "c", "first", "shared", "c")
		addPart(c, "B", "first", "b")
		addWhole(c, "inner", "first", "second")
		addWhole(c, "outer", "second", "inner", "outer")
	}
	withStock := func(flags ...string) e2e.StockProgram {
		k := e2e.StockProgram{Process: e2e.Build(t).Serve(t, nil, append(flags, "--data-dir", t.TempDir())...), Name: "kubectl", Home: t.TempDir()}
		keepRunning(stockAs(k, "kube-controller-manager"), "--controllers=clusterrole-aggregation")
		return k
	}
	stock, both, builtIn := withStock("--disable-controllers", "cluster-role-aggregation"), withStock(), e2e.Start(t, server.Config{})
	for _, c := range []*e2e.Cluster{stock.Cluster, both.Cluster, builtIn} {
		populate(c)
		awaitParts(c, "inner", "b shared c a")
		awaitParts(c, "outer", "a shared b c")
	}
	for _, name := range []string{"admin", "edit", "view"} {
		e2e.Equal(t, "writers of "+name, len(stock.ReadClusterRole(name).ManagedFields), 1)
	}

	// A fight would add writes for as long as it lasts.
	const rounds, mostWritesInARound = 10, 100
	for i, name := range ring {
		addWhole(both.Process.Cluster, name, ring[(i+1)%len(ring)], "for-"+name)
		addPart(both.Process.Cluster, "part-"+name, "for-"+name, name)
	}
	from := both.Get(e2e.Nodes).Revision()
	for round := range rounds {
		addPart(both.Process.Cluster, "passing", "for-"+ring[round%len(ring)], fmt.Sprint("r", round))
		awaitPartsInAnyOrder(both.Process.Cluster, fmt.Sprint("r", round, " ", strings.Join(ring, " ")), ring...)
		both.Delete(e2e.ClusterRoles + "/passing")
		awaitPartsInAnyOrder(both.Process.Cluster, strings.Join(ring, " "), ring...)
	}
	if writes := both.Get(e2e.Nodes).Revision() - from; writes > rounds*mostWritesInARound {
		t.Errorf("%d writes in %d rounds", writes, rounds)
	}
}
