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
		addSourceRole(c, "a", "second", "a", "shared")
		addSourceRole(c, "c", "first", "shared", "c")
		addSourceRole(c, "B", "first", "b")
		addAggregatedRole(c, "inner", "first", "second")
		addAggregatedRole(c, "outer", "second", "inner", "outer")
	}
	withStock := func(flags ...string) e2e.StockProgram {
		k := e2e.StockProgram{
			Process: e2e.Build(t).Serve(t, nil, append(flags, "--data-dir", t.TempDir())...), Name: "kubectl", Home: t.TempDir(),
		}
		keepRunning(otherProgram(k, "kube-controller-manager"), "--controllers=clusterrole-aggregation")
		return k
	}
	stock, both, builtIn := withStock("--disable-controllers", "cluster-role-aggregation"), withStock(), e2e.Start(t, server.Config{})
	for _, c := range []*e2e.Cluster{stock.Cluster, both.Cluster, builtIn} {
		populate(c)
		awaitResources(c, "inner", "b shared c a")
		awaitResources(c, "outer", "a shared b c")
	}
	for _, name := range []string{"admin", "edit", "view"} {
		e2e.Equal(t, "writers of "+name, len(stock.ReadClusterRole(name).ManagedFields), 1)
	}

	// If the two controllers disagreed, they would keep writing.
	const rounds, mostWritesInARound = 10, 100
	for i, name := range ring {
		addAggregatedRole(both.Cluster, name, ring[(i+1)%len(ring)], "for-"+name)
		addSourceRole(both.Cluster, "part-"+name, "for-"+name, name)
	}
	from := both.Get(e2e.Nodes).Revision()
	for round := range rounds {
		addSourceRole(both.Cluster, "passing", "for-"+ring[round%len(ring)], fmt.Sprint("r", round))
		awaitResourcesInAnyOrder(both.Cluster, fmt.Sprint("r", round, " ", strings.Join(ring, " ")), ring...)
		both.Delete(e2e.ClusterRoles + "/passing")
		awaitResourcesInAnyOrder(both.Cluster, strings.Join(ring, " "), ring...)
	}
	if writes := both.Get(e2e.Nodes).Revision() - from; writes > rounds*mostWritesInARound {
		t.Errorf("%d writes in %d rounds", writes, rounds)
	}
}
