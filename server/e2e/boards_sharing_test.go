//go:build interop

package e2e

import (
	"crypto/rand"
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

	// A board's new server withdraws what it no longer advertises, though it has had nothing to do with those Endpoints.
	agents[1].report(strings.Replace(serving(2, 80), "mqtt", "web", 1))
	c.awaitValue(defaultEndpoints+"/web", "subsets[0].addresses[0].ip", "192.0.2.2")
	hubs[2].asBoard("b").reporting(`{}`)
	agents[1].isClosedWith(websocket.CloseTryAgainLater)
	c.awaitValue(defaultEndpoints+"/web", "subsets", "")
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
	var unindexable string
	for range 200 {
		unindexable += rand.Text()
	}
	hubs[0].tokenFor("odd", `"user":"system:node:odd","groups":["system:nodes"],"agent":{"nodeUID":"`+unindexable+`"}`)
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
