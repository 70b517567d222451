package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/server/internal/access/authz"
	"github.com/coracle/coracle/server/internal/release"
	"github.com/coracle/coracle/sqlstore"
)

// The routes in this file need no credentials, so they give nothing away and pass no gate.

func checkReadOnly(x *exchange) error {
	if x.request.Method != http.MethodGet && x.request.Method != http.MethodHead {
		return methodNotAllowed(x)
	}
	return nil
}

const (
	// stalledAfter is how long the disk may take over a commit, or a probe's read, before it is shown as stalled.
	stalledAfter = 2 * time.Second
	plainText    = "text/plain; charset=utf-8"
)

// finding is the result of a check. The zero value says that all is well.
type finding struct {
	failed bool
	// cause may say why it has failed.
	cause string
	// degraded is shown, but leaves the server ready: taking it out of service would stop the reads and watches too.
	degraded string
}

func (f finding) appendLine(text []byte, name string) []byte {
	switch {
	case f.cause != "":
		return fmt.Appendf(text, "[-]%s failed: %s\n", name, f.cause)
	case f.failed:
		return fmt.Appendf(text, "[-]%s failed\n", name)
	case f.degraded != "":
		return fmt.Appendf(text, "[+]%s degraded: %s\n", name, f.degraded)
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

// checkAt reads a path such as readyz/database.
func checkAt(path string) (name string, isCheck bool) {
	probe, name, _ := strings.Cut(path, "/")
	return name, slices.Contains(checksOf(probe), name)
}

func (h *Handler) check(x *exchange, name string) finding {
	switch {
	case name == "database":
		return h.checkDatabase(x)
	case name == "disk-space" && h.Store.Health().Shortage != nil:
		return finding{degraded: "there is no room, so only reads, watches and deletes work"}
	case name == "disk-writes" && h.Store.Health().WaitsForStandby:
		return finding{degraded: "writes are refused until the datastore's synchronous standby answers"}
	case name == "disk-writes" && h.Store.Health().CommittingFor > stalledAfter:
		return finding{degraded: "writes are waiting for the disk"}
	}
	return finding{failed: name == "shutdown" && h.watches.running.Err() != nil}
}

// checkIntegrity names damaged objects only to a caller who could read them all.
func (h *Handler) checkIntegrity(x *exchange) finding {
	const mostNames = 20
	switch fault := h.Store.Health().Fault; {
	case errors.Is(fault, sqlstore.ErrFileLost):
		return finding{failed: true, cause: fault.Error()}
	case fault != nil:
		return finding{failed: true, cause: "the database is damaged; see the log"}
	}
	damaged := h.Store.KnownDamaged()
	if len(damaged) == 0 {
		return finding{}
	}
	names := []string{"see the log"}
	if all := authz.Everything(); h.identify(x) == nil && h.Access.Authorize(x.context(), x.caller.User, &all) == nil {
		names = nil
		for _, key := range damaged[:min(len(damaged), mostNames)] {
			names = append(names, key.Describe())
		}
	}
	return finding{degraded: fmt.Sprintf("damaged objects (%d): %s", len(damaged), strings.Join(names, ", "))}
}

// checkDatabase shares one read among all who ask, and answers even if that read is stuck in the kernel.
func (h *Handler) checkDatabase(x *exchange) finding {
	read := h.probing.DoChan("", func() (any, error) {
		_, _, err := h.Store.Bounds(context.Background())
		return nil, err
	})
	select {
	case result := <-read:
		if result.Err != nil {
			return finding{failed: true}
		}
		return h.checkIntegrity(x)
	case <-time.After(stalledAfter):
		// A slow disk comes back. A shared database that is silent may be out of this server's reach alone.
		return finding{failed: h.Store.IsShared(), degraded: "reads are slow"}
	}
}

func (h *Handler) serveHealth(x *exchange, probe string) error {
	if err := checkReadOnly(x); err != nil {
		return err
	}
	query, checks := x.request.URL.Query(), checksOf(probe)
	var excluded []string
	for _, list := range query["exclude"] {
		excluded = append(excluded, strings.Split(list, ",")...)
	}
	var report []byte
	verdict := "passed"
	for _, name := range checks {
		if slices.Contains(excluded, name) {
			report = fmt.Appendf(report, "[+]%s excluded: ok\n", name)
			continue
		}
		found := h.check(x, name)
		if report = found.appendLine(report, name); found.failed {
			x.reply.Code, verdict = http.StatusInternalServerError, "failed"
		}
	}
	if i := slices.IndexFunc(excluded, func(name string) bool { return !slices.Contains(checks, name) }); i >= 0 {
		report = fmt.Appendf(report, "warn: there is no check %.64q to exclude\n", excluded[i])
	}
	x.reply.ContentType = plainText
	if x.reply.Code == http.StatusOK && !query.Has("verbose") {
		x.reply.Body = append(x.reply.Body, "ok"...)
	} else {
		x.reply.Body = fmt.Appendf(x.reply.Body, "%s%s check %s\n", report, probe, verdict)
	}
	return nil
}

// serveCheck fails for a check that is only degraded too, which gives a monitor a way to ask about the disk.
func (h *Handler) serveCheck(x *exchange, name string) error {
	if err := checkReadOnly(x); err != nil {
		return err
	}
	x.reply.ContentType = plainText
	if found := h.check(x, name); found == (finding{}) {
		x.reply.Body = append(x.reply.Body, "ok"...)
	} else {
		x.reply.Code, x.reply.Body = http.StatusInternalServerError, found.appendLine(x.reply.Body, name)
	}
	return nil
}

func serveVersion(x *exchange) error {
	if err := checkReadOnly(x); err != nil {
		return err
	}
	text, err := json.MarshalIndent(release.Info(), "", "  ")
	x.reply.ContentType, x.reply.Body = runtime.ContentTypeJSON, append(x.reply.Body, text...)
	return err
}
