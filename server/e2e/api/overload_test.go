package api

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestWritesBehindAStalledDatabaseGet429WhileReadsGoOn(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir := t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir, MaxRequestsInFlight: 1})
	db := sqlx.MustOpen("sqlite", "file:"+filepath.Join(dir, "coracle.db")+"?vfs=unix-excl") // only this process gets in
	defer db.Close()
	lock := db.MustBegin()
	lock.MustExec(`UPDATE state SET uptime = uptime`)

	replies := make(chan e2e.Reply)
	for _, name := range []string{"a", "b"} {
		go func() { replies <- e2e.Must(c.Try(http.MethodPost, e2e.Nodes, e2e.Named(name))) }()
	}
	refused := <-replies
	e2e.Equal(t, "the write without a place", fmt.Sprint(refused.Code, refused.Header.Get("Retry-After"), refused.Object().Reason),
		"4291TooManyRequests")
	e2e.Equal(t, "nodes meanwhile", len(c.Get(e2e.Nodes).Items), 0)
	e2e.Check(t, lock.Rollback())
	e2e.Equal(t, "the write with a place", (<-replies).Code, http.StatusCreated)
}

func TestAStalledUploadGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{MaxRequestsInFlight: 1})
	finish := c.StallUpload()
	c.Create(e2e.Nodes, e2e.Named("n"))
	code, retryAfter := finish()
	e2e.Equal(t, "the stalled request", code, http.StatusTooManyRequests)
	e2e.Equal(t, "Retry-After", retryAfter, "1")
}

func TestAStalledListGivesUpItsPlaceAndNeverLooksWhole(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{MaxRequestsInFlight: 1})
	c.FillBeyondSocketBuffers()
	for _, client := range []*e2e.Cluster{c, c.OverHTTP2()} {
		stalled, err := client.Open(http.MethodGet, e2e.ConfigMaps, nil)
		e2e.Check(t, err)
		c.AwaitCode(http.StatusOK, e2e.Nodes)
		if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
			t.Errorf("the stalled list on %s ended as if it were whole", stalled.Proto)
		}
		stalled.Body.Close()
	}
}

func TestUnreadRepliesToLargeWritesLockNobodyOut(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	deaf := c.OverHTTP2()
	deaf.HTTP.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	for i := range 6 {
		unread, err := deaf.Open(http.MethodPost, e2e.ConfigMaps,
			strings.NewReader(e2e.WithData(fmt.Sprint(i), strings.Repeat("x", 400<<10))))
		e2e.Check(t, err)
		t.Cleanup(func() { unread.Body.Close() })
		e2e.Equal(t, "status", unread.StatusCode, http.StatusCreated)
	}
}

func TestAListOvertakenByCompactionIsCutOff(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{HistoryBytes: 1})
	c.FillBeyondSocketBuffers()
	page := c.Expect(http.StatusOK, http.MethodGet, e2e.ConfigMaps+"?limit=1", "").Object()
	slow, err := c.Open(http.MethodGet, e2e.ConfigMaps, nil)
	e2e.Check(t, err)
	defer slow.Body.Close()
	c.Delete(e2e.ConfigMaps + "/n23")
	c.Delete(e2e.ConfigMaps + "/n22")
	c.AwaitCompacted(page.Version())
	if _, err := io.Copy(io.Discard, slow.Body); err == nil {
		t.Error("the list ended as if it were whole")
	}

	expired := c.Expect(http.StatusGone, http.MethodGet, e2e.ConfigMaps+"?limit=1&continue="+page.Metadata.Continue, "").Object()
	e2e.Equal(t, "going on with the token in the Status",
		c.Get(e2e.ConfigMaps + "?limit=1&continue=" + expired.Metadata.Continue).Items[0].Metadata.Name, "n01")
}

func TestSlowSendersAreDropped(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{StallTimeout: 3 * time.Second})
	finish := c.StallUpload()
	for _, text := range []string{"", "GET /readyz HTTP/1.1\r\nHost:"} {
		if _, err := io.ReadAll(c.SendRaw(text)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a connection that sent %q was kept", text)
		}
	}
	code, _ := finish()
	e2e.Equal(t, "the stalled upload", code, http.StatusRequestTimeout)
}

func TestAStalledWatcherIsDroppedAndFreesItsPlace(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{MaxWatches: 2, StallTimeout: 3 * time.Second, PingInterval: time.Second})
		keen := c.WatchHTTP(e2e.ConfigMaps + "?watch=true")
		via.Open(c, e2e.ConfigMaps+"?watch=true")
		refused := c.Expect(http.StatusTooManyRequests, http.MethodGet, e2e.Nodes+"?watch=true", "")
		e2e.Equal(t, "Retry-After", refused.Header.Get("Retry-After"), "1")
		for i := range 200 {
			c.Create(e2e.ConfigMaps, e2e.WithData(fmt.Sprint(i), strings.Repeat("x", 100<<10)))
			keen.Expect("ADDED", fmt.Sprint(i))
		}
		c.AwaitCode(http.StatusOK, e2e.Nodes+"?watch=true&timeoutSeconds=1")
		c.Create(e2e.ConfigMaps, e2e.Named("last"))
		keen.Expect("ADDED", "last")
	})
}

func TestAnIdleWatchOutlivesTheStallTimeout(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{StallTimeout: 3 * time.Second})
		c.Create(e2e.Nodes, e2e.Named("a"))
		w := via.Open(c, e2e.Nodes+"?watch=true")
		w.Expect("ADDED", "a")
		c.StallUpload()() // returns once the timeout has passed
		c.Create(e2e.Nodes, e2e.Named("b"))
		w.Expect("ADDED", "b")
	})
}
