//go:build faults

package faults

import (
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server/e2e"
)

func testFleetInAStall(t *testing.T) {
	b := e2e.Build(t)
	machine := newBoard(t, b, "--node-grace-period", e2e.ShortGrace.String())
	server, c := machine.boot()
	inviter := c.WithJoinToken()
	steady := inviter.Join("steady").ConnectAgent(e2e.HealthyReport(1, 1883))
	moving := inviter.Join("moving").ConnectAgent(e2e.HealthyReport(2, 1883))
	dying := inviter.Join("dying").ConnectAgent(`{}`)
	for _, name := range []string{"steady", "moving", "dying"} {
		c.AwaitReady(name, corev1.ConditionTrue)
	}
	c.AwaitAdvertised("steady=192.0.2.1:1883", "moving=192.0.2.2:1883")
	version := c.Get(e2e.Nodes + "/steady").Version()

	thaw := machine.disk.freeze()
	moving.Report(e2e.HealthyReport(3, 1883))
	e2e.Check(t, dying.Conn.Close())
	steady = steady.ConnectAgent(e2e.HealthyReport(1, 1883))
	steady.AwaitPings(6)
	thaw()
	c.AwaitAdvertised("steady=192.0.2.1:1883", "moving=192.0.2.3:1883")
	c.AwaitReady("dying", corev1.ConditionUnknown)
	c.ExpectFields(e2e.Nodes+"/steady", "metadata.resourceVersion", version)

	before := c.HeadRevision()
	e2e.Check(t, server.process.Signal(syscall.SIGSTOP))
	time.Sleep(2 * e2e.ShortGrace) // the fault itself
	e2e.Check(t, steady.Conn.Close())
	e2e.Check(t, server.process.Signal(syscall.SIGCONT))
	moving.AwaitPings(3)
	steady.ConnectAgent(e2e.HealthyReport(1, 1883)).AwaitPings(3)
	e2e.Equal(t, "revision after a pause", c.HeadRevision(), before)
}
