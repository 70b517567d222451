//go:build interop

package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/scripts/postgres"
)

var siteGrace = flag.Duration("grace", 6*time.Second, "the grace period of the servers that boards move between")

// timeToReturn is how long a server awaits a board.
func timeToReturn() time.Duration { return max(*siteGrace, 10*time.Second) }

const defaultEndpoints = "/api/v1/namespaces/default/endpoints"

// mishaps are the ways in which a server fails its boards, each with the way in which it recovers, if it does.
func mishaps() map[string]struct{ begin, end func(hub) } {
	return map[string]struct{ begin, end func(hub) }{
		"killed":  {begin: func(h hub) { h.signal(syscall.SIGKILL) }},
		"stopped": {begin: func(h hub) { h.signal(syscall.SIGTERM) }},
		"frozen":  {func(h hub) { h.signal(syscall.SIGSTOP) }, func(h hub) { h.signal(syscall.SIGCONT) }},
		"cut off": {
			func(h hub) { h.toDatabase.isDown.Store(true); h.toDatabase.silences.Add(1) },
			func(h hub) { h.toDatabase.cut(); h.toDatabase.isDown.Store(false) },
		},
	}
}

func TestInteropBoardsOutlastTheirServer(t *testing.T) {
	t.Parallel()
	b := build(t)
	for name, mishap := range mishaps() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hubs := b.site(t, postgres.Needed(t), *siteGrace)
			failing, next, c := hubs[0], hubs[1], hubs[2]
			inviter := c.inviter()
			env, _ := agentSettings(t, strings.Join(urlsOf(hubs), ","))
			b.agent(t, env, "--token", operator{t, c.kubeconfig}.joinToken("")).connects()
			for _, name := range []string{"moving", "settled", "doomed"} {
				inviter.enrol(name)
			}
			moving, settled := rove(hubs, "moving", serving(1, 1883)), rove(hubs[2:], "settled", serving(2, 1883))
			doomed := rove(hubs[:1], "doomed", serving(3, 1883))
			c.awaitAdvertised("moving=192.0.2.1:1883", "settled=192.0.2.2:1883", "doomed=192.0.2.3:1883")
			for _, name := range []string{"board-1", "moving", "settled", "doomed"} {
				c.awaitReady(name, corev1.ConditionTrue)
			}
			failing.awaitAgents(3)

			before := c.get(nodes).version()
			w := watchNodes(t, c.clientAt(urlsOf(hubs)...), client.WatchOptions{ResourceVersion: before, PingInterval: 2 * time.Second})
			w.expect("CONNECTED")

			began := time.Now()
			doomed.die()
			last := failing.asBoard("doomed").socket(agentPath)
			mishap.begin(failing)
			_ = last.WriteMessage(websocket.TextMessage, []byte(serving(3, 1883))) // a frozen server finds it when it wakes
			next.awaitAgents(2)
			t.Log("the boards had moved after", time.Since(began).Round(10*time.Millisecond))
			w.expect("DISCONNECTED", "CONNECTED", "MODIFIED doomed")
			c.awaitReady("doomed", corev1.ConditionUnknown)
			t.Log("the one that died with the server was lost after", time.Since(began).Round(10*time.Millisecond))
			c.awaitAdvertised("moving=192.0.2.1:1883", "settled=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
			settled.outlasts(t, 1)
			equal(t, "Nodes written", c.changesSince(before, nodes), "doomed")
			equal(t, "writes of mqtt", strings.Count(c.changesSince(before, defaultEndpoints), "mqtt"), 1)
			if mishap.end == nil {
				return
			}

			// What the failed server remembers of both boards is now wrong.
			moving.die()
			moving = rove(hubs[1:], "moving", serving(4, 1883))
			c.awaitAdvertised("moving=192.0.2.4:1883", "settled=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
			c.awaitValue(nodes+"/moving", "status.addresses[0].address", "192.0.2.4")
			before = c.get(nodes).version()
			mishap.end(failing)
			failing.awaitDatabase()
			moving.outlasts(t, 1+int64(timeToReturn()/(*siteGrace/3)))
			equal(t, "Nodes written after the recovery", c.changesSince(before, nodes), "")
			equal(t, "mqtt was written after the recovery", strings.Contains(c.changesSince(before, defaultEndpoints), "mqtt"), false)
			failing.awaitAgents(0)
		})
	}
}

func TestInteropBoardsOutlastTheDatabase(t *testing.T) {
	t.Parallel()
	b, database := build(t), postgres.Own(t)
	hubs := b.site(t, database.URL, *siteGrace)
	c, inviter := hubs[0], hubs[0].inviter()
	env, _ := agentSettings(t, strings.Join(urlsOf(hubs), ","))
	a := b.agent(t, env, "--token", operator{t, c.kubeconfig}.joinToken(""))
	var boards []*rover
	for i, name := range []string{"a", "b", "doomed"} {
		inviter.enrol(name)
		boards = append(boards, rove(startingAt(hubs, i), name, serving(i+1, 1883)))
		c.awaitReady(name, corev1.ConditionTrue)
	}
	c.awaitReadiness("board-1", corev1.ConditionTrue)
	c.awaitAdvertised("a=192.0.2.1:1883", "b=192.0.2.2:1883", "doomed=192.0.2.3:1883")
	before := c.get(nodes).version()

	check(t, database.Crash())
	check(t, database.Resume())
	boards[0].outlasts(t, 4)

	// This outage goes on for longer than any board is awaited.
	check(t, database.Stop())
	a.log.await(t, "lost its database", "unavailable")
	boards[2].die()
	for refused := time.Now(); time.Since(refused) < timeToReturn()+time.Second; time.Sleep(time.Second) {
		c.expect(http.StatusServiceUnavailable, http.MethodGet, nodes, "")
	}
	check(t, database.Resume())
	c.awaitDatabase()
	c.awaitAdvertised("a=192.0.2.1:1883", "b=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
	c.awaitReady("doomed", corev1.ConditionUnknown)
	boards[0].outlasts(t, 1)
	equal(t, "Nodes written", c.changesSince(before, nodes), "doomed")
	equal(t, "writes of mqtt", strings.Count(c.changesSince(before, defaultEndpoints), "mqtt"), 1)
}

// This one has the machine to itself.
func TestInteropAThousandBoardsMoveAtOnce(t *testing.T) {
	const count = 1000
	hubs := build(t).site(t, postgres.Needed(t), 15*time.Second)
	c, inviter := hubs[2], hubs[2].inviter()
	var boards []*rover
	for i := range count {
		name := fmt.Sprint("b", i)
		inviter.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody(name, "secret-of-"+name))
		boards = append(boards, rove(hubs, name, serving(1, 1883)))
	}
	boards[count-1].outlasts(t, 1)
	eventually(t, "all are ready and advertised", func() bool {
		return len(c.advertised()) == count && strings.Count(string(c.read(nodes).body), "AgentConnected") == count
	})
	hubs[0].awaitAgents(count)

	before, began := c.get(nodes).version(), time.Now()
	boards[0].die()
	hubs[0].signal(syscall.SIGKILL)
	for _, b := range boards[1:] {
		eventually(t, b.name+" has moved", func() bool { return b.sockets.Load() > 1 })
	}
	t.Log("the boards had moved after", time.Since(began).Round(10*time.Millisecond))
	c.awaitValue(nodes+"/b0", "status.conditions[0].status", "Unknown")
	t.Log("the one that died with the server was lost after", time.Since(began).Round(10*time.Millisecond))
	boards[1].outlasts(t, 1)
	c.awaitDatabase()
	equal(t, "Nodes written", c.changesSince(before, nodes), "b0")
	equal(t, "writes of mqtt", strings.Count(c.changesSince(before, defaultEndpoints), "mqtt"), 1)
}
