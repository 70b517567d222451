// Package health runs the checks behind /livez, /readyz and /healthz, and words their reports. A Checker is safe for concurrent use.
//
// The probes need no credentials, so a report names no object unless the caller may read them all. They also take no slot
// among the requests in flight, so that they answer on a server that is overloaded.
package health

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/coracle/coracle/sqlstore"
)

const (
	// stalledAfter is how long the disk may take over a commit, or a probe's read, before it is shown as stalled.
	stalledAfter    = 2 * time.Second
	maxDamagedNames = 20
)

// Checker checks one server.
type Checker struct {
	Store *sqlstore.Store
	// Running ends when the server begins to stop.
	Running context.Context

	databaseReads singleflight.Group
}

// Request is a request for a probe, or for one of its checks.
type Request struct {
	// Path is one for which Serves is true.
	Path  string
	Query url.Values
	// MayReadEverything says whether the caller may be told the names of damaged objects. It is called only if there are any.
	MayReadEverything func() bool
}

// result is the outcome of a check. The zero value says that all is well.
type result struct {
	failed bool
	// cause may say why it has failed.
	cause string
	// degraded is shown, but leaves the server ready: taking it out of service would stop the reads and watches too.
	degraded string
}

func (r result) appendLine(text []byte, name string) []byte {
	switch {
	case r.cause != "":
		return fmt.Appendf(text, "[-]%s failed: %s\n", name, r.cause)
	case r.failed:
		return fmt.Appendf(text, "[-]%s failed\n", name)
	case r.degraded != "":
		return fmt.Appendf(text, "[+]%s degraded: %s\n", name, r.degraded)
	}
	return fmt.Appendf(text, "[+]%s ok\n", name)
}

func checksOf(probe string) []string {
	switch probe {
	case "livez":
		return []string{"ping"} // a restart cures none of the others
	case "readyz", "healthz":
		return []string{"ping", "database", "disk-space", "disk-writes", "shutdown"}
	}
	return nil
}

// Serves reports whether a path, without its outer slashes, is that of a probe such as readyz or of a check such as readyz/database.
func Serves(path string) bool {
	probe, name, isCheck := strings.Cut(path, "/")
	checks := checksOf(probe)
	return len(checks) > 0 && (!isCheck || slices.Contains(checks, name))
}

// Report returns the status code and the plain text of the reply.
func (c *Checker) Report(request Request) (code int, text []byte) {
	_, name, isCheck := strings.Cut(request.Path, "/")
	if !isCheck {
		return c.reportProbe(request)
	}
	// A check that is asked for by name fails even if it is only degraded, which gives a monitor a way to ask about the disk.
	if found := c.check(name, request); found != (result{}) {
		return http.StatusInternalServerError, found.appendLine(nil, name)
	}
	return http.StatusOK, []byte("ok")
}

func (c *Checker) reportProbe(request Request) (code int, text []byte) {
	checks := checksOf(request.Path)
	var excluded []string
	for _, list := range request.Query["exclude"] {
		excluded = append(excluded, strings.Split(list, ",")...)
	}
	hasFailed := false
	for _, name := range checks {
		if slices.Contains(excluded, name) {
			text = fmt.Appendf(text, "[+]%s excluded: ok\n", name)
			continue
		}
		found := c.check(name, request)
		text = found.appendLine(text, name)
		hasFailed = hasFailed || found.failed
	}
	if i := slices.IndexFunc(excluded, func(name string) bool { return !slices.Contains(checks, name) }); i >= 0 {
		text = fmt.Appendf(text, "warn: there is no check %.64q to exclude\n", excluded[i])
	}
	switch {
	case hasFailed:
		return http.StatusInternalServerError, fmt.Appendf(text, "%s check failed\n", request.Path)
	case request.Query.Has("verbose"):
		return http.StatusOK, fmt.Appendf(text, "%s check passed\n", request.Path)
	}
	return http.StatusOK, []byte("ok")
}

func (c *Checker) check(name string, request Request) result {
	switch {
	case name == "database":
		return c.checkDatabase(request)
	case name == "disk-space" && c.Store.Health().Shortage != nil:
		return result{degraded: "there is no room, so only reads, watches and deletes work"}
	case name == "disk-writes" && c.Store.Health().WaitsForStandby:
		return result{degraded: "writes are refused until the datastore's synchronous standby answers"}
	case name == "disk-writes" && c.Store.Health().CommittingFor > stalledAfter:
		return result{degraded: "writes are waiting for the disk"}
	}
	return result{failed: name == "shutdown" && c.Running.Err() != nil}
}

// checkDatabase shares one read among all who ask, and answers even if that read is stuck in the kernel.
func (c *Checker) checkDatabase(request Request) result {
	done := c.databaseReads.DoChan("", func() (any, error) {
		_, _, err := c.Store.Bounds(context.Background())
		return nil, err
	})
	select {
	case read := <-done:
		if read.Err != nil {
			return result{failed: true}
		}
		return c.checkIntegrity(request)
	case <-time.After(stalledAfter):
		// A slow disk recovers. A shared database that is silent may be unreachable from this server alone.
		return result{failed: c.Store.IsShared(), degraded: "reads are slow"}
	}
}

func (c *Checker) checkIntegrity(request Request) result {
	switch fault := c.Store.Health().Fault; {
	case errors.Is(fault, sqlstore.ErrFileLost):
		return result{failed: true, cause: fault.Error()}
	case fault != nil:
		return result{failed: true, cause: "the database is damaged; see the log"}
	}
	damaged := c.Store.Integrity().KnownDamaged()
	if len(damaged) == 0 {
		return result{}
	}
	names := []string{"see the log"}
	if request.MayReadEverything() {
		names = nil
		for _, key := range damaged[:min(len(damaged), maxDamagedNames)] {
			names = append(names, key.Describe())
		}
	}
	return result{degraded: fmt.Sprintf("damaged objects (%d): %s", len(damaged), strings.Join(names, ", "))}
}
