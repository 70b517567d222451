//go:build interop

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

func TestInteropAggregationAgreesWithTheStockController(t *testing.T) {
	t.Parallel()
	ring := []string{"x", "y", "z"}
	populate := func(c *cluster) {
		c.addPart("a", "second", "a", "shared")
		c.addPart("c", "first", "shared", "c")
		c.addPart("B", "first", "b")
		c.addWhole("inner", "first", "second")
		c.addWhole("outer", "second", "inner", "outer")
	}
	withStock := func(flags ...string) stockProgram {
		k := stockProgram{build(t).serve(t, nil, append(flags, "--data-dir", t.TempDir())...), "kubectl", t.TempDir()}
		k.as("kube-controller-manager").keepRunning("--controllers=clusterrole-aggregation")
		return k
	}
	stock, both, builtIn := withStock("--disable-controllers", "cluster-role-aggregation"), withStock(), start(t, server.Config{})
	for _, c := range []*cluster{stock.cluster, both.cluster, builtIn} {
		populate(c)
		c.awaitParts("inner", "b shared c a")
		c.awaitParts("outer", "a shared b c")
	}
	for _, name := range []string{"admin", "edit", "view"} {
		equal(t, "writers of "+name, len(stock.readClusterRole(name).ManagedFields), 1)
	}

	// A fight would add writes for as long as it lasts.
	const rounds, mostWritesInARound = 10, 100
	for i, name := range ring {
		both.addWhole(name, ring[(i+1)%len(ring)], "for-"+name)
		both.addPart("part-"+name, "for-"+name, name)
	}
	from := both.get(nodes).revision()
	for round := range rounds {
		both.addPart("passing", "for-"+ring[round%len(ring)], fmt.Sprint("r", round))
		both.awaitPartsInAnyOrder(fmt.Sprint("r", round, " ", strings.Join(ring, " ")), ring...)
		both.remove(clusterRoles + "/passing")
		both.awaitPartsInAnyOrder(strings.Join(ring, " "), ring...)
	}
	if writes := both.get(nodes).revision() - from; writes > rounds*mostWritesInARound {
		t.Errorf("%d writes in %d rounds", writes, rounds)
	}
}
