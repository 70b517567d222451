package binary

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
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestOnlyTheProbesAndTheVersionAreOpen(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for _, credential := range []string{
		"Authorization:", "Authorization: Bearer", "Authorization: Bearer x", "Authorization: Basic " + c.Config.BearerToken,
	} {
		for _, path := range []string{"/readyz", "/livez", "/healthz", "/version"} {
			c.Expect(http.StatusOK, http.MethodGet, path, "", credential)
		}
		for _, path := range []string{
			"/", "/api", "/apis", "/openapi/v2", "/openapi/v3", e2e.Nodes, "/api/v1/watch/nodes", "/readyz/../api", "/nope",
		} {
			c.Expect(http.StatusUnauthorized, http.MethodGet, path, "", credential)
			c.Expect(http.StatusUnauthorized, http.MethodDelete, path, "", credential)
		}
	}
	plain := e2e.Must(new(net.Dialer).DialContext(t.Context(), "tcp", c.Address()))
	defer plain.Close()
	e2e.Must(io.WriteString(plain, "GET /readyz HTTP/1.0\r\n\r\n"))
	e2e.Equal(t, "without TLS", bytes.HasPrefix(e2e.Must(io.ReadAll(plain)), []byte("HTTP/1.0 400")), true)
}

func TestCredentialsArePrivateAndOutliveARestart(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config := server.Config{DataDir: filepath.Join(t.TempDir(), "new", "data")}
	first := e2e.Start(t, config)
	for _, entry := range e2e.Must(os.ReadDir(config.DataDir)) {
		e2e.Equal(t, "mode of "+entry.Name(), e2e.Must(entry.Info()).Mode(), 0o600)
	}
	path := filepath.Join(config.DataDir, "admin.kubeconfig")
	edited := append(e2e.Must(os.ReadFile(path)), "    namespace: mine\n"...)
	e2e.Check(t, os.WriteFile(path, edited, 0o600))
	first.Stop()

	config.Listen = first.Address()
	second := e2e.Start(t, config)
	first.Get(e2e.Nodes)
	e2e.Equal(t, "the kubeconfig at the same address", string(e2e.Must(os.ReadFile(path))), string(edited))
	second.Stop()

	config.Listen = "localhost:0"
	e2e.Start(t, config)
	e2e.Connect(t, e2e.Must(os.ReadFile(path))).Get(e2e.Nodes)
}

func TestAStartThatCannotWorkSaysWhyAndHoldsOnToNothing(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, other := t.TempDir(), t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir})
	e2e.WantStartError(t, server.Config{DataDir: dir}, "already in use")
	c.Get(e2e.Nodes)
	e2e.WantStartError(t, server.Config{DataDir: other, Listen: c.Address()}, "address already in use")
	e2e.Start(t, server.Config{DataDir: other}).Stop()
	e2e.WantStartError(t, server.Config{}, "DataDir")
	e2e.WantStartError(t, server.Config{InMemory: true, MaxWatches: -1}, "MaxWatches")

	key := filepath.Join(other, "ca.key")
	e2e.Check(t, os.WriteFile(key, []byte("damaged"), 0o600))
	e2e.WantStartError(t, server.Config{DataDir: other}, key)
	e2e.Check(t, os.Remove(key))
	e2e.WantStartError(t, server.Config{DataDir: other}, key)
}

// A child has copies of all its parent's files and sockets until it runs its program.
// This test is not parallel, so the descriptors that appear while it runs are its own.
func TestAStoppedServerStartsAgainInAProgramThatIsStartingAChild(t *testing.T) {
	e2e.SQLiteOnly(t)
	if runtime.GOOS != "linux" {
		t.Skip("only Linux lets a parent take back a port")
	}
	config := server.Config{DataDir: t.TempDir()}
	before := openDescriptors()
	c := e2e.Start(t, config)
	config.Listen = c.Address()
	var ofFiles []*os.File
	for _, fd := range slices.DeleteFunc(openDescriptors(), func(fd int) bool { return slices.Contains(before, fd) }) {
		if number, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
			copied := os.NewFile(uintptr(number), "copy")
			defer copied.Close()
			if e2e.Must(copied.Stat()).Mode().IsRegular() {
				ofFiles = append(ofFiles, copied)
			}
		}
	}
	c.Stop()
	// SQLite's lock cannot be taken from the child, only waited for. This one is very slow.
	time.AfterFunc(200*time.Millisecond, func() {
		for _, copied := range ofFiles {
			copied.Close()
		}
	})
	e2e.Start(t, config).Stop()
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
		running := e2e.Must(server.Start(ctx, server.Config{InMemory: true}))
		c := e2e.Connect(t, running.Kubeconfig())
		defer c.HTTP.CloseIdleConnections()
		c.Create(e2e.Nodes, e2e.Named("n"))
		for _, via := range e2e.Transports() {
			via.Open(c, e2e.Nodes+"?watch=true&allowWatchBookmarks=true").Expect("ADDED", "n")
		}
		c.StallUpload()
		cancel()
		e2e.Check(t, running.Wait())
	})
}
