package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

func TestBoardsShareEndpointsWithOthers(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const theirs = "a=192.0.2.99:1883"
	c.create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"mqtt","labels":{"theirs":"1"}},
		"subsets":[{"addresses":[{"ip":"192.0.2.99","nodeName":"a","targetRef":{"kind":"Node","name":"a"}}],"ports":[{"port":1883}]}]}`)
	inviter := c.inviter()
	a, b := inviter.enrol("a").reporting(serving(1, 1883)), inviter.enrol("b").reporting(serving(2, 8883))
	c.awaitAdvertised(theirs, "a=192.0.2.1:1883", "b=192.0.2.2:8883")

	a.report(strings.Replace(serving(1, 1883), "true", "false", 1))
	c.awaitAdvertised(theirs, "!a=192.0.2.1:1883", "b=192.0.2.2:8883")
	a.report(`{"addresses":[{"type":"InternalIP","address":"192.0.2.3"},{"type":"InternalIP","address":"127.0.0.1"}],"services":[
		{"name":"db","port":1,"ip":"192.0.2.3"},{"name":"mqtt","port":4294969179,"ip":"192.0.2.3"},{"name":"mqtt","port":1,"ip":"127.0.0.1"},
		{"name":"mqtt","port":8883,"ip":"192.0.2.2"},{"name":"mqtt","port":1883,"ip":"192.0.2.3","ready":true},{"name":"mqtt","port":1883,"ip":"192.0.2.3"}]}`)
	a.isTold("does not allow", "no port", "others can reach", "not one of this board's", "twice")
	c.awaitAdvertised(theirs, "a=192.0.2.3:1883", "b=192.0.2.2:8883")
	c.isRefused(http.StatusNotFound, "/api/v1/namespaces/default/endpoints/db")
	b.report(`{}`)
	c.awaitAdvertised(theirs, "a=192.0.2.3:1883")
	c.has(mqttEndpoints, "metadata.labels.theirs", "1")

	for _, edit := range []string{
		`{"op":"replace","path":"/subsets/1/addresses/0/ip","value":"192.0.2.50"}`,
		`{"op":"replace","path":"/subsets/1/addresses/0/nodeName","value":"b"}`,
		`{"op":"replace","path":"/subsets/1/ports/0/port","value":9}`,
		`{"op":"remove","path":"/subsets/1"}`,
	} {
		c.expect(http.StatusOK, http.MethodPatch, mqttEndpoints, "["+edit+"]", "Content-Type: application/json-patch+json")
		c.awaitAdvertised(theirs, "a=192.0.2.3:1883")
	}
	c.remove(mqttEndpoints)
	c.awaitAdvertised("a=192.0.2.3:1883")
}

func TestBoardsLeaveTheEndpointsOfASelectorAlone(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{NodeGracePeriod: shortGrace})
	const services = "/api/v1/namespaces/default/services"
	c.create(services, `{"metadata":{"name":"mqtt"},"spec":{"selector":{"app":"mqtt"},"ports":[{"name":"plain","port":1883}]}}`)
	c.awaitCode(http.StatusOK, mqttEndpoints)
	before := c.get(mqttEndpoints).version()
	a := c.inviter().enrol("a").reporting(serving(1, 1883))
	a.isTold("selector")
	a.reporting(serving(1, 1883)).isTold("selector")
	equal(t, "version", c.get(mqttEndpoints).version(), before)

	c.patch(services+"/mqtt", `{"spec":{"selector":null}}`)
	c.awaitAdvertised("a=192.0.2.1:1883")
	c.has(mqttEndpoints, "subsets[0].ports[0].name", "plain")
}

func TestABoardIsAdvertisedOnceItsNamespaceExists(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.tokenFor("invitation", joinSpec(`{"advertise":["mqtt"],"namespace":"shed"}`)).enrol("a").reporting(serving(1, 1883)).isTold("shed")
	c.create("/api/v1/namespaces", named("shed"))
	c.awaitValue("/api/v1/namespaces/shed/endpoints/mqtt", "subsets[0].addresses[0].ip", "192.0.2.1")
	c.isRefused(http.StatusNotFound, mqttEndpoints)
}

func TestAStartFinishesWhatAPowerCutLeftOfBoards(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	// This is what a power cut just after the delete of a Node leaves.
	c.create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"mqtt","labels":{"coracle.internal/agents":"true"}},"subsets":[{"ports":[{"port":1}],
		"addresses":[{"ip":"192.0.2.1","nodeName":"a","targetRef":{"kind":"Node","name":"a","uid":"1","fieldPath":"agent"}},{"ip":"192.0.2.99"}]}]}`)
	// And this is what one leaves just after the removal of a mark.
	uid := c.create(nodes, named("b")).Metadata.UID
	c.tokenFor("b", fmt.Sprintf(`"user":"system:node:b","groups":["system:nodes"],"agent":{"nodeUID":%q}`, uid))
	c.stop()
	c = start(t, config)
	c.awaitAdvertised("=192.0.2.99:1")
	c.awaitValue(nodes+"/b", "metadata.labels", fmt.Sprintf(`{"coracle.internal/agent":%q}`, uid))
}

func TestConcurrentArrivalsShareWritesOfTheirEndpoints(t *testing.T) {
	t.Parallel()
	const count = 60
	c := start(t, server.Config{})
	inviter, changes := c.inviter(), c.watchSocket("/api/v1/namespaces/default/endpoints?watch=true&fieldSelector=metadata.name=mqtt")
	for i := range count {
		inviter.enrol(fmt.Sprint("board-", i))
	}
	began := time.Now()
	for i := range count {
		c.asBoard(fmt.Sprint("board-", i)).reporting(serving(i+1, 1883))
	}
	eventually(t, "all are advertised", func() bool { return len(c.advertised()) == count })
	last, writes := c.get(mqttEndpoints).version(), 1
	for seen := changes.expect("ADDED", "mqtt"); seen.version() != last; seen = changes.expect("MODIFIED", "mqtt") {
		writes++
	}
	const leastRest = 250 * time.Millisecond // after each write, so a slow machine makes more of them
	equal(t, fmt.Sprintf("%d writes are few", writes), writes <= 1+int(time.Since(began)/leastRest), true)
}
