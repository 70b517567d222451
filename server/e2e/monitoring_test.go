package e2e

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
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/coracle/coracle/server"
)

// scrape returns each series' value, once Prometheus' own parser and linter have passed them.
func (c *cluster) scrape() map[string]float64 {
	c.t.Helper()
	body := c.expect(http.StatusOK, http.MethodGet, "/metrics", "").body
	if problems := must(promlint.New(bytes.NewReader(body)).Lint()); len(problems) > 0 {
		c.t.Fatal(problems)
	}
	values := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		if i := strings.LastIndex(line, " "); line[0] != '#' {
			values[line[:i]] = must(strconv.ParseFloat(strings.TrimSpace(line[i:]), 64))
		}
	}
	return values
}

func (c *cluster) probe(code int, path string) string {
	c.t.Helper()
	return string(c.expect(code, http.MethodGet, path, "", "Authorization:").body)
}

func TestMetricsTellWhatHappened(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{DataDir: t.TempDir(), InMemoryResources: []string{"leases"}})
	c.probe(http.StatusUnauthorized, "/metrics")
	c.create(nodes, named("a"))
	c.create(leases, named("a"))
	c.get(nodes + "/a/status")
	c.watchHTTP(leases + "?watch=true")
	c.socket("/api/v1/watch/nodes")
	for i := range 20 {
		c.expect(http.StatusNotFound, http.MethodGet, fmt.Sprint(nodes, "/junk", i), "")
		c.expect(http.StatusNotFound, http.MethodGet, fmt.Sprint(nodes, "/a/junk", i), "")
		c.expect(http.StatusNotFound, http.MethodGet, fmt.Sprint("/apis/junk", i, "/v1/junk"), "")
		c.expect(http.StatusMethodNotAllowed, fmt.Sprint("junk", i), nodes, "")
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
		eventually(t, fmt.Sprint(series, " is ", want), func() bool {
			got, isThere := c.scrape()[series]
			return isThere && got == want
		})
	}
	values := c.scrape()
	for _, name := range []string{
		"coracle_commit_duration_seconds_sum", "coracle_commit_writes_total", "coracle_database_size_bytes", "coracle_database_wal_size_bytes",
		"coracle_database_memory_size_bytes", "go_goroutines", "process_resident_memory_bytes",
	} {
		equal(t, name+" is positive", values[name] > 0, true)
	}
	_, isThere := values["coracle_disk_written_bytes_total"]
	_, err := os.ReadFile("/proc/self/io")
	equal(t, "bytes written are there", isThere, err == nil)
	equal(t, "a client's text is in a label", strings.Contains(fmt.Sprint(values), "junk"), false)
}

func TestProbesNameTheirChecks(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for path, want := range map[string]string{
		"/readyz": "ok", "/readyz/database": "ok", "/livez/ping": "ok", "/healthz/disk-space/": "ok",
		"/livez?verbose":  "[+]ping ok\nlivez check passed\n",
		"/readyz?verbose": "[+]ping ok\n[+]database ok\n[+]disk-space ok\n[+]disk-writes ok\n[+]shutdown ok\nreadyz check passed\n",
		"/livez?verbose=1&exclude=ping&exclude=a%0Ab": "[+]ping excluded: ok\nwarn: there is no check \"a\\nb\" to exclude\nlivez check passed\n",
	} {
		equal(t, path, c.probe(http.StatusOK, path), want)
	}
	c.expect(http.StatusNotFound, http.MethodGet, "/readyz/nope", "")
	c.expect(http.StatusMethodNotAllowed, http.MethodPost, "/readyz/ping", "")
}

func (c *cluster) expectDegraded(check string) {
	c.t.Helper()
	equal(c.t, "readyz", c.probe(http.StatusOK, "/readyz"), "ok")
	line := c.probe(http.StatusInternalServerError, "/readyz/"+check)
	equal(c.t, line, strings.HasPrefix(line, "[+]"+check+" degraded") && !strings.Contains(line, "/"), true)
	equal(c.t, "shown", strings.Contains(c.probe(http.StatusOK, "/readyz?verbose"), line), true)
}

func TestAFullDatabaseIsShownAndLeavesTheServerReady(t *testing.T) {
	t.Parallel()
	c := startNoisy(t, server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 1 << 20})
	c.fill(configMaps, func(name string) string { return withData(name, strings.Repeat("x", 200<<10)) }, "size limit")
	c.expectDegraded("disk-space")
	equal(t, "full", c.scrape()["coracle_database_full"], 1)
}

// openBeside reaches a running server's database, which only this process can.
func openBeside(t *testing.T, dir string) *sqlx.DB {
	db := sqlx.MustOpen("sqlite", "file:"+filepath.Join(dir, "coracle.db")+"?vfs=unix-excl&_pragma=busy_timeout(60000)")
	t.Cleanup(func() { db.Close() })
	return db
}

func TestAStalledCommitIsShownAndLeavesTheServerReady(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir := t.TempDir()
	c := start(t, server.Config{DataDir: dir})
	lock := openBeside(t, dir).MustBegin()
	lock.MustExec(`UPDATE state SET uptime = uptime`)
	written := make(chan reply, 1)
	go func() { written <- must(c.try(http.MethodPost, nodes, named("a"))) }()
	c.awaitCode(http.StatusInternalServerError, "/readyz/disk-writes")
	c.expectDegraded("disk-writes")
	equal(t, "a commit is running", c.scrape()["coracle_commit_running_seconds"] > 0, true)
	check(t, lock.Rollback())
	equal(t, "the write", (<-written).code, http.StatusCreated)
	c.awaitCode(http.StatusOK, "/readyz/disk-writes")
}

func TestAFaultInEveryRequestFailsReadinessAndFloodsNoLog(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, log := t.TempDir(), new(bytes.Buffer)
	running := must(server.Start(t.Context(), server.Config{DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(log, nil))}))
	defer running.Close()
	c := connect(t, running.Kubeconfig())
	c.create(namespaces, `{"metadata":{"name":"audited","labels":{"pod-security.kubernetes.io/audit":"restricted"}}}`)
	for i := range 120 {
		c.create("/api/v1/namespaces/audited/pods", `{"metadata":{"name":"p`+strconv.Itoa(i)+`"},"spec":{"containers":[{"name":"c","image":"app:1"}]}}`)
	}
	db := openBeside(t, dir)
	db.MustExec(`ALTER TABLE state RENAME TO gone`)
	for range 200 {
		c.expect(http.StatusInternalServerError, http.MethodGet, nodes, "")
	}
	equal(t, "readyz", c.probe(http.StatusInternalServerError, "/readyz"),
		"[+]ping ok\n[-]database failed\n[+]disk-space ok\n[+]disk-writes ok\n[+]shutdown ok\nreadyz check failed\n")
	c.probe(http.StatusOK, "/readyz?exclude=database")
	c.probe(http.StatusOK, "/livez")
	db.MustExec(`ALTER TABLE gone RENAME TO state`)
	check(t, running.Close())
	equal(t, "audit lines", strings.Count(log.String(), "msg=audit"), 120)
	equal(t, "lines for the fault", strings.Count(log.String(), "request failed"), 4)
	equal(t, "the rest are counted", strings.Contains(log.String(), "repeats=197"), true)
}
