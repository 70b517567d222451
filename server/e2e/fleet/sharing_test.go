//go:build interop

package fleet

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
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropBoardsOnSeveralServersShareEndpoints(t *testing.T) {
	t.Parallel()
	database := postgres.Needed(t)
	servers := startServers(t, e2e.Build(t), database, *gracePeriod)
	c, inviter := servers[0], servers[0].WithJoinToken()
	var agents []*e2e.ScriptedAgent
	for i, name := range []string{"a", "b", "c"} {
		inviter.Join(name)
		agents = append(agents, servers[i].AsBoard(name).ConnectAgent(e2e.HealthyReport(i+1, 1883)))
		c.AwaitReady(name, corev1.ConditionTrue)
	}
	all := []string{"a=192.0.2.1:1883", "b=192.0.2.2:1883", "c=192.0.2.3:1883"}
	c.AwaitAdvertised(all...)
	c.Delete(e2e.MQTTEndpoints)
	c.AwaitAdvertised(all...)

	// A steady fleet writes neither the log nor its records.
	before := c.Get(e2e.Nodes).Version()
	e2e.Check(t, postgres.Exec(database, `ALTER TABLE agents ADD CONSTRAINT untouched CHECK (false) NOT VALID`))
	agents[0].AwaitPings(4)
	e2e.Check(t, postgres.Exec(database, `ALTER TABLE agents DROP CONSTRAINT untouched`))
	e2e.Equal(t, "revision", c.Get(e2e.Nodes).Version(), before)

	// A board's new server withdraws what it no longer advertises, though it has had nothing to do with those Endpoints.
	agents[1].Report(strings.Replace(e2e.HealthyReport(2, 80), "mqtt", "web", 1))
	c.AwaitValue(defaultEndpoints+"/web", "subsets[0].addresses[0].ip", "192.0.2.2")
	servers[2].AsBoard("b").ConnectAgent(`{}`)
	agents[1].ExpectClose(websocket.CloseTryAgainLater)
	c.AwaitValue(defaultEndpoints+"/web", "subsets", "")
	c.AwaitAdvertised(all[0], all[2])

	servers[1].Delete(e2e.Nodes + "/c")
	agents[2].ExpectClose(websocket.ClosePolicyViolation)
	c.AwaitAdvertised(all[0])

	began := time.Now()
	agents[0].IsMute.Store(true)
	servers[1].AwaitReady("a", corev1.ConditionUnknown)
	t.Log("a silent board was lost after", time.Since(began).Round(10*time.Millisecond))
	c.AwaitAdvertised("!" + all[0])
	agents[0] = servers[1].AsBoard("a").ConnectAgent(e2e.HealthyReport(1, 1883))
	c.AwaitAdvertised(all[0])
	servers[2].Delete(c.TokenPathOf("a"))
	agents[0].ExpectClose(websocket.ClosePolicyViolation)
	c.AwaitReady("a", corev1.ConditionUnknown)
}

func TestInteropBoardsAreNotTakenBackByWhatComesLate(t *testing.T) {
	t.Parallel()
	servers := startServers(t, e2e.Build(t), postgres.Needed(t), *gracePeriod)
	c := servers[2]
	c.WithJoinToken().Join("a")
	late := servers[0].AsBoard("a").Socket(e2e.AgentPath)
	a := servers[1].AsBoard("a").ConnectAgent(e2e.HealthyReport(2, 1883))
	c.AwaitAdvertised("a=192.0.2.2:1883")
	c.AwaitReady("a", corev1.ConditionTrue)
	before := c.Get(e2e.Nodes).Version()
	e2e.Check(t, late.WriteMessage(websocket.TextMessage, []byte(e2e.HealthyReport(1, 1883))))
	var err error
	for err == nil {
		_, _, err = late.ReadMessage()
	}
	e2e.Equal(t, "the late socket's end", fmt.Sprint(err), "websocket: close 1013: another server has taken this board")
	e2e.Equal(t, "Nodes written", changesSince(c.Cluster, before, e2e.Nodes), "")

	// A webhook holds up the writes for a report, as a freeze would, while the board takes it back at another server.
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		if strings.Contains(string(call.Object.Raw), "192.0.2.3") {
			arrived <- struct{}{}
			call.HoldUntil(release)
		}
	})
	servers[1].ConfigureWebhooks(e2e.ValidatingWebhooks, "slow", hooks.Webhook("slow", "UPDATE", "nodes/status endpoints"))
	a.Report(e2e.HealthyReport(3, 1883))
	<-arrived
	<-arrived
	moved := c.AsBoard("a").ConnectAgent(e2e.HealthyReport(2, 1883))
	a.ExpectClose(websocket.CloseTryAgainLater)
	close(release)
	moved.AwaitPings(1)
	e2e.Equal(t, "Nodes written", changesSince(c.Cluster, before, e2e.Nodes), "")
	e2e.Equal(t, "mqtt was written", strings.Contains(changesSince(c.Cluster, before, defaultEndpoints), "mqtt"), false)
}

func TestInteropBoardsWithoutRecordsAreTakenOnAtAStart(t *testing.T) {
	t.Parallel()
	b, database := e2e.Build(t), postgres.Needed(t)
	servers := startServers(t, b, database, *gracePeriod)
	inviter := servers[0].WithJoinToken()
	for i, name := range []string{"back", "dead"} {
		inviter.Join(name).ConnectAgent(e2e.HealthyReport(i+1, 1883))
		servers[0].AwaitReady(name, corev1.ConditionTrue)
	}
	servers[0].AwaitAdvertised("back=192.0.2.1:1883", "dead=192.0.2.2:1883")
	var unindexable string
	for range 200 {
		unindexable += rand.Text()
	}
	servers[0].TokenFor("odd", `"user":"system:node:odd","groups":["system:nodes"],"agent":{"nodeUID":"`+unindexable+`"}`)
	before := servers[0].Get(e2e.Nodes).Version()
	for _, h := range servers {
		h.signal(syscall.SIGKILL)
	}
	e2e.Check(t, postgres.Exec(database, `DELETE FROM agents`)) // as a restore leaves it

	servers = startServers(t, b, database, *gracePeriod)
	c := servers[2]
	c.AsBoard("back").ConnectAgent(e2e.HealthyReport(1, 1883))
	c.AwaitAdvertised("back=192.0.2.1:1883", "!dead=192.0.2.2:1883")
	c.AwaitReady("dead", corev1.ConditionUnknown)
	e2e.Equal(t, "Nodes written", changesSince(c.Cluster, before, e2e.Nodes), "dead")
	e2e.Equal(t, "writes of mqtt", strings.Count(changesSince(c.Cluster, before, defaultEndpoints), "mqtt"), 1)
}

func TestInteropBoardsThatJoinAtOnceOnSeveralServersHaveOneWinner(t *testing.T) {
	t.Parallel()
	servers := startServers(t, e2e.Build(t), postgres.Needed(t), *gracePeriod)
	invitation := servers[0].WithJoinToken().Config.BearerToken
	for round := range 10 {
		// Each of two boards asks each server for the same name.
		name, codes := fmt.Sprint("n", round), make([]int, 6)
		var joins sync.WaitGroup
		for i := range codes {
			inviter := servers[i%3].WithToken(invitation)
			joins.Go(func() {
				codes[i] = e2e.Must(inviter.Try(http.MethodPost, e2e.JoinPath, e2e.JoinBody(name, fmt.Sprint(name, "-", i/3)))).Code
			})
		}
		joins.Wait()
		winner := 0
		if codes[0] == http.StatusConflict {
			winner = 1
		}
		for i, code := range codes {
			e2e.Equal(t, fmt.Sprint("the codes ", codes, " are right"), i/3 == winner && code/100 == 2 ||
				i/3 != winner && code == http.StatusConflict, true)
			_, admitted, _ := servers[i%3].WithToken(fmt.Sprint(name, "-", i/3)).Dial(e2e.AgentPath)
			e2e.Equal(t, "the board is let in", admitted != http.StatusUnauthorized, i/3 == winner)
		}
	}
}
