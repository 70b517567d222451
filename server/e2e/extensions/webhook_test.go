package extensions

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func wantMention(t *testing.T, r e2e.Reply, text string) {
	t.Helper()
	if !bytes.Contains(r.Body, []byte(text)) {
		t.Fatalf("%.600s does not mention %s", r.Body, text)
	}
}

func TestAWebhookIsReachedThroughItsService(t *testing.T) {
	t.Parallel()
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		call.Patch(fmt.Sprintf(`[{"op":"add","path":"/data","value":{"v":%q}}]`, call.HTTPRequest.Host+call.HTTPRequest.URL.Path))
	})
	c := e2e.Start(t, server.Config{Dial: e2e.DialOnly("192.0.2.1:8443", hooks.Server)})
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "m", hooks.Webhook("m", "CREATE", "configmaps",
		`"clientConfig":{"url":null,"service":{"namespace":"default","name":"hook","path":"/p"}}`))
	try := func(code int) e2e.Reply {
		return c.Expect(code, http.MethodPost, e2e.ConfigMaps+"?dryRun=All", e2e.Named("a"))
	}
	const inDefault = "/api/v1/namespaces/default"

	wantMention(t, try(http.StatusInternalServerError), "no service default/hook")
	c.Create(inDefault+"/services", `{"metadata":{"name":"hook"},"spec":{"ports":[{"name":"other","port":80},{"name":"tls","port":443}]}}`)
	c.Create(inDefault+"/endpoints",
		`{"metadata":{"name":"hook"},"subsets":[{"notReadyAddresses":[{"ip":"192.0.2.1"}],"ports":[{"name":"tls","port":8443}]}]}`)
	wantMention(t, try(http.StatusInternalServerError), "no ready endpoint")
	c.Patch(inDefault+"/endpoints/hook",
		`{"subsets":[{"addresses":[{"ip":"192.0.2.1"},{"ip":"192.0.2.2"}],`+
			`"ports":[{"name":"other","port":1},{"name":"tls","port":8443}]}]}`)
	for range 20 { // one of the two refuses
		e2e.Equal(t, "where it went", try(http.StatusCreated).Object().Data["v"], "hook.default.svc:443/p")
	}
	e2e.Equal(t, "connections", hooks.Connections.Load(), 1)

	c.Delete(inDefault + "/endpoints/hook")
	c.Create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices",
		`{"metadata":{"name":"s","labels":{"kubernetes.io/service-name":"hook"}},
		"addressType":"IPv4","endpoints":[{"addresses":["192.0.2.1"]}],"ports":[{"name":"tls","port":8443}]}`)
	try(http.StatusCreated)
	c.Stop()
	e2e.Eventually(t, "the connection is closed", func() bool { return hooks.Connections.Load() == 0 })
}

func TestAWebhookThatMisbehavesFailsTheRequest(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		switch call.Webhook {
		case "moved":
			call.Writer.Header().Set("Location", "/well")
			call.Respond(http.StatusTemporaryRedirect, "")
		case "endless":
			call.Reply.Response.AuditAnnotations = map[string]string{"a": strings.Repeat("x", 5<<20)}
		case "late":
			call.HoldUntil(nil)
		case "doubling":
			call.Patch(`[{"op":"add","path":"/a","value":["` + strings.Repeat("x", 1000) + `"]}` +
				strings.Repeat(`,{"op":"copy","from":"/a","path":"/a/0"}`, 20) + "]")
		}
	})
	other := e2e.ServeWebhooks(t, func(*e2e.WebhookCall) {})
	bundle := func(pem []byte) string {
		return fmt.Sprintf(`"clientConfig":{"caBundle":%s}`, e2e.Must(json.Marshal(pem)))
	}
	for _, test := range [][3]string{
		{"moved", "", "status 307"}, {"endless", "", "larger than"}, {"late", `"timeoutSeconds":1`, "no reply within 1s"},
		{"doubling", "", "limit"},
		{"stranger", bundle(other.CABundle), "unknown authority"}, {"unknown", bundle(nil), "certificate"},
		{"junk", bundle([]byte("junk")), "no PEM"},
	} {
		c.ConfigureWebhooks(e2e.MutatingWebhooks, "m", hooks.Webhook(test[0], "CREATE", "configmaps", test[1]))
		wantMention(t, c.Expect(http.StatusInternalServerError, http.MethodPost, e2e.ConfigMaps, e2e.Named("a")), test[2])
		c.Delete(e2e.MutatingWebhooks + "/m")
	}
	c.Create(e2e.ConfigMaps, e2e.Named("a"))
}

func TestAWebhookCannotBlockItsRemovalARevocationOrAReview(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) { call.Deny(nil) })
	for _, kind := range []string{e2e.MutatingWebhooks, e2e.ValidatingWebhooks} {
		c.ConfigureWebhooks(kind, "all", hooks.Webhook("all", "*", "*/*"))
		wantMention(t, c.Expect(http.StatusBadRequest, http.MethodPost, e2e.ConfigMaps, e2e.Named("a")),
			`admission webhook \"all.hooks.test\" denied the request`)
	}
	c.TokenFor("holder", `"user":"holder"`).WhoAmI()
	c.Delete("/apis/coracle.internal/v1/tokens/holder")
	c.Create("/apis/authentication.k8s.io/v1/tokenreviews", `{"spec":{"token":"t"}}`)
	c.Patch(e2e.MutatingWebhooks+"/all", `{"webhooks":null}`)
	c.Delete(e2e.ValidatingWebhooks)
	c.Create(e2e.ConfigMaps, e2e.Named("a"))
}

func TestAWebhookSeesWritesUnderOldNames(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{RuntimeConfig: map[string]bool{"extensions/v1beta1": true}})
	var isFrozen atomic.Bool
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		var obj metav1.TypeMeta
		_ = json.Unmarshal(call.Object.Raw, &obj)
		if isFrozen.Load() || obj.GroupVersionKind().String() != call.Kind.String() {
			call.Deny(&metav1.Status{Message: call.Resource.Resource})
		} else {
			call.Patch(fmt.Sprintf(`[{"op":"add","path":"/spec/replicas","value":%d}]`, 3+len(call.SubResource)))
		}
	})
	const old = "/apis/extensions/v1beta1/namespaces/default/deployments"
	const deployment = `{"metadata":{"name":"d"},` +
		`"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"app:1"}]}}}}`
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "m", hooks.Webhook("nodes", "*", "nodes", `"matchPolicy":"Exact"`),
		hooks.Webhook("m", "*", "*",
			`"rules":[{"operations":["*"],"apiGroups":["apps"],"apiVersions":["v1"],"resources":["deployments","deployments/scale"]}]`))
	wantMention(t, c.Expect(http.StatusCreated, http.MethodPost, old, deployment), `"replicas":3`)
	wantMention(t, c.Expect(http.StatusOK, http.MethodPatch, old+"/d/scale", `{"spec":{"replicas":1}}`, e2e.MergePatch), `"replicas":8`)
	owner := fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"Deployment","name":"d","uid":%q,"controller":true}`, c.Get(old+"/d").Metadata.UID)
	c.Create("/apis/apps/v1/namespaces/default/replicasets", strings.NewReplacer("app:1", "app:0", `"name":"d"`,
		`"name":"d","labels":{"a":"b"},"annotations":{"deployment.kubernetes.io/revision":"1"},"ownerReferences":[`+owner+"]").
		Replace(deployment))
	isFrozen.Store(true)
	wantMention(t, c.Expect(http.StatusBadRequest, http.MethodPost, "/api/v1/minions", e2e.Named("n")), "request: nodes")
	wantMention(t, c.Expect(http.StatusBadRequest, http.MethodPost, old+"/d/rollback", `{"name":"d"}`), "request: deployments")
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAWebhooksFailureQuotesNoSecret(t *testing.T) {
	t.Parallel()
	const secrets, value = "/api/v1/namespaces/default/secrets", "correct horse"
	encoded := base64.StdEncoding.EncodeToString([]byte(value))
	logged := make(logLines, 100)
	c := e2e.Start(t, server.Config{Logger: slog.New(slog.NewTextHandler(logged, nil))})
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		switch call.Webhook {
		case "echo":
			call.Respond(http.StatusInternalServerError, string(call.Body))
		case "raw":
			conn, _, _ := http.NewResponseController(call.Writer).Hijack()
			_, _ = fmt.Fprintf(conn, "%s\r\n", encoded)
			call.Reply, _ = nil, conn.Close()
		case "uid":
			call.Respond(http.StatusOK,
				fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":%q}}`, encoded))
		case "path":
			call.Patch(fmt.Sprintf(`[{"op":"remove","path":"/%s"}]`, encoded))
		case "label":
			call.Patch(`[{"op":"copy","from":"/data","path":"/metadata/labels"}]`)
		case "deny":
			call.Deny(&metav1.Status{Message: encoded})
		}
	})
	isClean := func(text string) {
		t.Helper()
		if strings.Contains(text, encoded[:12]) || strings.Contains(text, value) {
			t.Fatalf("the value is in %s", text)
		}
	}
	for _, policy := range []string{`"failurePolicy":"Fail"`, `"failurePolicy":"Ignore"`} {
		for name, more := range map[string]string{
			"echo": "", "raw": "", "uid": "", "path": "", "label": "", "cel": e2e.MatchCondition(`object.data[object.data.v] == ""`),
		} {
			c.ConfigureWebhooks(e2e.MutatingWebhooks, "m", hooks.Webhook(name, "CREATE", "secrets", policy, more))
			if got := e2e.Must(c.Try(http.MethodPost, secrets+"?dryRun=All", e2e.WithData("s", encoded))); got.Code != http.StatusCreated {
				isClean(string(got.Body))
			} else {
				e2e.Equal(t, name+" was ignored under", policy, `"failurePolicy":"Ignore"`)
				isClean(<-logged)
			}
			c.Delete(e2e.MutatingWebhooks + "/m")
		}
	}
	c.ConfigureWebhooks(e2e.ValidatingWebhooks, "v", hooks.Webhook("deny", "DELETE", "secrets"))
	c.Create(secrets, e2e.Owned("s", `{"apiVersion":"v1","kind":"ConfigMap","name":"gone","uid":"1"}`))
	isClean(<-logged) // the garbage collector's
}
