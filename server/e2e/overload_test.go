package e2e

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/server"
)

// raw sends text on a connection of its own.
func (c *cluster) raw(text string) net.Conn {
	conn := must((&tls.Dialer{Config: c.tls}).DialContext(c.t.Context(), "tcp", c.address()))
	c.t.Cleanup(func() { conn.Close() })
	check(c.t, conn.SetDeadline(time.Now().Add(patience)))
	must(io.WriteString(conn, text))
	return conn
}

// stallUpload returns once the server has begun to read a body that never comes. Calling finish gets the answer.
func (c *cluster) stallUpload() (finish func() (code int, retryAfter string)) {
	replies := bufio.NewReader(c.raw("POST " + nodes + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer " + c.config.BearerToken +
		"\r\nContent-Length: 100\r\nExpect: 100-continue\r\n\r\n"))
	finish = func() (int, string) {
		response, err := http.ReadResponse(replies, nil)
		check(c.t, err)
		defer response.Body.Close()
		return response.StatusCode, response.Header.Get("Retry-After")
	}
	code, _ := finish()
	equal(c.t, "interim status", code, http.StatusContinue)
	return finish
}

// fillBeyondSocketBuffers stores more than a stalled client's connection can soak up.
func (c *cluster) fillBeyondSocketBuffers() {
	for i := range 24 {
		c.create(configMaps, withData(fmt.Sprintf("n%02d", i), strings.Repeat("x", 1<<20)))
	}
}

func TestWritesBehindAStalledDatabaseGet429WhileReadsGoOn(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir := t.TempDir()
	c := start(t, server.Config{DataDir: dir, MaxRequestsInFlight: 1})
	db := sqlx.MustOpen("sqlite", "file:"+filepath.Join(dir, "coracle.db")+"?vfs=unix-excl") // only this process gets in
	defer db.Close()
	lock := db.MustBegin()
	lock.MustExec(`UPDATE state SET uptime = uptime`)

	replies := make(chan reply)
	for _, name := range []string{"a", "b"} {
		go func() { replies <- must(c.try(http.MethodPost, nodes, named(name))) }()
	}
	refused := <-replies
	equal(t, "the write without a place", fmt.Sprint(refused.code, refused.header.Get("Retry-After"), refused.object().Reason), "4291TooManyRequests")
	equal(t, "nodes meanwhile", len(c.get(nodes).Items), 0)
	check(t, lock.Rollback())
	equal(t, "the write with a place", (<-replies).code, http.StatusCreated)
}

func TestAStalledUploadGivesUpItsPlace(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{MaxRequestsInFlight: 1})
	finish := c.stallUpload()
	c.create(nodes, named("n"))
	code, retryAfter := finish()
	equal(t, "the stalled request", code, http.StatusTooManyRequests)
	equal(t, "Retry-After", retryAfter, "1")
}

func TestAStalledListGivesUpItsPlaceAndNeverLooksWhole(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{MaxRequestsInFlight: 1})
	c.fillBeyondSocketBuffers()
	for _, client := range []*cluster{c, c.overHTTP2()} {
		stalled, err := client.open(http.MethodGet, configMaps, nil)
		check(t, err)
		c.awaitCode(http.StatusOK, nodes)
		if _, err := io.Copy(io.Discard, stalled.Body); err == nil {
			t.Errorf("the stalled list on %s ended as if it were whole", stalled.Proto)
		}
		stalled.Body.Close()
	}
}

func TestUnreadRepliesToLargeWritesLockNobodyOut(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	deaf := c.overHTTP2()
	deaf.http.Transport.(*http.Transport).HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 64 << 10}
	for i := range 6 {
		unread, err := deaf.open(http.MethodPost, configMaps, strings.NewReader(withData(fmt.Sprint(i), strings.Repeat("x", 400<<10))))
		check(t, err)
		t.Cleanup(func() { unread.Body.Close() })
		equal(t, "status", unread.StatusCode, http.StatusCreated)
	}
}

func TestAListOvertakenByCompactionIsCutOff(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{HistoryBytes: 1})
	c.fillBeyondSocketBuffers()
	page := c.expect(http.StatusOK, http.MethodGet, configMaps+"?limit=1", "").object()
	slow, err := c.open(http.MethodGet, configMaps, nil)
	check(t, err)
	defer slow.Body.Close()
	c.remove(configMaps + "/n23")
	c.remove(configMaps + "/n22")
	c.awaitCompacted(page.version())
	if _, err := io.Copy(io.Discard, slow.Body); err == nil {
		t.Error("the list ended as if it were whole")
	}

	expired := c.expect(http.StatusGone, http.MethodGet, configMaps+"?limit=1&continue="+page.Metadata.Continue, "").object()
	equal(t, "going on with the token in the Status", c.get(configMaps + "?limit=1&continue=" + expired.Metadata.Continue).Items[0].Metadata.Name, "n01")
}

func TestSlowSendersAreDropped(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{StallTimeout: 3 * time.Second})
	finish := c.stallUpload()
	for _, text := range []string{"", "GET /readyz HTTP/1.1\r\nHost:"} {
		if _, err := io.ReadAll(c.raw(text)); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("a connection that sent %q was kept", text)
		}
	}
	code, _ := finish()
	equal(t, "the stalled upload", code, http.StatusRequestTimeout)
}

func TestAStalledWatcherIsDroppedAndFreesItsPlace(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{MaxWatches: 2, StallTimeout: 3 * time.Second, PingInterval: time.Second})
		keen := c.watchHTTP(configMaps + "?watch=true")
		via.open(c, configMaps+"?watch=true")
		refused := c.expect(http.StatusTooManyRequests, http.MethodGet, nodes+"?watch=true", "")
		equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
		for i := range 200 {
			c.create(configMaps, withData(fmt.Sprint(i), strings.Repeat("x", 100<<10)))
			keen.expect("ADDED", fmt.Sprint(i))
		}
		c.awaitCode(http.StatusOK, nodes+"?watch=true&timeoutSeconds=1")
		c.create(configMaps, named("last"))
		keen.expect("ADDED", "last")
	})
}

func TestAnIdleWatchOutlivesTheStallTimeout(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{StallTimeout: 3 * time.Second})
		c.create(nodes, named("a"))
		w := via.open(c, nodes+"?watch=true")
		w.expect("ADDED", "a")
		c.stallUpload()() // returns once the timeout has passed
		c.create(nodes, named("b"))
		w.expect("ADDED", "b")
	})
}
