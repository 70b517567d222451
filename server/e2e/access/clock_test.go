package access

import (
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// wrongClock is a wall clock that runs from wherever it is set, with no monotonic reading.
type wrongClock struct{ ahead atomic.Int64 }

func (w *wrongClock) now() time.Time { return time.Now().Add(time.Duration(w.ahead.Load())).Round(0) }

func (w *wrongClock) set(t time.Time) { w.ahead.Store(int64(time.Until(t))) }

func clockJumps() []time.Time {
	return []time.Time{time.Unix(0, 0), time.Now().AddDate(1, 0, 0), time.Now(), time.Now().AddDate(10, 0, 0), time.Unix(0, 0)}
}

func TestTheKubeconfigWorksWhateverEitherClockSays(t *testing.T) {
	t.Parallel()
	for _, atFirstStart := range clockJumps()[:2] {
		var board, laptop wrongClock
		board.set(atFirstStart)
		c := e2e.Start(t, server.Config{DataDir: t.TempDir(), Now: board.now})
		c.TLS.Time, c.TLS.ClientSessionCache = laptop.now, tls.NewLRUClientSessionCache(1)
		c.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: c.TLS, DisableKeepAlives: true}}
		for _, onBoard := range clockJumps() {
			board.set(onBoard)
			for _, onLaptop := range clockJumps() {
				laptop.set(onLaptop)
				c.Get(e2e.Nodes)
			}
		}
	}
}

func TestAJumpOfTheClockExpiresNothing(t *testing.T) {
	t.Parallel()
	const inDefault = "/api/v1/namespaces/default/events"
	var board wrongClock
	board.set(time.Unix(1000, 0))
	config := server.Config{DataDir: t.TempDir(), Now: board.now}
	c := e2e.Start(t, config)
	event := c.Create(inDefault, e2e.Named("old"))
	e2e.Equal(t, "the year of the stamp", event.Metadata.CreationTimestamp.UTC().Year(), 1970)
	c.Patch(inDefault+"/old", `{"message":"changed"}`)
	for _, now := range clockJumps() {
		board.set(now)
		c.Get(inDefault + "/old")
		c.Stop()
		c = e2e.Start(t, config) // a start looks for what has expired
		c.WatchHTTP(inDefault+"?watch=true&resourceVersion="+event.Version()).Expect("MODIFIED", "old")
	}
	c.Get(inDefault + "/old")
}

func TestAClockThatJumpsBackKeepsNothingForEver(t *testing.T) {
	t.Parallel()
	const inDefault = "/api/v1/namespaces/default/events"
	var board wrongClock
	board.set(time.Now().AddDate(10, 0, 0))
	c := e2e.Start(t, server.Config{Now: board.now, EventTTL: 200 * time.Millisecond, HistoryAge: 200 * time.Millisecond})
	event := c.Create(inDefault, e2e.Named("from-the-future"))
	board.set(time.Unix(0, 0))
	c.AwaitCode(http.StatusNotFound, inDefault+"/from-the-future")
	c.AwaitCompacted(event.Version())
}
