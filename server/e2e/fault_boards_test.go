//go:build faults

package e2e

import (
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
)

func (b binary) testFleetInAStall(t *testing.T) {
	machine := b.newBoard(t, "--node-grace-period", shortGrace.String())
	server, c := machine.boot()
	inviter := c.inviter()
	steady, moving := inviter.enrol("steady").reporting(serving(1, 1883)), inviter.enrol("moving").reporting(serving(2, 1883))
	dying := inviter.enrol("dying").reporting(`{}`)
	for _, name := range []string{"steady", "moving", "dying"} {
		c.awaitReady(name, corev1.ConditionTrue)
	}
	c.awaitAdvertised("steady=192.0.2.1:1883", "moving=192.0.2.2:1883")
	version := c.get(nodes + "/steady").version()

	thaw := machine.disk.freeze()
	moving.report(serving(3, 1883))
	check(t, dying.conn.Close())
	steady = steady.reporting(serving(1, 1883))
	steady.outlasts(6)
	thaw()
	c.awaitAdvertised("steady=192.0.2.1:1883", "moving=192.0.2.3:1883")
	c.awaitReady("dying", corev1.ConditionUnknown)
	c.has(nodes+"/steady", "metadata.resourceVersion", version)

	before := c.headRevision()
	check(t, server.process.Signal(syscall.SIGSTOP))
	time.Sleep(2 * shortGrace) // the fault itself
	check(t, steady.conn.Close())
	check(t, server.process.Signal(syscall.SIGCONT))
	moving.outlasts(3)
	steady.reporting(serving(1, 1883)).outlasts(3)
	equal(t, "revision after a pause", c.headRevision(), before)
}
