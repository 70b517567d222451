package binary

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func getProbe(c *e2e.Cluster, code int, path string) string {
	c.T.Helper()
	return string(c.Expect(code, http.MethodGet, path, "", "Authorization:").Body)
}

func TestMetricsTellWhatHappened(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{DataDir: t.TempDir(), InMemoryResources: []string{"leases"}})
	getProbe(c, http.StatusUnauthorized, "/metrics")
	c.Create(e2e.Nodes, e2e.Named("a"))
	c.Create(e2e.Leases, e2e.Named("a"))
	c.Get(e2e.Nodes + "/a/status")
	c.WatchHTTP(e2e.Leases + "?watch=true")
	c.Socket("/api/v1/watch/nodes")
	for i := range 20 {
		c.Expect(http.StatusNotFound, http.MethodGet, fmt.Sprint(e2e.Nodes, "/junk", i), "")
		c.Expect(http.StatusNotFound, http.MethodGet, fmt.Sprint(e2e.Nodes, "/a/junk", i), "")
		c.Expect(http.StatusNotFound, http.MethodGet, fmt.Sprint("/apis/junk", i, "/v1/junk"), "")
		c.Expect(http.StatusMethodNotAllowed, fmt.Sprint("junk", i), e2e.Nodes, "")
	}
	// A request is counted just after its client has the answer.
	for series, want := range map[string]float64{
		`coracle_requests_total{code="201",group="coordination.k8s.io",resource="leases",subresource="",verb="create"}`: 1,
		`coracle_requests_total{code="200",group="",resource="nodes",subresource="status",verb="get"}`:                  1,
		`coracle_requests_total{code="200",group="",resource="nodes",subresource="",verb="watch"}`:                      1,
		`coracle_requests_total{code="404",group="",resource="nodes",subresource="",verb="get"}`:                        20,
		`coracle_requests_total{code="404",group="",resource="",subresource="",verb="other"}`:                           40,
		`coracle_requests_total{code="405",group="",resource="nodes",subresource="",verb="other"}`:                      20,
		`coracle_request_duration_seconds_count{group="",resource="nodes",subresource="",verb="create"}`:                1,
		`coracle_open_watches`: 2, `coracle_watcher_lag_revisions`: 0, `coracle_database_full`: 0,
	} {
		e2e.Eventually(t, fmt.Sprint(series, " is ", want), func() bool {
			got, isThere := c.Scrape()[series]
			return isThere && got == want
		})
	}
	values := c.Scrape()
	for _, name := range []string{
		"coracle_commit_duration_seconds_sum", "coracle_commit_writes_total", "coracle_database_size_bytes",
		"coracle_database_wal_size_bytes",
		"coracle_database_memory_size_bytes", "go_goroutines", "process_resident_memory_bytes",
	} {
		e2e.Equal(t, name+" is positive", values[name] > 0, true)
	}
	_, isThere := values["coracle_disk_written_bytes_total"]
	_, err := os.ReadFile("/proc/self/io")
	e2e.Equal(t, "bytes written are there", isThere, err == nil)
	e2e.Equal(t, "a client's text is in a label", strings.Contains(fmt.Sprint(values), "junk"), false)
}

func TestProbesNameTheirChecks(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for path, want := range map[string]string{
		"/readyz": "ok", "/readyz/database": "ok", "/livez/ping": "ok", "/healthz/disk-space/": "ok",
		"/livez?verbose":  "[+]ping ok\nlivez check passed\n",
		"/readyz?verbose": "[+]ping ok\n[+]database ok\n[+]disk-space ok\n[+]disk-writes ok\n[+]shutdown ok\nreadyz check passed\n",
		"/livez?verbose=1&exclude=ping&exclude=a%0Ab": "[+]ping excluded: ok\nwarn: there " +
			"is no check \"a\\nb\" to exclude\nlivez check passed\n",
	} {
		e2e.Equal(t, path, getProbe(c, http.StatusOK, path), want)
	}
	c.Expect(http.StatusNotFound, http.MethodGet, "/readyz/nope", "")
	c.Expect(http.StatusMethodNotAllowed, http.MethodPost, "/readyz/ping", "")
}

func expectDegraded(c *e2e.Cluster, check string) {
	c.T.Helper()
	e2e.Equal(c.T, "readyz", getProbe(c, http.StatusOK, "/readyz"), "ok")
	line := getProbe(c, http.StatusInternalServerError, "/readyz/"+check)
	e2e.Equal(c.T, line, strings.HasPrefix(line, "[+]"+check+" degraded") && !strings.Contains(line, "/"), true)
	e2e.Equal(c.T, "shown", strings.Contains(getProbe(c, http.StatusOK, "/readyz?verbose"), line), true)
}

func TestAFullDatabaseIsShownAndLeavesTheServerReady(t *testing.T) {
	t.Parallel()
	c := e2e.StartIgnoringLogs(t, server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 1 << 20})
	c.FillUntilFull(e2e.ConfigMaps, func(name string) string { return e2e.WithData(name, strings.Repeat("x", 200<<10)) }, "size limit")
	expectDegraded(c, "disk-space")
	e2e.Equal(t, "full", c.Scrape()["coracle_database_full"], 1)
}

// openLiveDatabase reaches a running server's database, which only this process can.
func openLiveDatabase(t *testing.T, dir string) *sqlx.DB {
	db := sqlx.MustOpen("sqlite", "file:"+filepath.Join(dir, "coracle.db")+"?vfs=unix-excl&_pragma=busy_timeout(60000)")
	t.Cleanup(func() { db.Close() })
	return db
}

func TestAStalledCommitIsShownAndLeavesTheServerReady(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir := t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir})
	lock := openLiveDatabase(t, dir).MustBegin()
	lock.MustExec(`UPDATE state SET uptime = uptime`)
	written := make(chan e2e.Reply, 1)
	go func() { written <- e2e.Must(c.Try(http.MethodPost, e2e.Nodes, e2e.Named("a"))) }()
	c.AwaitCode(http.StatusInternalServerError, "/readyz/disk-writes")
	expectDegraded(c, "disk-writes")
	e2e.Equal(t, "a commit is running", c.Scrape()["coracle_commit_running_seconds"] > 0, true)
	e2e.Check(t, lock.Rollback())
	e2e.Equal(t, "the write", (<-written).Code, http.StatusCreated)
	c.AwaitCode(http.StatusOK, "/readyz/disk-writes")
}

func TestAFaultInEveryRequestFailsReadinessAndFloodsNoLog(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, log := t.TempDir(), new(bytes.Buffer)
	running := e2e.Must(server.Start(t.Context(), server.Config{
		DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(log, nil)),
	}))
	defer running.Close()
	c := e2e.Connect(t, running.Kubeconfig())
	c.Create(e2e.Namespaces, `{"metadata":{"name":"audited","labels":{"pod-security.kubernetes.io/audit":"restricted"}}}`)
	for i := range 120 {
		c.Create("/api/v1/namespaces/audited/pods",
			`{"metadata":{"name":"p`+strconv.Itoa(i)+`"},"spec":{"containers":[{"name":"c","image":"app:1"}]}}`)
	}
	db := openLiveDatabase(t, dir)
	db.MustExec(`ALTER TABLE state RENAME TO gone`)
	for range 200 {
		c.Expect(http.StatusInternalServerError, http.MethodGet, e2e.Nodes, "")
	}
	e2e.Equal(t, "readyz", getProbe(c, http.StatusInternalServerError, "/readyz"),
		"[+]ping ok\n[-]database failed\n[+]disk-space ok\n[+]disk-writes ok\n[+]shutdown ok\nreadyz check failed\n")
	getProbe(c, http.StatusOK, "/readyz?exclude=database")
	getProbe(c, http.StatusOK, "/livez")
	db.MustExec(`ALTER TABLE gone RENAME TO state`)
	e2e.Check(t, running.Close())
	e2e.Equal(t, "audit lines", strings.Count(log.String(), "msg=audit"), 120)
	e2e.Equal(t, "lines for the fault", strings.Count(log.String(), "request failed"), 4)
	e2e.Equal(t, "the rest are counted", strings.Contains(log.String(), "repeats=197"), true)
}
