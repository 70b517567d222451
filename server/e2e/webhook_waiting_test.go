package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

const heldOnly = `"objectSelector":{"matchLabels":{"held":"yes"}}`

// later makes a request in the background, and gives its status code.
func (c *cluster) later(method, path, body string, headers ...string) <-chan int {
	code := make(chan int, 1)
	go func() {
		got, _ := c.try(method, path, body, headers...)
		code <- got.code
	}()
	return code
}

func heldObject(name string, size int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"held":"yes"}},"data":{"v":%q}}`, name, strings.Repeat("x", size))
}

func TestAHungWebhookHoldsUpOnlyItsOwnRequestsAndOnlySoManyOfThem(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{MaxRequestsInFlight: 1})
	arrived, release := make(chan struct{}, 100), make(chan struct{}, 100)
	hooks := serveHooks(t, func(call *hookCall) {
		if call.hook == "hung" {
			arrived <- struct{}{}
			call.holdUntil(release)
		}
	})
	const large = 300 << 10
	c.create(configMaps, heldObject("large", 1000<<10))
	c.create(configMaps, heldObject("small", 1))
	c.create(configMaps, withData("free", strings.Repeat("x", large)))
	c.configure(validatingHooks, "hung", hooks.hook("hung", "*", "configmaps", heldOnly), hooks.hook("well", "CREATE", "configmaps"))

	var waiting []<-chan int
	isWaiting := func(code <-chan int) bool {
		select {
		case <-arrived:
			waiting = append(waiting, code)
			return true
		case got := <-code:
			equal(t, "the code of a request that does not wait", got, http.StatusTooManyRequests)
			return false
		}
	}
	equal(t, "a delete of a collection is waiting", isWaiting(c.later(http.MethodDelete, configMaps+"?fieldSelector=metadata.name=small", "")), true)
	for range 4 { // which is the whole budget for large objects
		equal(t, "a delete is waiting", isWaiting(c.later(http.MethodDelete, configMaps+"/large?dryRun=All", "")), true)
	}
	for isWaiting(c.later(http.MethodPost, configMaps+"?dryRun=All", heldObject("new", large))) {
		equal(t, "the waiting requests are bounded", len(waiting) < 25, true)
	}
	equal(t, "more are waiting than any gate has places", len(waiting) > 9, true)

	c.create(configMaps, named("other"))
	c.create(configMaps, withData("other-large", strings.Repeat("x", large)))
	c.patch(configMaps+"/free", `{"data":{"v":"short"}}`)
	c.remove(validatingHooks + "/hung")
	c.create(configMaps, heldObject("unchecked", 1))
	for range waiting { // one at a time, since there is one place to come back to
		release <- struct{}{}
		eventually(t, "a request has ended", func() bool {
			for _, code := range waiting {
				if len(code) > 0 {
					equal(t, "it succeeded", <-code < http.StatusMultipleChoices, true)
					return true
				}
			}
			return false
		})
	}
}

func TestWritersOfOneObjectDoNotQueueBehindAWebhook(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	arrived, release := make(chan struct{}, 100), make(chan struct{}, 100)
	hooks := serveHooks(t, func(call *hookCall) { arrived <- struct{}{}; call.holdUntil(release) })
	c.create(configMaps, named("a"))
	c.configure(mutatingHooks, "slow", hooks.hook("slow", "UPDATE", "configmaps", heldOnly))
	write := func(key string) <-chan int {
		return c.later(http.MethodPatch, configMaps+"/a", fmt.Sprintf(`{"metadata":{"labels":{"held":"yes"}},"data":{%q:""}}`, key), mergePatch)
	}
	first, second := write("first"), write("second")
	eventually(t, "both are waiting", func() bool { return len(arrived) == 2 })
	c.patch(configMaps+"/a", `{"data":{"third":""}}`)
	for want := 3; want <= 4; want++ {
		release <- struct{}{} // the longest waiting goes first
		eventually(t, "a loser is waiting again", func() bool { return len(arrived) == want })
	}
	close(release)
	equal(t, "codes", [2]int{<-first, <-second}, [2]int{http.StatusOK, http.StatusOK})
	equal(t, "keys", len(c.get(configMaps+"/a").Data), 3)
}

func TestAWebhookMayWriteTheObjectThatItIsAskedAbout(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{MaxRequestsInFlight: 1})
	var writes atomic.Int64
	hooks := serveHooks(t, func(call *hookCall) {
		if n := writes.Add(1); n == 1 || call.Name == "restless" {
			if got, _ := c.try(http.MethodPatch, configMaps+"/"+call.Name, fmt.Sprintf(`{"data":{"n":"%d"}}`, n), mergePatch); got.code != http.StatusOK {
				call.deny(nil)
			}
		}
	})
	c.create(configMaps, named("calm"))
	c.create(configMaps, named("restless"))
	c.configure(mutatingHooks, "back", hooks.hook("back", "UPDATE", "configmaps", heldOnly))
	const label = `{"metadata":{"labels":{"held":"yes"}}}`
	equal(t, "the webhook's write", c.patch(configMaps+"/calm", label).Data["n"], "1")
	c.expect(http.StatusConflict, http.MethodPatch, configMaps+"/restless", label, mergePatch)
}

func TestControllersWorkAroundAWebhookAndTryAgain(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{EventTTL: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	var hung, denials atomic.Int64
	release := make(chan struct{})
	hooks := serveHooks(t, func(call *hookCall) {
		switch {
		case call.Name == "hung", call.Namespace == "hung":
			hung.Add(1)
			call.holdUntil(release)
		case call.Name == "denied" && denials.Add(1) < 3, call.Kind.Kind == "Event", call.UserInfo.Username != "system:apiserver":
			call.deny(nil)
		}
	})
	c.configure(validatingHooks, "v", hooks.hook("deletes", "DELETE", "configmaps events"), hooks.hook("accounts", "CREATE", "serviceaccounts"))
	const gone = `{"apiVersion":"v1","kind":"ConfigMap","name":"gone","uid":"1"}`
	c.create(configMaps, owned("hung", gone))
	c.create("/api/v1/namespaces", named("hung"))
	eventually(t, "two controllers are waiting", func() bool { return hung.Load() == 2 })

	c.create(configMaps, owned("denied", gone))
	c.create("/api/v1/namespaces", named("free"))
	c.create("/api/v1/namespaces/default/events", `{"metadata":{"name":"e"},"involvedObject":{"namespace":"default"}}`)
	c.awaitCode(http.StatusNotFound, configMaps+"/denied")
	c.awaitCode(http.StatusOK, "/api/v1/namespaces/free/serviceaccounts/default")
	c.awaitCode(http.StatusNotFound, "/api/v1/namespaces/default/events/e")
	close(release)
	c.awaitCode(http.StatusNotFound, configMaps+"/hung")
	c.awaitCode(http.StatusOK, "/api/v1/namespaces/hung/serviceaccounts/default")
	equal(t, "calls that hung, none of which timed out", hung.Load(), 2)
}

func TestTheStartDoesNotWaitForAWebhookNorGoAroundIt(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	release := make(chan struct{})
	hooks := serveHooks(t, func(call *hookCall) { calls.Add(1); call.holdUntil(release) })
	config := server.Config{DataDir: t.TempDir()}
	const binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:basic-user"
	c := start(t, config)
	c.remove(binding)
	c.configure(mutatingHooks, "m", hooks.hook("m", "CREATE", "clusterrolebindings"))
	c.stop()

	c = start(t, config)
	eventually(t, "the webhook is asked", func() bool { return calls.Load() > 0 })
	c.expect(http.StatusNotFound, http.MethodGet, binding, "")
	close(release)
	c.awaitCode(http.StatusOK, binding)
	equal(t, "calls", calls.Load(), 1)
}
