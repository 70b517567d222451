package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// needsChange is the exit status after which the agent's unit does not restart.
const needsChange = 78

// agentRun is one run of `coracle agent`.
type agentRun struct {
	t       *testing.T
	command *exec.Cmd
	log     *transcript
	ended   chan struct{}
}

func (b binary) agent(t *testing.T, env []string, args ...string) *agentRun {
	return runAgent(t, b.command(t, env, append([]string{"agent"}, args...)...))
}

func runAgent(t *testing.T, command *exec.Cmd) *agentRun {
	t.Helper()
	a := &agentRun{t: t, command: command, log: new(transcript), ended: make(chan struct{})}
	command.Stdout, command.Stderr = a.log, a.log
	check(t, command.Start())
	go func() {
		defer close(a.ended)
		_ = command.Wait() // ends looks at the status
	}()
	t.Cleanup(func() {
		if <-a.ended; t.Failed() || strings.Contains(a.log.String(), "coracle_") { // the end of the test has killed it
			t.Errorf("the test failed or a token was shown, and the agent printed:\n%s", a.log)
		}
	})
	return a
}

func (a *agentRun) hasEnded() bool {
	select {
	case <-a.ended:
		return true
	default:
		return false
	}
}

func (a *agentRun) ends(status int, saying string) {
	a.t.Helper()
	eventually(a.t, "the agent ends, saying "+saying, a.hasEnded)
	if got := a.command.ProcessState.ExitCode(); got != status || !strings.Contains(a.log.String(), saying) {
		a.t.Fatalf("the agent ended with %d and %q, want %d and %q", got, a.log, status, saying)
	}
}

func (a *agentRun) stop() {
	a.t.Helper()
	check(a.t, a.command.Process.Signal(syscall.SIGTERM))
	a.ends(0, "")
}

func (a *agentRun) connects() *agentRun {
	a.t.Helper()
	a.log.await(a.t, "msg=connected ")
	return a
}

func (o operator) joinToken(flags string) string {
	o.t.Helper()
	out, _ := o.run("token create --join " + flags)
	return strings.TrimSpace(out)
}

// decodedAt is the zero value if there is no such object.
func decodedAt[T any](c *cluster, path string) (value T) {
	if got := must(c.try(http.MethodGet, path, "")); got.code == http.StatusOK {
		check(c.t, json.Unmarshal(got.body, &value))
	}
	return value
}

func (c *cluster) awaitReadiness(name string, status corev1.ConditionStatus) (node corev1.Node) {
	c.t.Helper()
	eventually(c.t, fmt.Sprintf("%s has Ready=%s", name, status), func() bool {
		node = decodedAt[corev1.Node](c, nodes+"/"+name)
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == status })
	})
	return node
}
