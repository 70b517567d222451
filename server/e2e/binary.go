package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Binary is the path of a built coracle.
type Binary string

// built is shared by all the tests of a package.
var built struct {
	sync.Once
	dir string
	err error
}

// Main runs the tests of a package and then removes its copy of the binary. Each test package calls it from TestMain.
func Main(m *testing.M) {
	m.Run()
	_ = os.RemoveAll(built.dir) // it is only a temporary file
}

// Build returns the coracle binary of the working tree.
func Build(t *testing.T) Binary {
	t.Helper()
	built.Do(func() {
		built.dir = Must(os.MkdirTemp("", "coracle-e2e"))
		// Linking takes seconds. Unlike `go build`, `go run` keeps the result in Go's build cache, where the other test packages find it.
		// With -exec, it has cp copy the binary and does not run it.
		command := exec.CommandContext(context.WithoutCancel(t.Context()), "go", "run", "-exec", "cp", RepoRoot, built.dir+"/coracle")
		command.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := command.CombinedOutput(); err != nil {
			built.err = fmt.Errorf("%w\n%s", err, out)
		}
	})
	Check(t, built.err)
	return Binary(filepath.Join(built.dir, "coracle"))
}

// Command prepares a run of the binary in an empty directory. It inherits no environment, and is killed when the test ends.
func (b Binary) Command(t *testing.T, env []string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 5*Timeout)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, string(b), args...)
	command.Env, command.Dir = append([]string{"CORACLE_LISTEN=127.0.0.1:0"}, env...), t.TempDir()
	return command
}

// Process is a running `coracle serve`.
type Process struct {
	*Cluster
	Command    *exec.Cmd
	Kubeconfig string
}

// Serve starts the binary, and connects as its output says to.
func (b Binary) Serve(t *testing.T, env []string, args ...string) Process {
	t.Helper()
	command := b.Command(t, env, append([]string{"serve"}, args...)...)
	command.Stderr = failOnLog{t}
	lines := bufio.NewScanner(Must(command.StdoutPipe()))
	Check(t, command.Start())
	t.Cleanup(func() { _ = command.Wait() }) // it is killed when the test ends
	for lines.Scan() {
		if _, path, ok := strings.Cut(lines.Text(), "export KUBECONFIG="); ok {
			path = strings.Trim(path, "'")
			return Process{Connect(t, Must(os.ReadFile(path))), command, path}
		}
	}
	t.Fatal("the server did not say how to connect")
	return Process{}
}

// WriteFile writes a temporary file and returns its path.
func WriteFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// RepoRoot is the root of the repository, relative to a test package.
const RepoRoot = "../../.."
