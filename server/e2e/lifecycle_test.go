package e2e

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/server"
)

func wantStartError(t *testing.T, config server.Config, says string) {
	t.Helper()
	running, err := server.Start(t.Context(), config)
	if err == nil {
		check(t, running.Close())
	}
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want an error that says %q", err, says)
	}
}

func TestOnlyTheProbesAndTheVersionAreOpen(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for _, credential := range []string{"Authorization:", "Authorization: Bearer", "Authorization: Bearer x", "Authorization: Basic " + c.config.BearerToken} {
		for _, path := range []string{"/readyz", "/livez", "/healthz", "/version"} {
			c.expect(http.StatusOK, http.MethodGet, path, "", credential)
		}
		for _, path := range []string{"/", "/api", "/apis", "/openapi/v2", "/openapi/v3", nodes, "/api/v1/watch/nodes", "/readyz/../api", "/nope"} {
			c.expect(http.StatusUnauthorized, http.MethodGet, path, "", credential)
			c.expect(http.StatusUnauthorized, http.MethodDelete, path, "", credential)
		}
	}
	plain := must(new(net.Dialer).DialContext(t.Context(), "tcp", c.address()))
	defer plain.Close()
	must(io.WriteString(plain, "GET /readyz HTTP/1.0\r\n\r\n"))
	equal(t, "without TLS", bytes.HasPrefix(must(io.ReadAll(plain)), []byte("HTTP/1.0 400")), true)
}

func TestCredentialsArePrivateAndOutliveARestart(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config := server.Config{DataDir: filepath.Join(t.TempDir(), "new", "data")}
	first := start(t, config)
	for _, entry := range must(os.ReadDir(config.DataDir)) {
		equal(t, "mode of "+entry.Name(), must(entry.Info()).Mode(), 0o600)
	}
	path := filepath.Join(config.DataDir, "admin.kubeconfig")
	edited := append(must(os.ReadFile(path)), "    namespace: mine\n"...)
	check(t, os.WriteFile(path, edited, 0o600))
	first.stop()

	config.Listen = first.address()
	second := start(t, config)
	first.get(nodes)
	equal(t, "the kubeconfig at the same address", string(must(os.ReadFile(path))), string(edited))
	second.stop()

	config.Listen = "localhost:0"
	start(t, config)
	connect(t, must(os.ReadFile(path))).get(nodes)
}

func TestAStartThatCannotWorkSaysWhyAndHoldsOnToNothing(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, other := t.TempDir(), t.TempDir()
	c := start(t, server.Config{DataDir: dir})
	wantStartError(t, server.Config{DataDir: dir}, "already in use")
	c.get(nodes)
	wantStartError(t, server.Config{DataDir: other, Listen: c.address()}, "address already in use")
	start(t, server.Config{DataDir: other}).stop()
	wantStartError(t, server.Config{}, "DataDir")
	wantStartError(t, server.Config{InMemory: true, MaxWatches: -1}, "MaxWatches")

	key := filepath.Join(other, "ca.key")
	check(t, os.WriteFile(key, []byte("damaged"), 0o600))
	wantStartError(t, server.Config{DataDir: other}, key)
	check(t, os.Remove(key))
	wantStartError(t, server.Config{DataDir: other}, key)
}

// A child has copies of all its parent's files and sockets until it runs its program.
// This test is not parallel, so the descriptors that appear while it runs are its own.
func TestAStoppedServerStartsAgainInAProgramThatIsStartingAChild(t *testing.T) {
	aboutSQLite(t)
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a parent take back a port")
	}
	config := server.Config{DataDir: t.TempDir()}
	before := openDescriptors()
	c := start(t, config)
	config.Listen = c.address()
	var ofFiles []*os.File
	for _, fd := range slices.DeleteFunc(openDescriptors(), func(fd int) bool { return slices.Contains(before, fd) }) {
		if number, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			copied := os.NewFile(uintptr(number), "copy")
			defer copied.Close()
			if must(copied.Stat()).Mode().IsRegular() {
				ofFiles = append(ofFiles, copied)
			}
		}
	}
	c.stop()
	// SQLite's lock cannot be taken from the child, only waited for. This one is very slow.
	time.AfterFunc(200*time.Millisecond, func() {
		for _, copied := range ofFiles {
			copied.Close()
		}
	})
	start(t, config).stop()
}

func openDescriptors() (open []int) {
	for fd := range 4096 {
		if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil {
			open = append(open, fd)
		}
	}
	return open
}

// This test is not parallel, so the goroutines that appear while it runs are its own.
func TestAStoppedServerLeavesNoGoroutineBehind(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	t.Run("serve", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		running := must(server.Start(ctx, server.Config{InMemory: true}))
		c := connect(t, running.Kubeconfig())
		defer c.http.CloseIdleConnections()
		c.create(nodes, named("n"))
		for _, via := range transports() {
			via.open(c, nodes+"?watch=true&allowWatchBookmarks=true").expect("ADDED", "n")
		}
		c.stallUpload()
		cancel()
		check(t, running.Wait())
	})
}
