//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// board is a machine that runs the binary, with the data directory on a disk of its own.
type board struct {
	t       *testing.T
	binary  e2e.Binary
	disk    *disk
	dir     string
	flags   []string // for each serve
	running []*program
}

func newBoard(t *testing.T, b e2e.Binary, flags ...string) *board {
	return boardOn(b, newDisk(t, t.TempDir(), 256), flags...)
}

func boardOn(b e2e.Binary, d *disk, flags ...string) *board {
	return &board{t: d.t, binary: b, disk: d, dir: filepath.Join(d.root, "lib", "coracle"), flags: flags}
}

// program is one run of the binary.
type program struct {
	t       *testing.T
	process *os.Process
	log     string
	ended   chan struct{}
	status  syscall.WaitStatus // once ended
	killed  string             // once ended: the step before which the tracer killed it, if it did
	// unsynced has, once a traced program has ended, the sectors of each file that it wrote after the last sync.
	unsynced map[string]map[int64]bool
}

// startOptions says how to start a program. The zero value starts it plainly.
type startOptions struct {
	// killBefore, if set, is asked before each step that the program takes on a disk.
	killBefore func(step string) bool
	namespaces uintptr
}

func (b *board) start(how startOptions, args ...string) *program {
	b.t.Helper()
	p := &program{t: b.t, log: filepath.Join(b.t.TempDir(), "log"), ended: make(chan struct{})}
	log := e2e.Must(os.Create(p.log))
	defer log.Close()
	started := make(chan error)
	go func() {
		// Both tracing and the signal at the parent's death belong to the thread that starts the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.ended)
		var err error
		p.process, err = os.StartProcess(string(b.binary), append([]string{"coracle"}, args...), &os.ProcAttr{
			Env: []string{"CORACLE_LISTEN=127.0.0.1:0"}, Files: []*os.File{nil, log, log},
			Sys: &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL, Ptrace: how.killBefore != nil, Cloneflags: how.namespaces},
		})
		started <- err
		if err != nil {
			return
		}
		if how.killBefore != nil {
			p.trace(how.killBefore)
		} else {
			p.status = e2e.Must(p.process.Wait()).Sys().(syscall.WaitStatus)
		}
	}()
	e2e.Check(b.t, <-started)
	b.t.Cleanup(func() {
		p.kill()
		if b.t.Failed() && slices.Contains(b.running, p) {
			b.t.Logf("coracle %q printed:\n%.3000s", args, p.output())
		}
	})
	b.running = append(b.running, p)
	return p
}

func (p *program) output() string { return string(e2e.Must(os.ReadFile(p.log))) }

func (p *program) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func (p *program) kill() {
	_ = p.process.Kill() // it may have ended
	<-p.ended
}

// finish waits for the end, which must be a success unless the tracer brought it about.
func (p *program) finish() {
	p.t.Helper()
	e2e.Eventually(p.t, "the program ends", p.hasEnded)
	if p.killed == "" && p.status != 0 {
		p.t.Fatalf("the program ended with wait status %#x:\n%s", p.status, p.output())
	}
}

func (p *program) stop() {
	p.t.Helper()
	e2e.Check(p.t, p.process.Signal(syscall.SIGTERM))
	p.finish()
}

// serves waits until the server says that it is ready, or the tracer has killed it.
func (p *program) serves() bool {
	p.t.Helper()
	e2e.Eventually(p.t, "the server starts", func() bool { return p.hasEnded() || strings.Contains(p.output(), "export KUBECONFIG=") })
	if p.hasEnded() && p.killed == "" {
		p.t.Fatalf("the server did not start:\n%s", p.output())
	}
	return !p.hasEnded()
}

func (b *board) serve(how startOptions, flags ...string) *program {
	b.t.Helper()
	return b.start(how, slices.Concat([]string{"serve", "--data-dir", b.dir}, b.flags, flags)...)
}

func (b *board) file(name string) []byte {
	b.t.Helper()
	content, err := os.ReadFile(filepath.Join(b.dir, name))
	e2e.Check(b.t, err)
	return content
}

func (b *board) connect() *e2e.Cluster {
	b.t.Helper()
	c := e2e.Connect(b.t, b.file("admin.kubeconfig"))
	b.t.Cleanup(c.HTTP.CloseIdleConnections)
	return c
}

func (b *board) boot(flags ...string) (*program, *e2e.Cluster) {
	b.t.Helper()
	server := b.serve(startOptions{}, flags...)
	server.serves()
	// A full disk may have no room for a kubeconfig with a new port in it.
	c := b.connect()
	c.Config.Host = regexp.MustCompile(`serving at (https://[\d.]+:\d+)`).FindStringSubmatch(server.output())[1]
	return server, c
}

func (b *board) keys() string {
	b.t.Helper()
	return string(slices.Concat(b.file("ca.crt"), b.file("ca.key"), b.file("admin.token")))
}

func (b *board) checkData() {
	b.t.Helper()
	b.start(startOptions{}, "check", "--data-dir", b.dir).finish()
}

// cutPower leaves the board as it is when the power has come back. Programs are killed first, so none sees the disk fail.
func (b *board) cutPower(lost loss) {
	b.t.Helper()
	for _, p := range b.running {
		_ = p.process.Kill() // it may have ended
	}
	b.disk.shutDown(lost)
	for _, p := range b.running {
		<-p.ended
	}
	b.running = nil
	b.disk.remount()
}

// keepCopy saves the data directory, and returns a function that durably puts it back.
func (b *board) keepCopy() (putBack func()) {
	saved := filepath.Join(b.t.TempDir(), "saved")
	runTool(b.t, "cp", "-a", b.dir, saved)
	return func() {
		e2e.Check(b.t, os.RemoveAll(b.dir))
		runTool(b.t, "cp", "-a", saved, b.dir)
		b.disk.sync()
	}
}

// startFromCopy saves the data directory, and returns a job for cutAtEachStep that puts it back and starts the server.
func (b *board) startFromCopy() func(startOptions) *program {
	putBack := b.keepCopy()
	return func(how startOptions) *program {
		putBack()
		server := b.serve(how)
		server.serves()
		return server
	}
}
