package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
)

func TestABoardsNodeFollowsItsReportsAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const node = nodes + "/a"
	c.inviter().expect(http.StatusCreated, http.MethodPost, joinPath, joinBody("a", "secret-of-a", `"labels":{"first":"1"}`))
	c.has(node, "metadata.labels.first", "1", "status.conditions[0].status", "Unknown")
	c.patch(node, `{"metadata":{"labels":{"theirs":"1"},"annotations":{"note":"1"}},"spec":{"taints":[{"key":"k","effect":"NoSchedule"}]}}`)
	c.patch(node+"/status", `{"status":{"capacity":{"example.com/dongle":"1"},"conditions":[{"type":"Hot","status":"True"}]}}`)

	a := c.asBoard("a").reporting(`{"nodeInfo":{"architecture":"arm64","swap":{"capacity":0}},"later":true,
		"capacity":{"cpu":4,"memory":"512Mi","slow":"1e999999999","example.com/dongle":"9"},
		"addresses":[{"type":"InternalIP","address":"192.0.2.1"},{"type":"InternalIP","address":"192.0.2.1"},{"type":"InternalIP","address":"nowhere"}],
		"labels":{"room":"attic","node-role.kubernetes.io/boss":"","a b":""}}`)
	a.isTold("swap", "slow", "dongle", "nowhere", "boss", "a b")
	c.awaitReady("a", corev1.ConditionTrue)
	c.has(node, "status.nodeInfo.architecture", "arm64", "status.capacity", `{"cpu":"4","example.com/dongle":"1","memory":"512Mi"}`,
		"status.allocatable.cpu", "4", "status.addresses", `[{"address":"192.0.2.1","type":"InternalIP"}]`,
		"metadata.labels.room", "attic", "metadata.labels.first", "", "metadata.labels.theirs", "1", "metadata.annotations.note", "1",
		"spec.taints[0].key", "k", "status.conditions[0].type", "Hot")
	equal(t, "labels", len(c.get(node).Metadata.Labels), 3)
	equal(t, "connected agents", c.scrape()["coracle_connected_agents"], 1)

	c.patch(node+"/status", `{"metadata":{"labels":{"room":null,"coracle.internal/agent":null}},"status":{"conditions":null}}`)
	c.awaitReady("a", corev1.ConditionTrue)
	equal(t, "labels after mending", len(c.get(node).Metadata.Labels), 3)

	a.report(`[]`)
	a.isTold("cannot be read")
	a.report(`{"addresses":[{"type":"InternalIP","address":"192.0.2.2"}]}`)
	c.awaitValue(node, "status.addresses[0].address", "192.0.2.2")
	c.has(node, "metadata.labels.room", "", "metadata.labels.theirs", "1")

	c.patch(node+"/status", `{"status":{"conditions":null}}`)
	a.report(`{"capacity":{"pods":"0.5"}}`)
	a.isTold("whole number")
	c.awaitReady("a", corev1.ConditionTrue)
}

func TestASilentBoardIsLostAndASteadyOneWritesNothing(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{NodeGracePeriod: shortGrace})
	inviter := c.inviter()
	steady, cutOff := inviter.enrol("steady").reporting(serving(1, 1883)), inviter.enrol("cut-off").reporting(serving(2, 1883))
	dying := inviter.enrol("dying").reporting(serving(3, 1883))
	c.awaitReady("steady", corev1.ConditionTrue)
	c.awaitReady("cut-off", corev1.ConditionTrue)
	c.awaitReady("dying", corev1.ConditionTrue)
	c.awaitAdvertised("steady=192.0.2.1:1883", "cut-off=192.0.2.2:1883", "dying=192.0.2.3:1883")
	before := c.headRevision()
	check(t, steady.conn.Close())
	eventually(t, "the server has seen the drop", func() bool { return c.scrape()["coracle_connected_agents"] == 2 })
	replaced := steady.reporting(serving(1, 1883))
	steady = steady.reporting(serving(1, 1883))
	replaced.isClosedWith(websocket.CloseNormalClosure)
	steady.outlasts(3)
	equal(t, "revision", c.headRevision(), before)

	cutOff.isMute.Store(true)
	check(t, dying.conn.Close())
	c.awaitAdvertised("steady=192.0.2.1:1883", "!cut-off=192.0.2.2:1883", "!dying=192.0.2.3:1883")
	c.awaitReady("cut-off", corev1.ConditionUnknown)
	c.awaitReady("dying", corev1.ConditionUnknown)
	cutOff.isClosedWith(websocket.CloseTryAgainLater)
	cutOff.reporting(serving(2, 1883))
	c.awaitReady("cut-off", corev1.ConditionTrue)
	c.awaitAdvertised("steady=192.0.2.1:1883", "cut-off=192.0.2.2:1883", "!dying=192.0.2.3:1883")
}

func TestARestartLosesOnlyTheBoardsThatDoNotReturn(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), NodeGracePeriod: shortGrace}
	c := start(t, config)
	inviter := c.inviter()
	inviter.enrol("never-connected")
	var agents []*scriptedAgent
	for i, name := range []string{"back", "dead", "revoked"} {
		agents = append(agents, inviter.enrol(name).reporting(serving(i+1, 1883)))
		c.awaitReady(name, corev1.ConditionTrue)
	}
	c.remove(c.tokenPathOf("revoked"))
	c.awaitReady("revoked", corev1.ConditionUnknown)
	c.awaitAdvertised("back=192.0.2.1:1883", "dead=192.0.2.2:1883", "!revoked=192.0.2.3:1883")
	c.create(nodes, strings.ReplaceAll(strings.Replace(string(c.read(nodes+"/dead").body), `"resourceVersion"`, `"ignored"`, 1), `"dead"`, `"copy"`))
	untouched := map[string]string{}
	for _, name := range []string{"back", "copy", "never-connected"} {
		untouched[name] = c.get(nodes + "/" + name).version()
	}
	before := c.headRevision()
	c.stop()
	for _, a := range agents[:2] {
		a.isClosedWith(websocket.CloseGoingAway)
	}

	config.Listen = c.address()
	c = start(t, config)
	c.asBoard("back").reporting(serving(1, 1883)).outlasts(3) // the others get longer than that, as agents retry at their own pace
	equal(t, "revision", c.headRevision(), before)
	c.awaitReady("dead", corev1.ConditionUnknown)
	c.awaitAdvertised("back=192.0.2.1:1883", "!dead=192.0.2.2:1883", "!revoked=192.0.2.3:1883")
	for name, version := range untouched {
		c.has(nodes+"/"+name, "metadata.resourceVersion", version)
	}
	c.remove(nodes + "/dead")
	c.awaitAdvertised("back=192.0.2.1:1883", "!revoked=192.0.2.3:1883")
}

func TestWhatAFullDatabaseRefusesOfABoardIsWrittenLater(t *testing.T) {
	t.Parallel()
	c := startNoisy(t, server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 512 << 10, NodeGracePeriod: shortGrace})
	a := c.inviter().enrol("a").reporting(serving(1, 1883))
	c.awaitReady("a", corev1.ConditionTrue)
	c.awaitAdvertised("a=192.0.2.1:1883")
	c.fillToTheLimit()
	a.report(serving(2, 1883))
	a.outlasts(2)
	c.has(nodes+"/a", "status.addresses[0].address", "192.0.2.1", "status.conditions[0].status", "True")
	c.remove(configMaps)
	c.awaitValue(nodes+"/a", "status.addresses[0].address", "192.0.2.2")
	c.awaitAdvertised("a=192.0.2.2:1883")
}

func TestAnAgentsMessagesAreBounded(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{NodeGracePeriod: shortGrace})
	inviter := c.inviter()
	counted := func(i int) string { return fmt.Sprintf(`{"labels":{"n":"%d"}}`, i) }
	a := inviter.enrol("a").reporting(`{}`)
	const savedUp, more = 20, 100
	for i := range savedUp {
		a.report(counted(i))
		c.awaitValue(nodes+"/a", "metadata.labels.n", fmt.Sprint(i))
	}
	before := c.headRevision()
	for i := savedUp; i <= more; i++ {
		a = a.reporting(counted(i)) // a new socket buys nothing
		c.get(nodes + "/a")
	}
	c.awaitValue(nodes+"/a", "metadata.labels.n", fmt.Sprint(more))
	writes := c.headRevision() - before
	equal(t, fmt.Sprintf("%d writes are few", writes), writes < savedUp, true)

	inviter.enrol("large").reporting(strings.Repeat(" ", 33<<10) + "{}").isClosedWith(websocket.CloseMessageTooBig)
	chatty := inviter.enrol("chatty").reporting(`{}`)
	for i := 0; i < 400 && chatty.conn.WriteMessage(websocket.TextMessage, []byte(`{}`)) == nil; i++ {
		continue
	}
	chatty.isClosedWith(websocket.CloseTryAgainLater)
	inviter.enrol("many").reporting(`{"labels":{` + numbered(`"l%d":""`, 65) + `}}`).isTold("first 64")
}

func TestAWebhookThatRefusesAReportHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	var isRelenting atomic.Bool
	hooks := serveHooks(t, func(call *hookCall) {
		if !isRelenting.Load() && strings.Contains(string(call.Object.Raw), "192.0.2.1") {
			call.deny(nil)
		}
	})
	log := new(transcript)
	c := start(t, server.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	board := c.inviter().enrol("a")
	c.configure(validatingHooks, "strict", hooks.hook("strict", "CREATE UPDATE", "nodes/status endpoints"))
	board.reporting(serving(1, 1883)).isTold("not written to the Node", "not advertised")
	c.awaitReady("a", corev1.ConditionTrue)
	eventually(t, "both refusals are logged", func() bool { return strings.Count(log.String(), "was not written") == 2 })
	isRelenting.Store(true)
	c.awaitValue(nodes+"/a", "status.addresses[0].address", "192.0.2.1")
	c.awaitAdvertised("a=192.0.2.1:1883")
	equal(t, "lines of\n"+log.String(), strings.Count(log.String(), "\n"), 2)
}
