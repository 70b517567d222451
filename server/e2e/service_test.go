package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// notifySocket is systemd's end of the notifications.
type notifySocket struct {
	t    *testing.T
	conn *net.UnixConn
}

func listenAsSystemd(t *testing.T) notifySocket {
	dir := must(os.MkdirTemp("", "notify")) // a socket's path must be short
	t.Cleanup(func() { check(t, os.RemoveAll(dir)) })
	conn := must(net.ListenUnixgram("unixgram", &net.UnixAddr{Name: filepath.Join(dir, "socket")}))
	t.Cleanup(func() { conn.Close() })
	return notifySocket{t, conn}
}

func (n notifySocket) variables() []string {
	return []string{"NOTIFY_SOCKET=" + n.conn.LocalAddr().String(), "WATCHDOG_USEC=2000000"}
}

func (n notifySocket) await(state string) {
	n.t.Helper()
	check(n.t, n.conn.SetReadDeadline(time.Now().Add(patience)))
	for message := make([]byte, 1024); ; {
		size, err := n.conn.Read(message)
		if check(n.t, err); strings.HasPrefix(string(message[:size]), state) {
			return
		}
	}
}

func TestTheBinaryServesUnderSystemdWhateverBecomesOfItsOutput(t *testing.T) {
	t.Parallel()
	b := build(t)
	for name, spoil := range map[string]func(t *testing.T, reader, writer *os.File){
		"closed": func(_ *testing.T, reader, _ *os.File) { reader.Close() },
		"stalled": func(t *testing.T, _, writer *os.File) {
			check(t, must(writer.SyscallConn()).Write(func(fd uintptr) bool {
				for err := error(nil); err == nil; { // until the pipe is full
					_, err = syscall.Write(int(fd), make([]byte, 1))
				}
				return true
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			reader, writer, err := os.Pipe()
			check(t, err)
			defer reader.Close()
			defer writer.Close()
			spoil(t, reader, writer)
			systemd, dir := listenAsSystemd(t), t.TempDir()
			command := b.command(t, systemd.variables(), "serve", "--data-dir", dir)
			command.Stdout, command.Stderr = writer, writer
			runAsService(t, command, systemd, dir)
		})
	}
}

func runAsService(t *testing.T, command *exec.Cmd, systemd notifySocket, dir string) {
	check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // the end of the test has killed it
	systemd.await("EXTEND_TIMEOUT_USEC=")
	systemd.await("READY=1")
	c := connect(t, must(os.ReadFile(filepath.Join(dir, "admin.kubeconfig"))))
	// An audit logs in the middle of a request.
	c.patch("/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/audit":"restricted"}}}`)
	c.create(deployments, workload("web", "app:1"))
	systemd.await("WATCHDOG=1")
	systemd.await("WATCHDOG=1")
	check(t, command.Process.Signal(syscall.SIGTERM))
	systemd.await("STOPPING=1")
	check(t, command.Wait())
}
