package fleet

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
	"github.com/coracle/coracle/server/e2e"
)

func TestABoardsNodeFollowsItsReportsAndKeepsTheRest(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const node = e2e.Nodes + "/a"
	c.WithJoinToken().Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "secret-of-a", `"labels":{"first":"1"}`))
	c.ExpectFields(node, "metadata.labels.first", "1", "status.conditions[0].status", "Unknown")
	c.Patch(node, `{"metadata":{"labels":{"theirs":"1"},"annotations":{"note":"1"}},"spec":{"taints":[{"key":"k","effect":"NoSchedule"}]}}`)
	c.Patch(node+"/status", `{"status":{"capacity":{"example.com/dongle":"1"},"conditions":[{"type":"Hot","status":"True"}]}}`)

	a := c.AsBoard("a").ConnectAgent(`{"nodeInfo":{"architecture":"arm64","swap":{"capacity":0}},"later":true,
		"capacity":{"cpu":4,"memory":"512Mi","slow":"1e999999999","example.com/dongle":"9"},
		"addresses":[{"type":"InternalIP","address":"192.0.2.1"},{"type":"InternalIP","address":"192.0.2.1"},
			{"type":"InternalIP","address":"nowhere"}],
		"labels":{"room":"attic","node-role.kubernetes.io/boss":"","a b":""}}`)
	a.ExpectProblems("swap", "slow", "dongle", "nowhere", "boss", "a b")
	c.AwaitReady("a", corev1.ConditionTrue)
	c.ExpectFields(node, "status.nodeInfo.architecture", "arm64",
		"status.capacity", `{"cpu":"4","example.com/dongle":"1","memory":"512Mi"}`,
		"status.allocatable.cpu", "4", "status.addresses", `[{"address":"192.0.2.1","type":"InternalIP"}]`,
		"metadata.labels.room", "attic", "metadata.labels.first", "", "metadata.labels.theirs", "1", "metadata.annotations.note", "1",
		"spec.taints[0].key", "k", "status.conditions[0].type", "Hot")
	e2e.Equal(t, "labels", len(c.Get(node).Metadata.Labels), 3)
	e2e.Equal(t, "connected agents", c.Scrape()["coracle_connected_agents"], 1)

	c.Patch(node+"/status", `{"metadata":{"labels":{"room":null,"coracle.internal/agent":null}},"status":{"conditions":null}}`)
	c.AwaitReady("a", corev1.ConditionTrue)
	e2e.Equal(t, "labels after mending", len(c.Get(node).Metadata.Labels), 3)

	a.Report(`[]`)
	a.ExpectProblems("cannot be read")
	a.Report(`{"addresses":[{"type":"InternalIP","address":"192.0.2.2"}]}`)
	c.AwaitValue(node, "status.addresses[0].address", "192.0.2.2")
	c.ExpectFields(node, "metadata.labels.room", "", "metadata.labels.theirs", "1")

	c.Patch(node+"/status", `{"status":{"conditions":null}}`)
	a.Report(`{"capacity":{"pods":"0.5"}}`)
	a.ExpectProblems("whole number")
	c.AwaitReady("a", corev1.ConditionTrue)
}

func TestASilentBoardIsLostAndASteadyOneWritesNothing(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{NodeGracePeriod: e2e.ShortGrace})
	inviter := c.WithJoinToken()
	steady := inviter.Join("steady").ConnectAgent(e2e.HealthyReport(1, 1883))
	cutOff := inviter.Join("cut-off").ConnectAgent(e2e.HealthyReport(2, 1883))
	dying := inviter.Join("dying").ConnectAgent(e2e.HealthyReport(3, 1883))
	c.AwaitReady("steady", corev1.ConditionTrue)
	c.AwaitReady("cut-off", corev1.ConditionTrue)
	c.AwaitReady("dying", corev1.ConditionTrue)
	c.AwaitAdvertised("steady=192.0.2.1:1883", "cut-off=192.0.2.2:1883", "dying=192.0.2.3:1883")
	before := c.HeadRevision()
	e2e.Check(t, steady.Conn.Close())
	e2e.Eventually(t, "the server has seen the drop", func() bool { return c.Scrape()["coracle_connected_agents"] == 2 })
	replaced := steady.ConnectAgent(e2e.HealthyReport(1, 1883))
	steady = steady.ConnectAgent(e2e.HealthyReport(1, 1883))
	replaced.ExpectClose(websocket.CloseNormalClosure)
	steady.AwaitPings(3)
	e2e.Equal(t, "revision", c.HeadRevision(), before)

	cutOff.IsMute.Store(true)
	e2e.Check(t, dying.Conn.Close())
	c.AwaitAdvertised("steady=192.0.2.1:1883", "!cut-off=192.0.2.2:1883", "!dying=192.0.2.3:1883")
	c.AwaitReady("cut-off", corev1.ConditionUnknown)
	c.AwaitReady("dying", corev1.ConditionUnknown)
	cutOff.ExpectClose(websocket.CloseTryAgainLater)
	cutOff.ConnectAgent(e2e.HealthyReport(2, 1883))
	c.AwaitReady("cut-off", corev1.ConditionTrue)
	c.AwaitAdvertised("steady=192.0.2.1:1883", "cut-off=192.0.2.2:1883", "!dying=192.0.2.3:1883")
}

func TestARestartLosesOnlyTheBoardsThatDoNotReturn(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), NodeGracePeriod: e2e.ShortGrace}
	c := e2e.Start(t, config)
	inviter := c.WithJoinToken()
	inviter.Join("never-connected")
	var agents []*e2e.ScriptedAgent
	for i, name := range []string{"back", "dead", "revoked"} {
		agents = append(agents, inviter.Join(name).ConnectAgent(e2e.HealthyReport(i+1, 1883)))
		c.AwaitReady(name, corev1.ConditionTrue)
	}
	c.Delete(c.TokenPathOf("revoked"))
	c.AwaitReady("revoked", corev1.ConditionUnknown)
	c.AwaitAdvertised("back=192.0.2.1:1883", "dead=192.0.2.2:1883", "!revoked=192.0.2.3:1883")
	c.Create(e2e.Nodes, strings.ReplaceAll(strings.Replace(string(c.Read(e2e.Nodes+"/dead").Body), `"resourceVersion"`, `"ignored"`, 1),
		`"dead"`, `"copy"`))
	untouched := map[string]string{}
	for _, name := range []string{"back", "copy", "never-connected"} {
		untouched[name] = c.Get(e2e.Nodes + "/" + name).Version()
	}
	before := c.HeadRevision()
	c.Stop()
	for _, a := range agents[:2] {
		a.ExpectClose(websocket.CloseGoingAway)
	}

	config.Listen = c.Address()
	c = e2e.Start(t, config)
	c.AsBoard("back").ConnectAgent(e2e.HealthyReport(1, 1883)).
		AwaitPings(3) // the others get longer than that, as agents retry at their own pace
	e2e.Equal(t, "revision", c.HeadRevision(), before)
	c.AwaitReady("dead", corev1.ConditionUnknown)
	c.AwaitAdvertised("back=192.0.2.1:1883", "!dead=192.0.2.2:1883", "!revoked=192.0.2.3:1883")
	for name, version := range untouched {
		c.ExpectFields(e2e.Nodes+"/"+name, "metadata.resourceVersion", version)
	}
	c.Delete(e2e.Nodes + "/dead")
	c.AwaitAdvertised("back=192.0.2.1:1883", "!revoked=192.0.2.3:1883")
}

func TestWhatAFullDatabaseRefusesOfABoardIsWrittenLater(t *testing.T) {
	t.Parallel()
	c := e2e.StartIgnoringLogs(t, server.Config{DataDir: t.TempDir(), MaxDatabaseBytes: 512 << 10, NodeGracePeriod: e2e.ShortGrace})
	a := c.WithJoinToken().Join("a").ConnectAgent(e2e.HealthyReport(1, 1883))
	c.AwaitReady("a", corev1.ConditionTrue)
	c.AwaitAdvertised("a=192.0.2.1:1883")
	c.FillToTheLimit()
	a.Report(e2e.HealthyReport(2, 1883))
	a.AwaitPings(2)
	c.ExpectFields(e2e.Nodes+"/a", "status.addresses[0].address", "192.0.2.1", "status.conditions[0].status", "True")
	c.Delete(e2e.ConfigMaps)
	c.AwaitValue(e2e.Nodes+"/a", "status.addresses[0].address", "192.0.2.2")
	c.AwaitAdvertised("a=192.0.2.2:1883")
}

func TestAnAgentsMessagesAreBounded(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{NodeGracePeriod: e2e.ShortGrace})
	inviter := c.WithJoinToken()
	counted := func(i int) string { return fmt.Sprintf(`{"labels":{"n":"%d"}}`, i) }
	a := inviter.Join("a").ConnectAgent(`{}`)
	const savedUp, more = 20, 100
	for i := range savedUp {
		a.Report(counted(i))
		c.AwaitValue(e2e.Nodes+"/a", "metadata.labels.n", fmt.Sprint(i))
	}
	before := c.HeadRevision()
	for i := savedUp; i <= more; i++ {
		a = a.ConnectAgent(counted(i)) // a new socket does not reset the limit
		c.Get(e2e.Nodes + "/a")
	}
	c.AwaitValue(e2e.Nodes+"/a", "metadata.labels.n", fmt.Sprint(more))
	writes := c.HeadRevision() - before
	e2e.Equal(t, fmt.Sprintf("%d writes are few", writes), writes < savedUp, true)

	inviter.Join("large").ConnectAgent(strings.Repeat(" ", 33<<10) + "{}").ExpectClose(websocket.CloseMessageTooBig)
	chatty := inviter.Join("chatty").ConnectAgent(`{}`)
	for i := 0; i < 400 && chatty.Conn.WriteMessage(websocket.TextMessage, []byte(`{}`)) == nil; i++ {
		continue
	}
	chatty.ExpectClose(websocket.CloseTryAgainLater)
	inviter.Join("many").ConnectAgent(`{"labels":{` + e2e.Numbered(`"l%d":""`, 65) + `}}`).ExpectProblems("first 64")
}

func TestAWebhookThatRefusesAReportHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	var isRelenting atomic.Bool
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		if !isRelenting.Load() && strings.Contains(string(call.Object.Raw), "192.0.2.1") {
			call.Deny(nil)
		}
	})
	log := new(e2e.Transcript)
	c := e2e.Start(t, server.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	board := c.WithJoinToken().Join("a")
	c.ConfigureWebhooks(e2e.ValidatingWebhooks, "strict", hooks.Webhook("strict", "CREATE UPDATE", "nodes/status endpoints"))
	board.ConnectAgent(e2e.HealthyReport(1, 1883)).ExpectProblems("not written to the Node", "not advertised")
	c.AwaitReady("a", corev1.ConditionTrue)
	e2e.Eventually(t, "both refusals are logged", func() bool { return strings.Count(log.String(), "was not written") == 2 })
	isRelenting.Store(true)
	c.AwaitValue(e2e.Nodes+"/a", "status.addresses[0].address", "192.0.2.1")
	c.AwaitAdvertised("a=192.0.2.1:1883")
	e2e.Equal(t, "lines of\n"+log.String(), strings.Count(log.String(), "\n"), 2)
}
