package e2e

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
	"github.com/coracle/coracle/server/internal/controller"
)

// TestAdmissionAnswersMatchKubeAPIServer is TestAnswersMatchKubeAPIServer with webhooks in place.
// After the answers to the requests, the recording has the reviews that the webhooks were sent.
func TestAdmissionAnswersMatchKubeAPIServer(t *testing.T) {
	t.Parallel()
	eachRecording(t, "testdata/admission/*.requests", func(t *testing.T, c *cluster, file, answersFile string) {
		if *record == "" { // this one may log the failures that it ignores
			c = start(t, server.Config{DisabledControllers: controller.Optional(), Logger: slog.New(slog.DiscardHandler)})
		}
		var mu sync.Mutex
		var reviews []question
		stable := newStabilizer(string(must(os.ReadFile(file))))
		hooks := serveHooks(t, func(call *hookCall) {
			if behave(call); call.hook == "probe" {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			reviews = append(reviews, question{
				where:  fmt.Sprintf("review %d: %s %s %s/%s to %s", len(reviews), call.Operation, call.Name, call.Resource.Resource, call.SubResource, call.hook),
				answer: stable.answer(reply{body: summarize(call)}),
			})
		})
		defineRelays(c)
		configureForReplay(c, hooks)
		replayed := replay(c, file)
		c.remove("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/relays.hooks.test")
		c.remove(mutatingHooks)
		c.remove(validatingHooks)
		mu.Lock()
		defer mu.Unlock()
		compareOrRecord(t, slices.Concat(replayed, reviews), answersFile)
	})
}

// summarize keeps the whole review only for the webhook that sees every kind of request.
func summarize(call *hookCall) []byte {
	var review struct {
		APIVersion string         `json:"apiVersion"`
		Request    map[string]any `json:"request"`
	}
	_ = json.Unmarshal(call.body, &review)
	review.Request["userInfo"] = call.UserInfo.Username
	switch { // where Coracle differs
	case call.Operation == admissionv1.Delete && call.Name == "b":
		delete(review.Request, "name") // it names each object of a collection
	case call.Operation == admissionv1.Delete && call.Kind.Kind == "Namespace":
		unstructured.RemoveNestedField(review.Request, "options", "preconditions") // it adds none of its own
	case call.Kind.Kind == "Binding", call.Kind.Kind == "TokenRequest":
		review.Request["object"].(map[string]any)["metadata"] = map[string]any{} // it fills in none for what is not stored
	}
	if !strings.HasPrefix(call.hook, "all") {
		review.Request = map[string]any{"name": call.Name, "kind": call.Kind, "requestKind": call.RequestKind, "resource": call.Resource, "operation": call.Operation}
	}
	return must(json.Marshal(map[string]any{"to": call.request.URL.String(), "review": review}))
}

func defineRelays(c *cluster) {
	const schema = `"served":true,"schema":{"openAPIV3Schema":{"type":"object","properties":{"spec":{"type":"object",
		"properties":{"count":{"type":"integer"},"mode":{"type":"string","default":"off"}}}}}}`
	c.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", `{"metadata":{"name":"relays.hooks.test"},"spec":{"group":"hooks.test","scope":"Cluster",
		"names":{"kind":"Relay","plural":"relays"},"versions":[{"name":"v1","storage":true,`+schema+`},{"name":"v2","storage":false,`+schema+`}]}}`)
	c.awaitCode(http.StatusOK, "/apis/hooks.test/v1/relays")
}

// configureForReplay makes webhooks that are each chosen by a label of their name.
func configureForReplay(c *cluster, s *hookServer) {
	byLabel := func(name string, more ...string) string {
		selector := fmt.Sprintf(`"objectSelector":{"matchExpressions":[{"key":%q,"operator":"Exists"}]}`, name)
		return s.hook(name, "*", "*/*", append([]string{selector}, more...)...)
	}
	only := func(group, version, resource string) string {
		return fmt.Sprintf(`"rules":[{"operations":["*"],"apiGroups":[%q],"apiVersions":[%q],"resources":[%q]}]`, group, version, resource)
	}
	const ignore, again = `"failurePolicy":"Ignore"`, `"reinvocationPolicy":"IfNeeded"`
	const watched = `"namespaceSelector":{"matchLabels":{"watched":"yes"}}`
	const costly = `object.data.v.matches(object.data.v)`
	isWatched := condition(`has(request.namespace) && request.userInfo.username != "system:apiserver"`)
	c.configure(mutatingHooks, "z", byLabel("last", again), byLabel("old", `"admissionReviewVersions":["v9","v1beta1","v1"]`), byLabel("lax", ignore))
	c.configure(mutatingHooks, "a", byLabel("first", again), byLabel("second"),
		byLabel("equivalent", only("autoscaling", "v1", "horizontalpodautoscalers/*")), byLabel("events", only("events.k8s.io", "v1", "events")),
		byLabel("custom", only("hooks.test", "v2", "relays"), condition(`object.apiVersion == "hooks.test/v2" && object.spec.count == 9007199254740993`)),
		byLabel("exact", only("autoscaling", "v1", "horizontalpodautoscalers"), `"matchPolicy":"Exact"`),
		byLabel("scoped", `"rules":[{"operations":["UPDATE"],"apiGroups":["*"],"apiVersions":["*"],"resources":["*/status"],"scope":"Cluster"}]`),
		s.hook("all-mutating", "*", "*/*", watched, isWatched))
	c.configure(validatingHooks, "a", byLabel("judge"), s.hook("all-validating", "*", "*/*", watched, isWatched),
		byLabel("if", condition(`object.data.v == "yes" && oldObject == null && request.userInfo.username != ""`)),
		byLabel("unless", `"matchConditions":[{"name":"a","expression":"object.nothing == 1"},{"name":"b","expression":"false"}]`),
		byLabel("maybe", condition(`object.nothing == 1`), ignore),
		byLabel("may", condition(`authorizer.requestResource.check("escalate").allowed() && !authorizer.serviceAccount("a", "b").path("/x").check("get").allowed()`)),
		byLabel("costly", condition(costly)),
		byLabel("sum", fmt.Sprintf(`"matchConditions":[{"name":"a","expression":%[1]q},{"name":"b","expression":%[1]q},{"name":"c","expression":%[1]q}]`, costly)))
	for _, kind := range []string{mutatingHooks, validatingHooks} { // kube-apiserver follows them at its leisure
		c.configure(kind, "probe", byLabel("probe"))
		probe := func() int {
			return must(c.try(http.MethodPost, configMaps+"?dryRun=All", `{"metadata":{"name":"p","labels":{"probe":"deny"}}}`)).code
		}
		eventually(c.t, "the webhooks are in force", func() bool { return probe() == http.StatusBadRequest })
		c.remove(kind + "/probe")
		eventually(c.t, "the probe has gone", func() bool { return probe() == http.StatusCreated })
	}
}

// behave does what the label of the webhook's name says.
func behave(call *hookCall) {
	var obj, old object
	_, _ = json.Unmarshal(call.Object.Raw, &obj), json.Unmarshal(call.OldObject.Raw, &old)
	order, isGiven := obj.Metadata.Labels[call.hook]
	if !isGiven {
		order = old.Metadata.Labels[call.hook]
	}
	add := func(path, value string) { call.patch(fmt.Sprintf(`[{"op":"add","path":%q,"value":%s}]`, path, value)) }
	response := call.reply.Response
	if call.hook == "all-mutating" {
		order = map[string]string{"Scale": "replicas", "Binding": "target", "TokenRequest": "audience"}[call.Kind.Kind]
	}
	additions := map[string][2]string{
		"sign": {"/metadata/labels/trail", fmt.Sprintf("%q", obj.Metadata.Labels["trail"]+call.hook[:1])}, "same": {"/metadata/labels/" + call.hook, `"same"`},
		"unknown": {"/unknown", "1"}, "type": {"/data", "1"}, "astray": {"/no/such/path", "1"}, "invalid": {"/data", `{"a b":""}`},
		"name": {"/metadata/name", `"renamed"`}, "namespace": {"/metadata/namespace", `"kube-system"`}, "uid": {"/metadata/uid", `"other"`},
		"owners": {"/metadata/managedFields", `[{"manager":"x","operation":"Steal"}]`}, "data": {"/data", `{"added":"1"}`},
		"container": {"/spec/containers/-", `{"name":"side","image":"side:1"}`}, "toleration": {"/spec/tolerations/-", `{"operator":"Exists","key":"k"}`},
		"spec": {"/spec", `{"unknown":1,"count":9007199254740995}`},
		"cpu":  {"/spec/targetCPUUtilizationPercentage", "33"}, "note": {"/note", `"noted"`},
		"replicas": {"/spec/replicas", "7"}, "target": {"/target/name", `"chosen"`}, "audience": {"/spec/audiences", `["chosen"]`},
	}
	if addition, ok := additions[order]; ok {
		add(addition[0], addition[1])
	}
	switch order {
	case "deny":
		call.deny(nil)
	case "teapot":
		call.deny(&metav1.Status{Code: http.StatusTeapot, Reason: "Tea", Message: "no", Details: &metav1.StatusDetails{Name: "pot"}})
		response.Warnings = []string{"hot"}
	case "deny200":
		call.deny(&metav1.Status{Code: http.StatusOK, Status: metav1.StatusSuccess})
	case "warn":
		response.Warnings = []string{"one", "two", "one"}
	case "empty":
		call.patch("[]")
	case "malformed":
		call.patch(`{"op":1}`)
	case "untyped":
		add("/data", `{"added":"1"}`)
		response.PatchType = nil
	case "merge":
		add("/data", `{"added":"1"}`)
		response.PatchType = new(admissionv1.PatchType("Merge"))
	case "stranger":
		response.UID = "other"
	case "kindless":
		call.reply.TypeMeta = metav1.TypeMeta{}
	case "silent":
		call.reply.Response = nil
	case "garbage":
		call.answer(http.StatusOK, "<html>")
	case "down":
		call.answer(http.StatusServiceUnavailable, "")
	}
}
