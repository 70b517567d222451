package binary

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func TestTheBinaryServesUnderSystemdWhateverBecomesOfItsOutput(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	for name, spoil := range map[string]func(t *testing.T, reader, writer *os.File){
		"closed": func(_ *testing.T, reader, _ *os.File) { reader.Close() },
		"stalled": func(t *testing.T, _, writer *os.File) {
			e2e.Check(t, e2e.Must(writer.SyscallConn()).Write(func(fd uintptr) bool {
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
			e2e.Check(t, err)
			defer reader.Close()
			defer writer.Close()
			spoil(t, reader, writer)
			systemd, dir := e2e.ListenAsSystemd(t), t.TempDir()
			command := b.Command(t, systemd.Variables(), "serve", "--data-dir", dir)
			command.Stdout, command.Stderr = writer, writer
			runAsService(t, command, systemd, dir)
		})
	}
}

func runAsService(t *testing.T, command *exec.Cmd, systemd e2e.NotifySocket, dir string) {
	e2e.Check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // it is killed when the test ends
	systemd.Await("EXTEND_TIMEOUT_USEC=")
	systemd.Await("READY=1")
	c := e2e.Connect(t, e2e.Must(os.ReadFile(filepath.Join(dir, "admin.kubeconfig"))))
	// An audit logs in the middle of a request.
	c.Patch("/api/v1/namespaces/default", `{"metadata":{"labels":{"pod-security.kubernetes.io/audit":"restricted"}}}`)
	c.Create(e2e.Deployments, e2e.Workload("web", "app:1"))
	systemd.Await("WATCHDOG=1")
	systemd.Await("WATCHDOG=1")
	e2e.Check(t, command.Process.Signal(syscall.SIGTERM))
	systemd.Await("STOPPING=1")
	e2e.Check(t, command.Wait())
}
