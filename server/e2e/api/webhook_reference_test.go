package api

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
	"github.com/coracle/coracle/server/internal/controller"
)

// TestAdmissionAnswersMatchKubeAPIServer is TestAnswersMatchKubeAPIServer with webhooks in place.
// After the answers to the requests, the recording has the reviews that the webhooks were sent.
func TestAdmissionAnswersMatchKubeAPIServer(t *testing.T) {
	t.Parallel()
	eachRecording(t, "../testdata/admission/*.requests", func(t *testing.T, c *e2e.Cluster, file, answersFile string) {
		if *record == "" { // this one may log the failures that it ignores
			c = e2e.Start(t, server.Config{DisabledControllers: controller.Optional(), Logger: slog.New(slog.DiscardHandler)})
		}
		var mu sync.Mutex
		var reviews []exchange
		stable := newStabilizer(string(e2e.Must(os.ReadFile(file))))
		hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
			actOnLabel(call)
			if call.Webhook == "probe" {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			reviews = append(reviews, exchange{
				where: fmt.Sprintf("review %d: %s %s %s/%s to %s", len(reviews), call.Operation, call.Name,
					call.Resource.Resource, call.SubResource, call.Webhook),
				answer: stable.answer(e2e.Reply{Body: summarize(call)}),
			})
		})
		defineRelays(c)
		configureForReplay(c, hooks)
		replayed := replay(c, file)
		c.Delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/relays.hooks.test")
		c.Delete(e2e.MutatingWebhooks)
		c.Delete(e2e.ValidatingWebhooks)
		mu.Lock()
		defer mu.Unlock()
		compareOrRecord(t, slices.Concat(replayed, reviews), answersFile)
	})
}

// summarize keeps the whole review only for the webhook that sees every kind of request.
func summarize(call *e2e.WebhookCall) []byte {
	var review struct {
		APIVersion string         `json:"apiVersion"`
		Request    map[string]any `json:"request"`
	}
	_ = json.Unmarshal(call.Body, &review)
	review.Request["userInfo"] = call.UserInfo.Username
	switch { // where Coracle differs
	case call.Operation == admissionv1.Delete && call.Name == "b":
		delete(review.Request, "name") // it names each object of a collection
	case call.Operation == admissionv1.Delete && call.Kind.Kind == "Namespace":
		unstructured.RemoveNestedField(review.Request, "options", "preconditions") // it adds none of its own
	case call.Kind.Kind == "Binding", call.Kind.Kind == "TokenRequest":
		review.Request["object"].(map[string]any)["metadata"] = map[string]any{} // it fills in none for what is not stored
	}
	if !strings.HasPrefix(call.Webhook, "all") {
		review.Request = map[string]any{
			"name": call.Name, "kind": call.Kind, "requestKind": call.RequestKind, "resource": call.Resource, "operation": call.Operation,
		}
	}
	return e2e.Must(json.Marshal(map[string]any{"to": call.HTTPRequest.URL.String(), "review": review}))
}

func defineRelays(c *e2e.Cluster) {
	const schema = `"served":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":{"type":"object",
		"properties":{"count":{"type":"integer"},"mode":{"type":"string","default":"off"}}}}}}`
	c.Create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		`{"metadata":{"name":"relays.hooks.test"},"spec":{"group":"hooks.test","scope":"Cluster",
		"names":{"kind":"Relay","plural":"relays"},"versions":[{"name":"v1","storage":true,`+schema+
			`},{"name":"v2","storage":false,`+schema+`}]}}`)
	c.AwaitCode(http.StatusOK, "/apis/hooks.test/v1/relays")
}

// configureForReplay makes webhooks that are each chosen by a label of their name.
func configureForReplay(c *e2e.Cluster, s *e2e.WebhookServer) {
	byLabel := func(name string, more ...string) string {
		selector := fmt.Sprintf(`"objectSelector":{"matchExpressions":[{"key":%q,"operator":"Exists"}]}`, name)
		return s.Webhook(name, "*", "*/*", append([]string{selector}, more...)...)
	}
	only := func(group, version, resource string) string {
		return fmt.Sprintf(`"rules":[{"operations":["*"],"apiGroups":[%q],"apiVersions":[%q],"resources":[%q]}]`, group, version, resource)
	}
	const ignore, again = `"failurePolicy":"Ignore"`, `"reinvocationPolicy":"IfNeeded"`
	const watched = `"namespaceSelector":{"matchLabels":{"watched":"yes"}}`
	const costly = `object.data.v.matches(object.data.v)`
	isWatched := e2e.MatchCondition(`has(request.namespace) && request.userInfo.username != "system:apiserver"`)
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "z", byLabel("last", again),
		byLabel("old", `"admissionReviewVersions":["v9","v1beta1","v1"]`), byLabel("lax", ignore))
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "a", byLabel("first", again), byLabel("second"),
		byLabel("equivalent", only("autoscaling", "v1", "horizontalpodautoscalers/*")),
		byLabel("events", only("events.k8s.io", "v1", "events")),
		byLabel("custom", only("hooks.test", "v2", "relays"),
			e2e.MatchCondition(`object.apiVersion == "hooks.test/v2" && object.spec.count == 9007199254740993`)),
		byLabel("exact", only("autoscaling", "v1", "horizontalpodautoscalers"), `"matchPolicy":"Exact"`),
		byLabel("scoped",
			`"rules":[{"operations":["UPDATE"],"apiGroups":["*"],"apiVersions":["*"],"resources":["*/status"],"scope":"Cluster"}]`),
		s.Webhook("all-mutating", "*", "*/*", watched, isWatched))
	c.ConfigureWebhooks(e2e.ValidatingWebhooks, "a", byLabel("judge"), s.Webhook("all-validating", "*", "*/*", watched, isWatched),
		byLabel("if", e2e.MatchCondition(`object.data.v == "yes" && oldObject == null && request.userInfo.username != ""`)),
		byLabel("unless", `"matchConditions":[{"name":"a","expression":"object.nothing == 1"},{"name":"b","expression":"false"}]`),
		byLabel("maybe", e2e.MatchCondition(`object.nothing == 1`), ignore),
		byLabel("may",
			e2e.MatchCondition(`authorizer.requestResource.check("escalate").allowed() && `+
				`!authorizer.serviceAccount("a", "b").path("/x").check("get").allowed()`)),
		byLabel("costly", e2e.MatchCondition(costly)),
		byLabel("sum",
			fmt.Sprintf(`"matchConditions":[{"name":"a","expression":%[1]q},{"name":"b","expression":%[1]q},`+
				`{"name":"c","expression":%[1]q}]`, costly)))
	for _, kind := range []string{e2e.MutatingWebhooks, e2e.ValidatingWebhooks} { // kube-apiserver takes a while to load new configurations
		c.ConfigureWebhooks(kind, "probe", byLabel("probe"))
		probe := func() int {
			return e2e.Must(c.Try(http.MethodPost, e2e.ConfigMaps+"?dryRun=All",
				`{"metadata":{"name":"p","labels":{"probe":"deny"}}}`)).Code
		}
		e2e.Eventually(c.T, "the webhooks are in force", func() bool { return probe() == http.StatusBadRequest })
		c.Delete(kind + "/probe")
		e2e.Eventually(c.T, "the probe has gone", func() bool { return probe() == http.StatusCreated })
	}
}

// actOnLabel does what the label of the webhook's name says.
func actOnLabel(call *e2e.WebhookCall) {
	var obj, old e2e.Object
	_, _ = json.Unmarshal(call.Object.Raw, &obj), json.Unmarshal(call.OldObject.Raw, &old)
	order, isGiven := obj.Metadata.Labels[call.Webhook]
	if !isGiven {
		order = old.Metadata.Labels[call.Webhook]
	}
	add := func(path, value string) { call.Patch(fmt.Sprintf(`[{"op":"add","path":%q,"value":%s}]`, path, value)) }
	response := call.Reply.Response
	if call.Webhook == "all-mutating" {
		order = map[string]string{"Scale": "replicas", "Binding": "target", "TokenRequest": "audience"}[call.Kind.Kind]
	}
	additions := map[string][2]string{
		"sign":    {"/metadata/labels/trail", fmt.Sprintf("%q", obj.Metadata.Labels["trail"]+call.Webhook[:1])},
		"same":    {"/metadata/labels/" + call.Webhook, `"same"`},
		"unknown": {"/unknown", "1"}, "type": {"/data", "1"}, "astray": {"/no/such/path", "1"}, "invalid": {"/data", `{"a b":""}`},
		"name": {"/metadata/name", `"renamed"`}, "namespace": {"/metadata/namespace", `"kube-system"`}, "uid": {"/metadata/uid", `"other"`},
		"owners": {"/metadata/managedFields", `[{"manager":"x","operation":"Steal"}]`}, "data": {"/data", `{"added":"1"}`},
		"container":  {"/spec/containers/-", `{"name":"side","image":"side:1"}`},
		"toleration": {"/spec/tolerations/-", `{"operator":"Exists","key":"k"}`},
		"spec":       {"/spec", `{"unknown":1,"count":9007199254740995}`},
		"cpu":        {"/spec/targetCPUUtilizationPercentage", "33"}, "note": {"/note", `"noted"`},
		"replicas": {"/spec/replicas", "7"}, "target": {"/target/name", `"chosen"`}, "audience": {"/spec/audiences", `["chosen"]`},
	}
	if addition, ok := additions[order]; ok {
		add(addition[0], addition[1])
	}
	switch order {
	case "deny":
		call.Deny(nil)
	case "teapot":
		call.Deny(&metav1.Status{Code: http.StatusTeapot, Reason: "Tea", Message: "no", Details: &metav1.StatusDetails{Name: "pot"}})
		response.Warnings = []string{"hot"}
	case "deny200":
		call.Deny(&metav1.Status{Code: http.StatusOK, Status: metav1.StatusSuccess})
	case "warn":
		response.Warnings = []string{"one", "two", "one"}
	case "empty":
		call.Patch("[]")
	case "malformed":
		call.Patch(`{"op":1}`)
	case "untyped":
		add("/data", `{"added":"1"}`)
		response.PatchType = nil
	case "merge":
		add("/data", `{"added":"1"}`)
		response.PatchType = new(admissionv1.PatchType("Merge"))
	case "stranger":
		response.UID = "other"
	case "kindless":
		call.Reply.TypeMeta = metav1.TypeMeta{}
	case "silent":
		call.Reply.Response = nil
	case "garbage":
		call.Respond(http.StatusOK, "<html>")
	case "down":
		call.Respond(http.StatusServiceUnavailable, "")
	}
}
