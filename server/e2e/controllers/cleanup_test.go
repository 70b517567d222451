package controllers

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestDeletingANamespaceEmptiesItAndWaitsForFinalizersAcrossARestart(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	e2e.Equal(t, "standard namespaces", len(c.Get(e2e.Namespaces).Items), 4)
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.Create(e2e.Namespaces, e2e.Named("doomed-not"))
	c.Create(e2e.Namespaces+"/doomed-not/secrets", e2e.Named("spared"))
	collections := []string{
		e2e.DoomedNamespace + "/secrets", e2e.DoomedNamespace + "/endpoints", "/apis/coordination.k8s.io/v1/namespaces/doomed/leases",
	}
	for _, path := range collections {
		c.Create(path, e2e.Named("x"))
	}
	c.Create(e2e.DoomedNamespace+"/configmaps", `{"metadata":{"name":"held","finalizers":["a.io/hold"]}}`)
	c.Delete(e2e.DoomedNamespace)
	e2e.Eventually(t, "the namespace says what holds it", func() bool {
		return strings.Contains(string(e2e.Must(c.Try(http.MethodGet, e2e.DoomedNamespace, "")).Body), "finalizers of 1 configmaps")
	})
	for _, path := range collections {
		e2e.Equal(t, path, len(c.Get(path).Items), 0)
	}

	c.Stop()
	c = e2e.Start(t, config)
	c.Patch(e2e.DoomedNamespace+"/configmaps/held", `{"metadata":{"finalizers":null}}`)
	c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
	c.Get(e2e.Namespaces + "/doomed-not/secrets/spared")
}

func TestNothingSlipsIntoANamespaceAsItIsDeleted(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{DataDir: t.TempDir()})
	for range 10 {
		c.Create(e2e.Namespaces, e2e.Named("doomed"))
		var started, finished sync.WaitGroup
		for range 8 {
			started.Add(1)
			finished.Go(func() {
				const generated = `{"metadata":{"generateName":"x-"}}`
				c.Create(e2e.DoomedNamespace+"/configmaps", generated)
				started.Done()
				for range 1000 {
					if e2e.Must(c.Try(http.MethodPost, e2e.DoomedNamespace+"/configmaps", generated)).Code != http.StatusCreated {
						return
					}
				}
			})
		}
		started.Wait()
		c.Delete(e2e.DoomedNamespace)
		finished.Wait()
		c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
		e2e.Equal(t, "orphans", len(c.Get(e2e.DoomedNamespace+"/configmaps").Items), 0)
	}
}

func TestDeletingACollectionOutlastsTheHistoryThatItUsesUp(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{HistoryBytes: 1})
	for i := range 200 {
		c.Create(e2e.ConfigMaps, e2e.WithData(fmt.Sprint(i), strings.Repeat("x", 4<<10)))
	}
	e2e.Equal(t, "deleted", len(c.Expect(http.StatusOK, http.MethodDelete, e2e.ConfigMaps, "").Object().Items), 200)
	e2e.Equal(t, "left", len(c.Get(e2e.ConfigMaps).Items), 0)
}

func TestEventsExpireAlsoAcrossARestartAndStayExpired(t *testing.T) {
	t.Parallel()
	const events = e2e.Namespaces + "/default/events"
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.Create(e2e.ConfigMaps, e2e.Named("not-an-event"))
	version := c.Create(events, e2e.Named("before")).Version()
	c.Stop()
	c = e2e.Start(t, config)
	c.Get(events + "/before")
	c.Stop()

	c = e2e.Start(t, server.Config{DataDir: config.DataDir, EventTTL: 100 * time.Millisecond})
	w := c.WatchSocket(events + "?watch=true&resourceVersion=" + version)
	w.Expect("DELETED", "before")
	c.Create(events, e2e.Named("after"))
	w.Expect("ADDED", "after")
	w.Expect("DELETED", "after")
	c.Stop()

	c = e2e.Start(t, config)
	e2e.Equal(t, "events", len(c.Get(events).Items), 0)
	c.Get(e2e.ConfigMaps + "/not-an-event")
}
