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

// Background is a running command, such as `coracle agent`, and its output.
type Background struct {
	T       *testing.T
	Command *exec.Cmd
	Log     *Transcript
	ended   chan struct{}
}

// Agent starts `coracle agent` in the background.
func (b Binary) Agent(t *testing.T, env []string, args ...string) *Background {
	return RunInBackground(t, b.Command(t, env, append([]string{"agent"}, args...)...))
}

// RunInBackground starts a command. Its output is shown if the test fails, and a token in that output fails the test.
func RunInBackground(t *testing.T, command *exec.Cmd) *Background {
	t.Helper()
	a := &Background{T: t, Command: command, Log: new(Transcript), ended: make(chan struct{})}
	command.Stdout, command.Stderr = a.Log, a.Log
	Check(t, command.Start())
	go func() {
		defer close(a.ended)
		_ = command.Wait() // ExpectExit checks the status
	}()
	t.Cleanup(func() {
		<-a.ended // it is killed when the test ends
		if t.Failed() || strings.Contains(a.Log.String(), "coracle_") {
			t.Errorf("the test failed or a token was shown, and the agent printed:\n%s", a.Log)
		}
	})
	return a
}

// HasExited reports whether the process has ended.
func (a *Background) HasExited() bool {
	select {
	case <-a.ended:
		return true
	default:
		return false
	}
}

// ExpectExit waits for the process to end, and checks its exit status and that it printed a text.
func (a *Background) ExpectExit(status int, saying string) {
	a.T.Helper()
	Eventually(a.T, "the agent ends, saying "+saying, a.HasExited)
	if got := a.Command.ProcessState.ExitCode(); got != status || !strings.Contains(a.Log.String(), saying) {
		a.T.Fatalf("the agent ended with %d and %q, want %d and %q", got, a.Log, status, saying)
	}
}

// Stop sends SIGTERM and expects a clean exit.
func (a *Background) Stop() {
	a.T.Helper()
	Check(a.T, a.Command.Process.Signal(syscall.SIGTERM))
	a.ExpectExit(0, "")
}

// AwaitConnected waits until the agent logs that it has connected.
func (a *Background) AwaitConnected() *Background {
	a.T.Helper()
	a.Log.Await(a.T, "msg=connected ")
	return a
}

// JoinToken creates a join token with the given flags.
func (o CLI) JoinToken(flags string) string {
	o.T.Helper()
	out, _ := o.Run("token create --join " + flags)
	return strings.TrimSpace(out)
}

// DecodedAt returns the object at a path, or the zero value if there is none.
func DecodedAt[T any](c *Cluster, path string) (value T) {
	if got := Must(c.Try(http.MethodGet, path, "")); got.Code == http.StatusOK {
		Check(c.T, json.Unmarshal(got.Body, &value))
	}
	return value
}

// AwaitReadiness waits until a Node exists and its Ready condition has a status, and returns the Node.
func (c *Cluster) AwaitReadiness(name string, status corev1.ConditionStatus) (node corev1.Node) {
	c.T.Helper()
	Eventually(c.T, fmt.Sprintf("%s has Ready=%s", name, status), func() bool {
		node = DecodedAt[corev1.Node](c, Nodes+"/"+name)
		return hasReadiness(node, status)
	})
	return node
}

// AgentSettings returns the environment of an agent named board-1, and its new data directory.
func AgentSettings(t *testing.T, url string) (env []string, dir string) {
	dir = filepath.Join(t.TempDir(), "agent")
	return []string{"CORACLE_SERVER=" + url, "CORACLE_DATA_DIR=" + dir, "CORACLE_NAME=board-1"}, dir
}

func hasReadiness(node corev1.Node, status corev1.ConditionStatus) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == status
	})
}
