//go:build interop

package e2e

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/scripts/postgres"
)

var siteGrace = flag.Duration("grace", 6*time.Second, "the grace period of the servers that boards move between")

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

			before, began := c.get(nodes).version(), time.Now()
			doomed.die()
			mishap.begin(failing)
			next.awaitAgents(2)
			t.Log("the boards had moved after", time.Since(began).Round(10*time.Millisecond))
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
			moving.outlasts(t, 1+int64(max(*siteGrace, 10*time.Second)/(*siteGrace/3)))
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
	for refusals := 0; refusals < 12; refusals++ {
		c.expect(http.StatusServiceUnavailable, http.MethodGet, nodes, "")
		time.Sleep(time.Second)
	}
	check(t, database.Resume())
	c.awaitDatabase()
	c.awaitAdvertised("a=192.0.2.1:1883", "b=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
	c.awaitReady("doomed", corev1.ConditionUnknown)
	boards[0].outlasts(t, 1)
	equal(t, "Nodes written", c.changesSince(before, nodes), "doomed")
	equal(t, "writes of mqtt", strings.Count(c.changesSince(before, defaultEndpoints), "mqtt"), 1)
}

func TestInteropBoardsOnSeveralServersShareEndpoints(t *testing.T) {
	t.Parallel()
	database := postgres.Needed(t)
	hubs := build(t).site(t, database, *siteGrace)
	c, inviter := hubs[0], hubs[0].inviter()
	var agents []*scriptedAgent
	for i, name := range []string{"a", "b", "c"} {
		inviter.enrol(name)
		agents = append(agents, hubs[i].asBoard(name).reporting(serving(i+1, 1883)))
		c.awaitReady(name, corev1.ConditionTrue)
	}
	all := []string{"a=192.0.2.1:1883", "b=192.0.2.2:1883", "c=192.0.2.3:1883"}
	c.awaitAdvertised(all...)
	c.remove(mqttEndpoints)
	c.awaitAdvertised(all...)

	// A steady fleet writes neither the log nor its records.
	before := c.get(nodes).version()
	check(t, postgres.Exec(database, `ALTER TABLE agents ADD CONSTRAINT untouched CHECK (false) NOT VALID`))
	agents[0].outlasts(4)
	check(t, postgres.Exec(database, `ALTER TABLE agents DROP CONSTRAINT untouched`))
	equal(t, "revision", c.get(nodes).version(), before)

	// Its first server is told, and its new one withdraws what the board no longer advertises.
	hubs[2].asBoard("b").reporting(`{}`)
	agents[1].isClosedWith(websocket.CloseTryAgainLater)
	c.awaitAdvertised(all[0], all[2])

	hubs[1].remove(nodes + "/c")
	agents[2].isClosedWith(websocket.ClosePolicyViolation)
	c.awaitAdvertised(all[0])

	began := time.Now()
	agents[0].isMute.Store(true)
	hubs[1].awaitReady("a", corev1.ConditionUnknown)
	t.Log("a silent board was lost after", time.Since(began).Round(10*time.Millisecond))
	c.awaitAdvertised("!" + all[0])
	agents[0] = hubs[1].asBoard("a").reporting(serving(1, 1883))
	c.awaitAdvertised(all[0])
	hubs[2].remove(c.tokenPathOf("a"))
	agents[0].isClosedWith(websocket.ClosePolicyViolation)
	c.awaitReady("a", corev1.ConditionUnknown)
}

func TestInteropBoardsAreNotTakenBackByWhatComesLate(t *testing.T) {
	t.Parallel()
	hubs := build(t).site(t, postgres.Needed(t), *siteGrace)
	c := hubs[2]
	c.inviter().enrol("a")
	late := hubs[0].asBoard("a").socket(agentPath)
	a := hubs[1].asBoard("a").reporting(serving(2, 1883))
	c.awaitAdvertised("a=192.0.2.2:1883")
	c.awaitReady("a", corev1.ConditionTrue)
	before := c.get(nodes).version()
	check(t, late.WriteMessage(websocket.TextMessage, []byte(serving(1, 1883))))
	var err error
	for err == nil {
		_, _, err = late.ReadMessage()
	}
	equal(t, "the late socket's end", fmt.Sprint(err), "websocket: close 1013: another server has taken this board")
	equal(t, "Nodes written", c.changesSince(before, nodes), "")

	// A webhook holds up the writes for a report, as a freeze would, while the board takes it back at another server.
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	hooks := serveHooks(t, func(call *hookCall) {
		if strings.Contains(string(call.Object.Raw), "192.0.2.3") {
			arrived <- struct{}{}
			call.holdUntil(release)
		}
	})
	hubs[1].configure(validatingHooks, "slow", hooks.hook("slow", "UPDATE", "nodes/status endpoints"))
	a.report(serving(3, 1883))
	<-arrived
	<-arrived
	moved := c.asBoard("a").reporting(serving(2, 1883))
	a.isClosedWith(websocket.CloseTryAgainLater)
	close(release)
	moved.outlasts(1)
	equal(t, "Nodes written", c.changesSince(before, nodes), "")
	equal(t, "mqtt was written", strings.Contains(c.changesSince(before, defaultEndpoints), "mqtt"), false)
}

func TestInteropBoardsWithoutRecordsAreTakenOnAtAStart(t *testing.T) {
	t.Parallel()
	b, database := build(t), postgres.Needed(t)
	hubs := b.site(t, database, *siteGrace)
	inviter := hubs[0].inviter()
	for i, name := range []string{"back", "dead"} {
		inviter.enrol(name).reporting(serving(i+1, 1883))
		hubs[0].awaitReady(name, corev1.ConditionTrue)
	}
	hubs[0].awaitAdvertised("back=192.0.2.1:1883", "dead=192.0.2.2:1883")
	before := hubs[0].get(nodes).version()
	for _, h := range hubs {
		h.signal(syscall.SIGKILL)
	}
	check(t, postgres.Exec(database, `DELETE FROM agents`)) // as a restore leaves it

	hubs = b.site(t, database, *siteGrace)
	c := hubs[2]
	c.asBoard("back").reporting(serving(1, 1883))
	c.awaitAdvertised("back=192.0.2.1:1883", "!dead=192.0.2.2:1883")
	c.awaitReady("dead", corev1.ConditionUnknown)
	equal(t, "Nodes written", c.changesSince(before, nodes), "dead")
	equal(t, "writes of mqtt", strings.Count(c.changesSince(before, defaultEndpoints), "mqtt"), 1)
}

func TestInteropBoardsThatJoinAtOnceOnSeveralServersHaveOneWinner(t *testing.T) {
	t.Parallel()
	hubs := build(t).site(t, postgres.Needed(t), *siteGrace)
	invitation := hubs[0].inviter().config.BearerToken
	for round := range 10 {
		// Each of two boards asks each server for the same name.
		name, codes := fmt.Sprint("n", round), make([]int, 6)
		var joins sync.WaitGroup
		for i := range codes {
			inviter := hubs[i%3].withToken(invitation)
			joins.Go(func() {
				codes[i] = must(inviter.try(http.MethodPost, joinPath, joinBody(name, fmt.Sprint(name, "-", i/3)))).code
			})
		}
		joins.Wait()
		winner := 0
		if codes[0] == http.StatusConflict {
			winner = 1
		}
		for i, code := range codes {
			equal(t, fmt.Sprint("the codes ", codes, " are right"), i/3 == winner && code/100 == 2 || i/3 != winner && code == http.StatusConflict, true)
			_, admitted, _ := hubs[i%3].withToken(fmt.Sprint(name, "-", i/3)).dial(agentPath)
			equal(t, "the board is let in", admitted != http.StatusUnauthorized, i/3 == winner)
		}
	}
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
	countReady := func() int { return strings.Count(string(c.read(nodes).body), "AgentConnected") }
	eventually(t, "all are ready and advertised", func() bool { return len(c.advertised()) == count && countReady() == count })

	before, began := c.get(nodes).version(), time.Now()
	boards[0].die()
	hubs[0].signal(syscall.SIGKILL)
	eventually(t, "all have moved", func() bool {
		return hubs[1].scrape()["coracle_connected_agents"]+c.scrape()["coracle_connected_agents"] == count-1
	})
	t.Log("the boards had moved after", time.Since(began).Round(10*time.Millisecond))
	c.awaitReady("b0", corev1.ConditionUnknown)
	t.Log("the one that died with the server was lost after", time.Since(began).Round(10*time.Millisecond))
	boards[1].outlasts(t, 1)
	equal(t, "Nodes written", c.changesSince(before, nodes), "b0")
	equal(t, "writes of mqtt", strings.Count(c.changesSince(before, defaultEndpoints), "mqtt"), 1)
}
