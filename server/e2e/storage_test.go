package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

const leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"

// startNoisy is start for a test in which the server has something to report.
func startNoisy(t *testing.T, config server.Config) *cluster {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	return start(t, config)
}

// fill creates objects until there is no room, and returns how many it made.
func (c *cluster) fill(path string, body func(name string) string, wantCause string) int {
	c.t.Helper()
	for count := range 1000 {
		got := must(c.try(http.MethodPost, path, body(fmt.Sprint("fill-", count))))
		if got.code != http.StatusCreated {
			equal(c.t, "refusal "+string(got.body), got.code == http.StatusInsufficientStorage && strings.Contains(got.at("message"), wantCause), true)
			return count
		}
	}
	c.t.Fatal("there was always room")
	return 0
}

func TestAtItsSizeLimitTheDatabaseTakesOnlyDeletesAndRecoversByItself(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	config := server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: limit}
	c := startNoisy(t, config)
	large := func(name string) string { return withData(name, strings.Repeat("x", 50<<10)) }
	c.create(namespaces, named("doomed"))
	c.create(doomed+"/secrets", `{"metadata":{"name":"held","finalizers":["example.com/hold"]}}`)
	if count := c.fill(doomed+"/configmaps", large, "size limit"); count < limit/(50<<10)*3/4 {
		t.Errorf("only %d objects fitted", count)
	}
	c.fill(configMaps, named, "size limit")
	c.stop()
	if size := must(os.Stat(filepath.Join(config.DataDir, "coracle.db"))).Size(); size > limit+64<<10 {
		t.Errorf("the file has %d bytes", size)
	}

	c = startNoisy(t, config)
	c.expect(http.StatusInsufficientStorage, http.MethodPost, configMaps, large("more"))
	watch := c.watchSocket(doomed + "/secrets?watch=true")
	watch.expect("ADDED", "held")
	c.remove(doomed)
	watch.expect("MODIFIED", "held")
	c.patch(doomed+"/secrets/held", `{"metadata":{"finalizers":null}}`)
	watch.expect("DELETED", "held")
	c.awaitCode(http.StatusNotFound, doomed)
	eventually(t, "there is room", func() bool { return must(c.try(http.MethodPost, configMaps, large("more"))).code == http.StatusCreated })
}

func TestEndlessRewritesLevelOffWhileListsAreStalled(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	const objectBytes, rewrites, history = 100 << 10, 600, 4 << 20
	dir := t.TempDir()
	c := start(t, server.Config{DataDir: dir, HistoryBytes: history})
	c.fillBeyondSocketBuffers()
	c.create(configMaps, named("hot"))
	for range 3 {
		stalled, err := c.open(http.MethodGet, configMaps, nil)
		check(t, err)
		defer stalled.Body.Close()
	}
	size := func() (sum int64) {
		for _, name := range []string{"coracle.db", "coracle.db-wal"} {
			sum += must(os.Stat(filepath.Join(dir, name))).Size()
		}
		return sum
	}
	before := size()
	for i := range rewrites {
		c.expect(http.StatusOK, http.MethodPut, configMaps+"/hot", withData("hot", fmt.Sprint(i, strings.Repeat("x", objectBytes))))
		if grown := size() - before; grown > rewrites*objectBytes/2 {
			t.Fatalf("the files grew by %d bytes in %d rewrites", grown, i)
		}
	}
}

func TestResourcesInMemoryStayOffTheDiskAndTheirRevisionsNeverGoBack(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	var c *cluster
	last := object{}
	// Into memory, again there, back to the disk, and into memory once more.
	for _, inMemory := range [][]string{nil, {"events", "leases"}, {"Lease"}, {"ev"}, {"leases.coordination.k8s.io"}, nil} {
		config.InMemoryResources = inMemory
		c = start(t, config)
		isInMemory := len(inMemory) > 0 && inMemory[0] != "ev"
		if last.version() != "" {
			c.watchSocket(leases + "?watch=true&resourceVersion=" + last.version()).expectFailure(http.StatusGone)
			equal(t, "leases are empty after the restart", len(c.get(leases).Items) == 0, isInMemory)
		}
		written := c.get(nodes).version()
		watch := c.watchHTTP(leases + "?watch=true&resourceVersion=" + c.get(leases).version())
		created := c.create(leases, `{"metadata":{"generateName":"l-"}}`)
		if last.version() != "" && created.revision() <= last.revision() {
			t.Errorf("with %v in memory, revision %d followed %d", inMemory, created.revision(), last.revision())
		}
		last = c.patch(leases+"/"+created.Metadata.Name, `{"spec":{"holderIdentity":"me"}}`)
		watch.expect("ADDED", created.Metadata.Name)
		watch.expect("MODIFIED", created.Metadata.Name)
		c.get(leases + "?resourceVersion=" + last.version())
		equal(t, "the disk's log stood still", c.get(nodes).version() == written, isInMemory)
		c.stop()
	}
}

func TestControllersReachResourcesInMemory(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{InMemoryResources: []string{"events", "leases"}, EventTTL: 50 * time.Millisecond})
	c.create("/api/v1/namespaces/default/events", named("brief"))
	c.awaitCode(http.StatusNotFound, "/api/v1/namespaces/default/events/brief")

	lease := c.create(leases, owned("board", reference(c.create(nodes, named("board")))))
	c.create(configMaps, owned("of-lease", strings.Replace(reference(lease), `"v1"`, `"coordination.k8s.io/v1"`, 1)))
	c.remove(nodes + "/board?propagationPolicy=Foreground")
	c.awaitCode(http.StatusNotFound, nodes+"/board")
	c.has(leases, "items", "[]")
	c.has(configMaps, "items", "[]")

	const inDoomed = "/apis/coordination.k8s.io/v1/namespaces/doomed/leases"
	c.create(namespaces, named("doomed"))
	c.create(inDoomed, named("x"))
	c.remove(doomed)
	c.awaitCode(http.StatusNotFound, doomed)
	c.has(inDoomed, "items", "[]")
	c.expect(http.StatusNotFound, http.MethodPost, inDoomed, named("late"))
}

func TestMovingAResourceIntoMemoryLosesNothingAndBringsNothingBack(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.create(configMaps, owned("dependent", reference(c.create("/api/v1/namespaces/default/secrets", named("owner")))))
	c.create(namespaces, named("doomed"))
	c.create(doomed+"/secrets", named("inner"))
	c.stop()

	config.InMemoryResources = []string{"secrets"}
	c = start(t, config)
	c.awaitCollector()
	c.remove(doomed)
	c.awaitCode(http.StatusNotFound, doomed)
	c.stop()

	config.InMemoryResources = nil
	c = start(t, config)
	c.get(configMaps + "/dependent")
	c.has("/api/v1/secrets", "items[0].metadata.name", "owner", "items[1]", "")
}

func TestOneWriteThatIsTooLargeLeavesNoLastingShortage(t *testing.T) {
	t.Parallel()
	c := startNoisy(t, server.Config{MaxDatabaseBytes: 512 << 10})
	c.expect(http.StatusInsufficientStorage, http.MethodPost, configMaps, withData("large", strings.Repeat("x", 600<<10)))
	c.create(configMaps, named("small"))
	c.awaitCode(http.StatusOK, "/readyz/disk-space")
}

func TestAFloodOfResourcesInMemoryIsBounded(t *testing.T) {
	t.Parallel()
	c := startNoisy(t, server.Config{InMemoryResources: []string{"events"}, InMemoryBytes: 1 << 20})
	c.fill("/api/v1/namespaces/default/events", func(name string) string {
		return `{"metadata":{"name":"` + name + `"},"message":"` + strings.Repeat("x", 50<<10) + `"}`
	}, "in memory")
	c.create(nodes, named("elsewhere"))
}
