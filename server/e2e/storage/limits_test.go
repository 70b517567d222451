package storage

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestAtItsSizeLimitTheDatabaseTakesOnlyDeletesAndRecoversByItself(t *testing.T) {
	t.Parallel()
	const limit = 2 << 20
	config := server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: limit}
	c := e2e.StartIgnoringLogs(t, config)
	large := func(name string) string { return e2e.WithData(name, strings.Repeat("x", 50<<10)) }
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.Create(e2e.DoomedNamespace+"/secrets", `{"metadata":{"name":"held","finalizers":["example.com/hold"]}}`)
	if count := c.FillUntilFull(e2e.DoomedNamespace+"/configmaps", large, "size limit"); count < limit/(50<<10)*3/4 {
		t.Errorf("only %d objects fitted", count)
	}
	c.FillUntilFull(e2e.ConfigMaps, e2e.Named, "size limit")
	c.Stop()
	if size := e2e.Must(os.Stat(filepath.Join(config.DataDir, "coracle.db"))).Size(); size > limit+64<<10 {
		t.Errorf("the file has %d bytes", size)
	}

	c = e2e.StartIgnoringLogs(t, config)
	c.Expect(http.StatusInsufficientStorage, http.MethodPost, e2e.ConfigMaps, large("more"))
	watch := c.WatchSocket(e2e.DoomedNamespace + "/secrets?watch=true")
	watch.Expect("ADDED", "held")
	c.Delete(e2e.DoomedNamespace)
	watch.Expect("MODIFIED", "held")
	c.Patch(e2e.DoomedNamespace+"/secrets/held", `{"metadata":{"finalizers":null}}`)
	watch.Expect("DELETED", "held")
	c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
	e2e.Eventually(t, "there is room", func() bool {
		return e2e.Must(c.Try(http.MethodPost, e2e.ConfigMaps, large("more"))).Code == http.StatusCreated
	})
}

func TestEndlessRewritesLevelOffWhileListsAreStalled(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	const objectBytes, rewrites, history = 100 << 10, 600, 4 << 20
	dir := t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir, HistoryBytes: history})
	c.FillBeyondSocketBuffers()
	c.Create(e2e.ConfigMaps, e2e.Named("hot"))
	for range 3 {
		stalled, err := c.Open(http.MethodGet, e2e.ConfigMaps, nil)
		e2e.Check(t, err)
		defer stalled.Body.Close()
	}
	size := func() (sum int64) {
		for _, name := range []string{"coracle.db", "coracle.db-wal"} {
			sum += e2e.Must(os.Stat(filepath.Join(dir, name))).Size()
		}
		return sum
	}
	before := size()
	for i := range rewrites {
		c.Expect(http.StatusOK, http.MethodPut, e2e.ConfigMaps+"/hot", e2e.WithData("hot", fmt.Sprint(i, strings.Repeat("x", objectBytes))))
		if grown := size() - before; grown > rewrites*objectBytes/2 {
			t.Fatalf("the files grew by %d bytes in %d rewrites", grown, i)
		}
	}
}

func TestResourcesInMemoryStayOffTheDiskAndTheirRevisionsNeverGoBack(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	var c *e2e.Cluster
	last := e2e.Object{}
	// Into memory, again there, back to the disk, and into memory once more.
	for _, inMemory := range [][]string{nil, {"events", "leases"}, {"Lease"}, {"ev"}, {"leases.coordination.k8s.io"}, nil} {
		config.InMemoryResources = inMemory
		c = e2e.Start(t, config)
		isInMemory := len(inMemory) > 0 && inMemory[0] != "ev"
		if last.Version() != "" {
			c.WatchSocket(e2e.Leases + "?watch=true&resourceVersion=" + last.Version()).ExpectFailure(http.StatusGone)
			e2e.Equal(t, "leases are empty after the restart", len(c.Get(e2e.Leases).Items) == 0, isInMemory)
		}
		written := c.Get(e2e.Nodes).Version()
		watch := c.WatchHTTP(e2e.Leases + "?watch=true&resourceVersion=" + c.Get(e2e.Leases).Version())
		created := c.Create(e2e.Leases, `{"metadata":{"generateName":"l-"}}`)
		if last.Version() != "" && created.Revision() <= last.Revision() {
			t.Errorf("with %v in memory, revision %d followed %d", inMemory, created.Revision(), last.Revision())
		}
		last = c.Patch(e2e.Leases+"/"+created.Metadata.Name, `{"spec":{"holderIdentity":"me"}}`)
		watch.Expect("ADDED", created.Metadata.Name)
		watch.Expect("MODIFIED", created.Metadata.Name)
		c.Get(e2e.Leases + "?resourceVersion=" + last.Version())
		e2e.Equal(t, "the disk's log stood still", c.Get(e2e.Nodes).Version() == written, isInMemory)
		c.Stop()
	}
}

func TestControllersReachResourcesInMemory(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{InMemoryResources: []string{"events", "leases"}, EventTTL: 50 * time.Millisecond})
	c.Create("/api/v1/namespaces/default/events", e2e.Named("brief"))
	c.AwaitCode(http.StatusNotFound, "/api/v1/namespaces/default/events/brief")

	lease := c.Create(e2e.Leases, e2e.Owned("board", e2e.OwnerReference(c.Create(e2e.Nodes, e2e.Named("board")))))
	c.Create(e2e.ConfigMaps, e2e.Owned("of-lease", strings.Replace(e2e.OwnerReference(lease), `"v1"`, `"coordination.k8s.io/v1"`, 1)))
	c.Delete(e2e.Nodes + "/board?propagationPolicy=Foreground")
	c.AwaitCode(http.StatusNotFound, e2e.Nodes+"/board")
	c.ExpectFields(e2e.Leases, "items", "[]")
	c.ExpectFields(e2e.ConfigMaps, "items", "[]")

	const inDoomed = "/apis/coordination.k8s.io/v1/namespaces/doomed/leases"
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.Create(inDoomed, e2e.Named("x"))
	c.Delete(e2e.DoomedNamespace)
	c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
	c.ExpectFields(inDoomed, "items", "[]")
	c.Expect(http.StatusNotFound, http.MethodPost, inDoomed, e2e.Named("late"))
}

func TestMovingAResourceIntoMemoryLosesNothingAndBringsNothingBack(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.Create(e2e.ConfigMaps, e2e.Owned("dependent", e2e.OwnerReference(c.Create("/api/v1/namespaces/default/secrets", e2e.Named("owner")))))
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.Create(e2e.DoomedNamespace+"/secrets", e2e.Named("inner"))
	c.Stop()

	config.InMemoryResources = []string{"secrets"}
	c = e2e.Start(t, config)
	c.AwaitCollector()
	c.Delete(e2e.DoomedNamespace)
	c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
	c.Stop()

	config.InMemoryResources = nil
	c = e2e.Start(t, config)
	c.Get(e2e.ConfigMaps + "/dependent")
	c.ExpectFields("/api/v1/secrets", "items[0].metadata.name", "owner", "items[1]", "")
}

func TestOneWriteThatIsTooLargeLeavesNoLastingShortage(t *testing.T) {
	t.Parallel()
	c := e2e.StartIgnoringLogs(t, server.Config{MaxDatabaseBytes: 512 << 10})
	c.Expect(http.StatusInsufficientStorage, http.MethodPost, e2e.ConfigMaps, e2e.WithData("large", strings.Repeat("x", 600<<10)))
	c.Create(e2e.ConfigMaps, e2e.Named("small"))
	c.AwaitCode(http.StatusOK, "/readyz/disk-space")
}

func TestAFloodOfResourcesInMemoryIsBounded(t *testing.T) {
	t.Parallel()
	c := e2e.StartIgnoringLogs(t, server.Config{InMemoryResources: []string{"events"}, InMemoryBytes: 1 << 20})
	c.FillUntilFull("/api/v1/namespaces/default/events", func(name string) string {
		return `{"metadata":{"name":"` + name + `"},"message":"` + strings.Repeat("x", 50<<10) + `"}`
	}, "in memory")
	c.Create(e2e.Nodes, e2e.Named("elsewhere"))
}
