//go:build interop

package fleet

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
	"github.com/coracle/coracle/server/e2e"
)

var gracePeriod = flag.Duration("grace", 6*time.Second, "the grace period of the servers that boards move between")

// timeToReturn is how long a server waits for a board to reconnect.
func timeToReturn() time.Duration { return max(*gracePeriod, 10*time.Second) }

const defaultEndpoints = "/api/v1/namespaces/default/endpoints"

// serverFailures are the ways in which a server fails its boards, each with the way in which it recovers, if it does.
func serverFailures() map[string]struct{ begin, end func(serverProcess) } {
	return map[string]struct{ begin, end func(serverProcess) }{
		"killed":  {begin: func(h serverProcess) { h.signal(syscall.SIGKILL) }},
		"stopped": {begin: func(h serverProcess) { h.signal(syscall.SIGTERM) }},
		"frozen":  {func(h serverProcess) { h.signal(syscall.SIGSTOP) }, func(h serverProcess) { h.signal(syscall.SIGCONT) }},
		"cut off": {
			func(h serverProcess) { h.toDatabase.IsDown.Store(true); h.toDatabase.Silences.Add(1) },
			func(h serverProcess) { h.toDatabase.Cut(); h.toDatabase.IsDown.Store(false) },
		},
	}
}

func TestInteropBoardsOutlastTheirServer(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	for name, mishap := range serverFailures() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			servers := startServers(t, b, postgres.Needed(t), *gracePeriod)
			failing, next, c := servers[0], servers[1], servers[2]
			inviter := c.WithJoinToken()
			env, _ := e2e.AgentSettings(t, strings.Join(urlsOf(servers), ","))
			b.Agent(t, env, "--token", e2e.CLI{T: t, Kubeconfig: c.Kubeconfig}.JoinToken("")).AwaitConnected()
			for _, name := range []string{"moving", "settled", "doomed"} {
				inviter.Join(name)
			}
			moving := startRoamingAgent(servers, "moving", e2e.HealthyReport(1, 1883))
			settled := startRoamingAgent(servers[2:], "settled", e2e.HealthyReport(2, 1883))
			doomed := startRoamingAgent(servers[:1], "doomed", e2e.HealthyReport(3, 1883))
			c.AwaitAdvertised("moving=192.0.2.1:1883", "settled=192.0.2.2:1883", "doomed=192.0.2.3:1883")
			for _, name := range []string{"board-1", "moving", "settled", "doomed"} {
				c.AwaitReady(name, corev1.ConditionTrue)
			}
			failing.awaitAgents(3)

			before := c.Get(e2e.Nodes).Version()
			w := e2e.WatchNodes(t, c.ClientAt(urlsOf(servers)...), client.WatchOptions{
				ResourceVersion: before, PingInterval: 2 * time.Second,
			})
			w.Expect("CONNECTED")

			began := time.Now()
			doomed.die()
			last := failing.AsBoard("doomed").Socket(e2e.AgentPath)
			mishap.begin(failing)
			_ = last.WriteMessage(websocket.TextMessage, []byte(e2e.HealthyReport(3, 1883))) // a frozen server finds it when it wakes
			next.awaitAgents(2)
			t.Log("the boards had moved after", time.Since(began).Round(10*time.Millisecond))
			w.Expect("DISCONNECTED", "CONNECTED", "MODIFIED doomed")
			c.AwaitReady("doomed", corev1.ConditionUnknown)
			t.Log("the one that died with the server was lost after", time.Since(began).Round(10*time.Millisecond))
			c.AwaitAdvertised("moving=192.0.2.1:1883", "settled=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
			settled.awaitPings(t, 1)
			e2e.Equal(t, "Nodes written", changesSince(c.Cluster, before, e2e.Nodes), "doomed")
			e2e.Equal(t, "writes of mqtt", strings.Count(changesSince(c.Cluster, before, defaultEndpoints), "mqtt"), 1)
			if mishap.end == nil {
				return
			}

			// What the failed server remembers of both boards is now wrong.
			moving.die()
			moving = startRoamingAgent(servers[1:], "moving", e2e.HealthyReport(4, 1883))
			c.AwaitAdvertised("moving=192.0.2.4:1883", "settled=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
			c.AwaitValue(e2e.Nodes+"/moving", "status.addresses[0].address", "192.0.2.4")
			before = c.Get(e2e.Nodes).Version()
			mishap.end(failing)
			failing.awaitDatabase()
			moving.awaitPings(t, 1+int64(timeToReturn()/(*gracePeriod/3)))
			e2e.Equal(t, "Nodes written after the recovery", changesSince(c.Cluster, before, e2e.Nodes), "")
			e2e.Equal(t, "mqtt was written after the recovery",
				strings.Contains(changesSince(c.Cluster, before, defaultEndpoints), "mqtt"), false)
			failing.awaitAgents(0)
		})
	}
}

func TestInteropBoardsOutlastTheDatabase(t *testing.T) {
	t.Parallel()
	b, database := e2e.Build(t), postgres.Own(t)
	servers := startServers(t, b, database.URL, *gracePeriod)
	c, inviter := servers[0], servers[0].WithJoinToken()
	env, _ := e2e.AgentSettings(t, strings.Join(urlsOf(servers), ","))
	a := b.Agent(t, env, "--token", e2e.CLI{T: t, Kubeconfig: c.Kubeconfig}.JoinToken(""))
	var boards []*roamingAgent
	for i, name := range []string{"a", "b", "doomed"} {
		inviter.Join(name)
		boards = append(boards, startRoamingAgent(startingAt(servers, i), name, e2e.HealthyReport(i+1, 1883)))
		c.AwaitReady(name, corev1.ConditionTrue)
	}
	c.AwaitReadiness("board-1", corev1.ConditionTrue)
	c.AwaitAdvertised("a=192.0.2.1:1883", "b=192.0.2.2:1883", "doomed=192.0.2.3:1883")
	before := c.Get(e2e.Nodes).Version()

	e2e.Check(t, database.Crash())
	e2e.Check(t, database.Resume())
	boards[0].awaitPings(t, 4)

	// This outage goes on for longer than the servers wait for any board.
	e2e.Check(t, database.Stop())
	a.Log.Await(t, "lost its database", "unavailable")
	boards[2].die()
	for refused := time.Now(); time.Since(refused) < timeToReturn()+time.Second; time.Sleep(time.Second) {
		c.Expect(http.StatusServiceUnavailable, http.MethodGet, e2e.Nodes, "")
	}
	e2e.Check(t, database.Resume())
	c.awaitDatabase()
	c.AwaitAdvertised("a=192.0.2.1:1883", "b=192.0.2.2:1883", "!doomed=192.0.2.3:1883")
	c.AwaitReady("doomed", corev1.ConditionUnknown)
	boards[0].awaitPings(t, 1)
	e2e.Equal(t, "Nodes written", changesSince(c.Cluster, before, e2e.Nodes), "doomed")
	e2e.Equal(t, "writes of mqtt", strings.Count(changesSince(c.Cluster, before, defaultEndpoints), "mqtt"), 1)
}

// This test is not parallel, since it needs the whole machine.
func TestInteropAThousandBoardsMoveAtOnce(t *testing.T) {
	const count = 1000
	servers := startServers(t, e2e.Build(t), postgres.Needed(t), 15*time.Second)
	c, inviter := servers[2], servers[2].WithJoinToken()
	var boards []*roamingAgent
	for i := range count {
		name := fmt.Sprint("b", i)
		inviter.Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody(name, "secret-of-"+name))
		boards = append(boards, startRoamingAgent(servers, name, e2e.HealthyReport(1, 1883)))
	}
	boards[count-1].awaitPings(t, 1)
	e2e.Eventually(t, "all are ready and advertised", func() bool {
		return len(c.Advertised()) == count && strings.Count(string(c.Read(e2e.Nodes).Body), "AgentConnected") == count
	})
	servers[0].awaitAgents(count)

	before, began := c.Get(e2e.Nodes).Version(), time.Now()
	boards[0].die()
	servers[0].signal(syscall.SIGKILL)
	for _, b := range boards[1:] {
		e2e.Eventually(t, b.name+" has moved", func() bool { return b.sockets.Load() > 1 })
	}
	t.Log("the boards had moved after", time.Since(began).Round(10*time.Millisecond))
	c.AwaitValue(e2e.Nodes+"/b0", "status.conditions[0].status", "Unknown")
	t.Log("the one that died with the server was lost after", time.Since(began).Round(10*time.Millisecond))
	boards[1].awaitPings(t, 1)
	c.awaitDatabase()
	e2e.Equal(t, "Nodes written", changesSince(c.Cluster, before, e2e.Nodes), "b0")
	e2e.Equal(t, "writes of mqtt", strings.Count(changesSince(c.Cluster, before, defaultEndpoints), "mqtt"), 1)
}
