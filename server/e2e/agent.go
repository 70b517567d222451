package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// ExitNeedsChange is the exit status after which the agent's unit does not restart.
const ExitNeedsChange = 78

// Background is one run of `coracle agent`.
type Background struct {
	T       *testing.T
	Command *exec.Cmd
	Log     *Transcript
	ended   chan struct{}
}

func (b Binary) Agent(t *testing.T, env []string, args ...string) *Background {
	return RunInBackground(t, b.Command(t, env, append([]string{"agent"}, args...)...))
}

func RunInBackground(t *testing.T, command *exec.Cmd) *Background {
	t.Helper()
	a := &Background{T: t, Command: command, Log: new(Transcript), ended: make(chan struct{})}
	command.Stdout, command.Stderr = a.Log, a.Log
	Check(t, command.Start())
	go func() {
		defer close(a.ended)
		_ = command.Wait() // ends looks at the status
	}()
	t.Cleanup(func() {
		if <-a.ended; t.Failed() || strings.Contains(a.Log.String(), "coracle_") { // the end of the test has killed it
			t.Errorf("the test failed or a token was shown, and the agent printed:\n%s", a.Log)
		}
	})
	return a
}

func (a *Background) HasExited() bool {
	select {
	case <-a.ended:
		return true
	default:
		return false
	}
}

func (a *Background) ExpectExit(status int, saying string) {
	a.T.Helper()
	Eventually(a.T, "the agent ends, saying "+saying, a.HasExited)
	if got := a.Command.ProcessState.ExitCode(); got != status || !strings.Contains(a.Log.String(), saying) {
		a.T.Fatalf("the agent ended with %d and %q, want %d and %q", got, a.Log, status, saying)
	}
}

func (a *Background) Stop() {
	a.T.Helper()
	Check(a.T, a.Command.Process.Signal(syscall.SIGTERM))
	a.ExpectExit(0, "")
}

func (a *Background) AwaitConnected() *Background {
	a.T.Helper()
	a.Log.Await(a.T, "msg=connected ")
	return a
}

func (o CLI) JoinToken(flags string) string {
	o.T.Helper()
	out, _ := o.Run("token create --join " + flags)
	return strings.TrimSpace(out)
}

// DecodedAt is the zero value if there is no such object.
func DecodedAt[T any](c *Cluster, path string) (value T) {
	if got := Must(c.Try(http.MethodGet, path, "")); got.Code == http.StatusOK {
		Check(c.T, json.Unmarshal(got.Body, &value))
	}
	return value
}

func (c *Cluster) AwaitReadiness(name string, status corev1.ConditionStatus) (node corev1.Node) {
	c.T.Helper()
	Eventually(c.T, fmt.Sprintf("%s has Ready=%s", name, status), func() bool {
		node = DecodedAt[corev1.Node](c, Nodes+"/"+name)
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == status })
	})
	return node
}

func AgentSettings(t *testing.T, url string) (env []string, dir string) {
	dir = filepath.Join(t.TempDir(), "agent")
	return []string{"CORACLE_SERVER=" + url, "CORACLE_DATA_DIR=" + dir, "CORACLE_NAME=board-1"}, dir
}
