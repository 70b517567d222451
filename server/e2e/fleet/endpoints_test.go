package fleet

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestBoardsShareEndpointsWithOthers(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const theirs = "a=192.0.2.99:1883"
	c.Create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"mqtt","labels":{"theirs":"1"}},
		"subsets":[{"addresses":[{"ip":"192.0.2.99","nodeName":"a","targetRef":{"kind":"Node","name":"a"}}],"ports":[{"port":1883}]}]}`)
	inviter := c.WithJoinToken()
	a, b := inviter.Join("a").ConnectAgent(e2e.HealthyReport(1, 1883)), inviter.Join("b").ConnectAgent(e2e.HealthyReport(2, 8883))
	c.AwaitAdvertised(theirs, "a=192.0.2.1:1883", "b=192.0.2.2:8883")

	a.Report(strings.Replace(e2e.HealthyReport(1, 1883), "true", "false", 1))
	c.AwaitAdvertised(theirs, "!a=192.0.2.1:1883", "b=192.0.2.2:8883")
	a.Report(`{"addresses":[{"type":"InternalIP","address":"192.0.2.3"},{"type":"InternalIP","address":"127.0.0.1"}],"services":[
		{"name":"db","port":1,"ip":"192.0.2.3"},{"name":"mqtt","port":4294969179,"ip":"192.0.2.3"},
		{"name":"mqtt","port":1,"ip":"127.0.0.1"},{"name":"mqtt","port":8883,"ip":"192.0.2.2"},
		{"name":"mqtt","port":1883,"ip":"192.0.2.3","ready":true},{"name":"mqtt","port":1883,"ip":"192.0.2.3"}]}`)
	a.ExpectProblems("does not allow", "no port", "others can reach", "not one of this board's", "twice")
	c.AwaitAdvertised(theirs, "a=192.0.2.3:1883", "b=192.0.2.2:8883")
	c.ExpectGet(http.StatusNotFound, "/api/v1/namespaces/default/endpoints/db")
	b.Report(`{}`)
	c.AwaitAdvertised(theirs, "a=192.0.2.3:1883")
	c.ExpectFields(e2e.MQTTEndpoints, "metadata.labels.theirs", "1")

	for _, edit := range []string{
		`{"op":"replace","path":"/subsets/1/addresses/0/ip","value":"192.0.2.50"}`,
		`{"op":"replace","path":"/subsets/1/addresses/0/nodeName","value":"b"}`,
		`{"op":"replace","path":"/subsets/1/ports/0/port","value":9}`,
		`{"op":"remove","path":"/subsets/1"}`,
	} {
		c.Expect(http.StatusOK, http.MethodPatch, e2e.MQTTEndpoints, "["+edit+"]", "Content-Type: application/json-patch+json")
		c.AwaitAdvertised(theirs, "a=192.0.2.3:1883")
	}
	c.Delete(e2e.MQTTEndpoints)
	c.AwaitAdvertised("a=192.0.2.3:1883")
}

func TestBoardsLeaveTheEndpointsOfASelectorAlone(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{NodeGracePeriod: e2e.ShortGrace})
	const services = "/api/v1/namespaces/default/services"
	c.Create(services, `{"metadata":{"name":"mqtt"},"spec":{"selector":{"app":"mqtt"},"ports":[{"name":"plain","port":1883}]}}`)
	c.AwaitCode(http.StatusOK, e2e.MQTTEndpoints)
	before := c.Get(e2e.MQTTEndpoints).Version()
	a := c.WithJoinToken().Join("a").ConnectAgent(e2e.HealthyReport(1, 1883))
	a.ExpectProblems("selector")
	a.ConnectAgent(e2e.HealthyReport(1, 1883)).ExpectProblems("selector")
	e2e.Equal(t, "version", c.Get(e2e.MQTTEndpoints).Version(), before)

	c.Patch(services+"/mqtt", `{"spec":{"selector":null}}`)
	c.AwaitAdvertised("a=192.0.2.1:1883")
	c.ExpectFields(e2e.MQTTEndpoints, "subsets[0].ports[0].name", "plain")
}

func TestABoardIsAdvertisedOnceItsNamespaceExists(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.TokenFor("invitation", e2e.JoinSpec(`{"advertise":["mqtt"],"namespace":"shed"}`)).Join("a").ConnectAgent(e2e.HealthyReport(1, 1883)).
		ExpectProblems("shed")
	c.Create("/api/v1/namespaces", e2e.Named("shed"))
	c.AwaitValue("/api/v1/namespaces/shed/endpoints/mqtt", "subsets[0].addresses[0].ip", "192.0.2.1")
	c.ExpectGet(http.StatusNotFound, e2e.MQTTEndpoints)
}

func TestAStartFinishesWhatAPowerCutLeftOfBoards(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	// This is what a power cut just after the delete of a Node leaves.
	c.Create("/api/v1/namespaces/default/endpoints",
		`{"metadata":{"name":"mqtt","labels":{"coracle.internal/agents":"true"}},"subsets":[{"ports":[{"port":1}],
		"addresses":[{"ip":"192.0.2.1","nodeName":"a","targetRef":{"kind":"Node","name":"a","uid":"1","fieldPath":"agent"}},
			{"ip":"192.0.2.99"}]}]}`)
	// And this is what one leaves just after the removal of a mark.
	uid := c.Create(e2e.Nodes, e2e.Named("b")).Metadata.UID
	c.TokenFor("b", fmt.Sprintf(`"user":"system:node:b","groups":["system:nodes"],"agent":{"nodeUID":%q}`, uid))
	c.Stop()
	c = e2e.Start(t, config)
	c.AwaitAdvertised("=192.0.2.99:1")
	c.AwaitValue(e2e.Nodes+"/b", "metadata.labels", fmt.Sprintf(`{"coracle.internal/agent":%q}`, uid))
}

func TestConcurrentArrivalsShareWritesOfTheirEndpoints(t *testing.T) {
	t.Parallel()
	const count = 60
	c := e2e.Start(t, server.Config{})
	inviter, changes := c.WithJoinToken(), c.WatchSocket("/api/v1/namespaces/default/endpoints?watch=true&fieldSelector=metadata.name=mqtt")
	for i := range count {
		inviter.Join(fmt.Sprint("board-", i))
	}
	began := time.Now()
	for i := range count {
		c.AsBoard(fmt.Sprint("board-", i)).ConnectAgent(e2e.HealthyReport(i+1, 1883))
	}
	e2e.Eventually(t, "all are advertised", func() bool { return len(c.Advertised()) == count })
	last, writes := c.Get(e2e.MQTTEndpoints).Version(), 1
	for seen := changes.Expect("ADDED", "mqtt"); seen.Version() != last; seen = changes.Expect("MODIFIED", "mqtt") {
		writes++
	}
	const leastRest = 250 * time.Millisecond // after each write, so a slow machine makes more of them
	e2e.Equal(t, fmt.Sprintf("%d writes are few", writes), writes <= 1+int(time.Since(began)/leastRest), true)
}
