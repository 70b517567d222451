package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

const (
	namespaces = "/api/v1/namespaces"
	doomed     = namespaces + "/doomed"
)

func TestDeletingANamespaceEmptiesItAndWaitsForFinalizersAcrossARestart(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	equal(t, "standard namespaces", len(c.get(namespaces).Items), 4)
	c.create(namespaces, named("doomed"))
	c.create(namespaces, named("doomed-not"))
	c.create(namespaces+"/doomed-not/secrets", named("spared"))
	collections := []string{doomed + "/secrets", doomed + "/endpoints", "/apis/coordination.k8s.io/v1/namespaces/doomed/leases"}
	for _, path := range collections {
		c.create(path, named("x"))
	}
	c.create(doomed+"/configmaps", `{"metadata":{"name":"held","finalizers":["a.io/hold"]}}`)
	c.remove(doomed)
	eventually(t, "the namespace says what holds it", func() bool {
		return strings.Contains(string(must(c.try(http.MethodGet, doomed, "")).body), "finalizers of 1 configmaps")
	})
	for _, path := range collections {
		equal(t, path, len(c.get(path).Items), 0)
	}

	c.stop()
	c = start(t, config)
	c.patch(doomed+"/configmaps/held", `{"metadata":{"finalizers":null}}`)
	c.awaitCode(http.StatusNotFound, doomed)
	c.get(namespaces + "/doomed-not/secrets/spared")
}

func TestNothingSlipsIntoANamespaceAsItIsDeleted(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{DataDir: t.TempDir()})
	for range 10 {
		c.create(namespaces, named("doomed"))
		var started, finished sync.WaitGroup
		for range 8 {
			started.Add(1)
			finished.Go(func() {
				const generated = `{"metadata":{"generateName":"x-"}}`
				c.create(doomed+"/configmaps", generated)
				started.Done()
				for range 1000 {
					if must(c.try(http.MethodPost, doomed+"/configmaps", generated)).code != http.StatusCreated {
						return
					}
				}
			})
		}
		started.Wait()
		c.remove(doomed)
		finished.Wait()
		c.awaitCode(http.StatusNotFound, doomed)
		equal(t, "orphans", len(c.get(doomed+"/configmaps").Items), 0)
	}
}

func TestDeletingACollectionOutlastsTheHistoryThatItUsesUp(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{HistoryBytes: 1})
	for i := range 200 {
		c.create(configMaps, withData(fmt.Sprint(i), strings.Repeat("x", 4<<10)))
	}
	equal(t, "deleted", len(c.expect(http.StatusOK, http.MethodDelete, configMaps, "").object().Items), 200)
	equal(t, "left", len(c.get(configMaps).Items), 0)
}

func TestEventsExpireAlsoAcrossARestartAndStayExpired(t *testing.T) {
	t.Parallel()
	const events = namespaces + "/default/events"
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.create(configMaps, named("not-an-event"))
	version := c.create(events, named("before")).version()
	c.stop()
	c = start(t, config)
	c.get(events + "/before")
	c.stop()

	c = start(t, server.Config{DataDir: config.DataDir, EventTTL: 100 * time.Millisecond})
	w := c.watchSocket(events + "?watch=true&resourceVersion=" + version)
	w.expect("DELETED", "before")
	c.create(events, named("after"))
	w.expect("ADDED", "after")
	w.expect("DELETED", "after")
	c.stop()

	c = start(t, config)
	equal(t, "events", len(c.get(events).Items), 0)
	c.get(configMaps + "/not-an-event")
}
