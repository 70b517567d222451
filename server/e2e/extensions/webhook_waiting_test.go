package extensions

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const heldOnly = `"objectSelector":{"matchLabels":{"held":"yes"}}`

// sendInBackground makes a request in the background, and gives its status code.
func sendInBackground(c *e2e.Cluster, method, path, body string, headers ...string) <-chan int {
	code := make(chan int, 1)
	go func() {
		got, _ := c.Try(method, path, body, headers...)
		code <- got.Code
	}()
	return code
}

func heldObject(name string, size int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"held":"yes"}},"data":{"v":%q}}`, name, strings.Repeat("x", size))
}

func TestAHungWebhookHoldsUpOnlyItsOwnRequestsAndOnlySoManyOfThem(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{MaxRequestsInFlight: 1})
	arrived, release := make(chan struct{}, 100), make(chan struct{}, 100)
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		if call.Webhook == "hung" {
			arrived <- struct{}{}
			call.HoldUntil(release)
		}
	})
	const large = 300 << 10
	c.Create(e2e.ConfigMaps, heldObject("large", 1000<<10))
	c.Create(e2e.ConfigMaps, heldObject("small", 1))
	c.Create(e2e.ConfigMaps, e2e.WithData("free", strings.Repeat("x", large)))
	c.ConfigureWebhooks(e2e.ValidatingWebhooks, "hung", hooks.Webhook("hung", "*", "configmaps", heldOnly),
		hooks.Webhook("well", "CREATE", "configmaps"))

	var waiting []<-chan int
	isWaiting := func(code <-chan int) bool {
		select {
		case <-arrived:
			waiting = append(waiting, code)
			return true
		case got := <-code:
			e2e.Equal(t, "the code of a request that does not wait", got, http.StatusTooManyRequests)
			return false
		}
	}
	e2e.Equal(t, "a delete of a collection is waiting",
		isWaiting(sendInBackground(c, http.MethodDelete, e2e.ConfigMaps+"?fieldSelector=metadata.name=small", "")), true)
	for range 4 { // which is the whole budget for large objects
		e2e.Equal(t, "a delete is waiting", isWaiting(sendInBackground(c, http.MethodDelete, e2e.ConfigMaps+"/large?dryRun=All", "")), true)
	}
	for isWaiting(sendInBackground(c, http.MethodPost, e2e.ConfigMaps+"?dryRun=All", heldObject("new", large))) {
		e2e.Equal(t, "the waiting requests are bounded", len(waiting) < 25, true)
	}
	e2e.Equal(t, "more are waiting than any gate has places", len(waiting) > 9, true)

	c.Create(e2e.ConfigMaps, e2e.Named("other"))
	c.Create(e2e.ConfigMaps, e2e.WithData("other-large", strings.Repeat("x", large)))
	c.Patch(e2e.ConfigMaps+"/free", `{"data":{"v":"short"}}`)
	c.Delete(e2e.ValidatingWebhooks + "/hung")
	c.Create(e2e.ConfigMaps, heldObject("unchecked", 1))
	for range waiting { // one at a time, since only one slot is free for them to resume in
		release <- struct{}{}
		e2e.Eventually(t, "a request has ended", func() bool {
			for _, code := range waiting {
				if len(code) > 0 {
					e2e.Equal(t, "it succeeded", <-code < http.StatusMultipleChoices, true)
					return true
				}
			}
			return false
		})
	}
}

func TestWritersOfOneObjectDoNotQueueBehindAWebhook(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	arrived, release := make(chan struct{}, 100), make(chan struct{}, 100)
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) { arrived <- struct{}{}; call.HoldUntil(release) })
	c.Create(e2e.ConfigMaps, e2e.Named("a"))
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "slow", hooks.Webhook("slow", "UPDATE", "configmaps", heldOnly))
	write := func(key string) <-chan int {
		return sendInBackground(c, http.MethodPatch, e2e.ConfigMaps+"/a",
			fmt.Sprintf(`{"metadata":{"labels":{"held":"yes"}},"data":{%q:""}}`, key), e2e.MergePatch)
	}
	first, second := write("first"), write("second")
	e2e.Eventually(t, "both are waiting", func() bool { return len(arrived) == 2 })
	c.Patch(e2e.ConfigMaps+"/a", `{"data":{"third":""}}`)
	for want := 3; want <= 4; want++ {
		release <- struct{}{} // the longest waiting goes first
		e2e.Eventually(t, "a loser is waiting again", func() bool { return len(arrived) == want })
	}
	close(release)
	e2e.Equal(t, "codes", [2]int{<-first, <-second}, [2]int{http.StatusOK, http.StatusOK})
	e2e.Equal(t, "keys", len(c.Get(e2e.ConfigMaps+"/a").Data), 3)
}

func TestAWebhookMayWriteTheObjectThatItIsAskedAbout(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{MaxRequestsInFlight: 1})
	var writes atomic.Int64
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		if n := writes.Add(1); n == 1 || call.Name == "restless" {
			got, _ := c.Try(http.MethodPatch, e2e.ConfigMaps+"/"+call.Name, fmt.Sprintf(`{"data":{"n":"%d"}}`, n), e2e.MergePatch)
			if got.Code != http.StatusOK {
				call.Deny(nil)
			}
		}
	})
	c.Create(e2e.ConfigMaps, e2e.Named("calm"))
	c.Create(e2e.ConfigMaps, e2e.Named("restless"))
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "back", hooks.Webhook("back", "UPDATE", "configmaps", heldOnly))
	const label = `{"metadata":{"labels":{"held":"yes"}}}`
	e2e.Equal(t, "the webhook's write", c.Patch(e2e.ConfigMaps+"/calm", label).Data["n"], "1")
	c.Expect(http.StatusConflict, http.MethodPatch, e2e.ConfigMaps+"/restless", label, e2e.MergePatch)
}

func TestControllersWorkAroundAWebhookAndTryAgain(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{EventTTL: 50 * time.Millisecond, Logger: slog.New(slog.DiscardHandler)})
	var hung, denials atomic.Int64
	release := make(chan struct{})
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		switch {
		case call.Name == "hung", call.Namespace == "hung":
			hung.Add(1)
			call.HoldUntil(release)
		case call.Name == "denied" && denials.Add(1) < 3, call.Kind.Kind == "Event", call.UserInfo.Username != "system:apiserver":
			call.Deny(nil)
		}
	})
	c.ConfigureWebhooks(e2e.ValidatingWebhooks, "v", hooks.Webhook("deletes", "DELETE", "configmaps events"),
		hooks.Webhook("accounts", "CREATE", "serviceaccounts"))
	const gone = `{"apiVersion":"v1","kind":"ConfigMap","name":"gone","uid":"1"}`
	c.Create(e2e.ConfigMaps, e2e.Owned("hung", gone))
	c.Create("/api/v1/namespaces", e2e.Named("hung"))
	e2e.Eventually(t, "two controllers are waiting", func() bool { return hung.Load() == 2 })

	c.Create(e2e.ConfigMaps, e2e.Owned("denied", gone))
	c.Create("/api/v1/namespaces", e2e.Named("free"))
	c.Create("/api/v1/namespaces/default/events", `{"metadata":{"name":"e"},"involvedObject":{"namespace":"default"}}`)
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/denied")
	c.AwaitCode(http.StatusOK, "/api/v1/namespaces/free/serviceaccounts/default")
	c.AwaitCode(http.StatusNotFound, "/api/v1/namespaces/default/events/e")
	close(release)
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/hung")
	c.AwaitCode(http.StatusOK, "/api/v1/namespaces/hung/serviceaccounts/default")
	e2e.Equal(t, "calls that hung, none of which timed out", hung.Load(), 2)
}

func TestTheStartDoesNotWaitForAWebhookNorGoAroundIt(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	release := make(chan struct{})
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) { calls.Add(1); call.HoldUntil(release) })
	config := server.Config{DataDir: t.TempDir()}
	const binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:basic-user"
	c := e2e.Start(t, config)
	c.Delete(binding)
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "m", hooks.Webhook("m", "CREATE", "clusterrolebindings"))
	c.Stop()

	c = e2e.Start(t, config)
	e2e.Eventually(t, "the webhook is asked", func() bool { return calls.Load() > 0 })
	c.Expect(http.StatusNotFound, http.MethodGet, binding, "")
	close(release)
	c.AwaitCode(http.StatusOK, binding)
	e2e.Equal(t, "calls", calls.Load(), 1)
}
