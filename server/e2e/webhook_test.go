package e2e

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
)

func (r reply) mentions(t *testing.T, text string) {
	t.Helper()
	if !bytes.Contains(r.body, []byte(text)) {
		t.Fatalf("%.600s does not mention %s", r.body, text)
	}
}

func TestAWebhookIsReachedThroughItsService(t *testing.T) {
	t.Parallel()
	hooks := serveHooks(t, func(call *hookCall) {
		call.patch(fmt.Sprintf(`[{"op":"add","path":"/data","value":{"v":%q}}]`, call.request.Host+call.request.URL.Path))
	})
	c := start(t, server.Config{Dial: dialOnly("192.0.2.1:8443", hooks.Server)})
	c.configure(mutatingHooks, "m", hooks.hook("m", "CREATE", "configmaps", `"clientConfig":{"url":null,"service":{"namespace":"default","name":"hook","path":"/p"}}`))
	try := func(code int) reply { return c.expect(code, http.MethodPost, configMaps+"?dryRun=All", named("a")) }
	const inDefault = "/api/v1/namespaces/default"

	try(http.StatusInternalServerError).mentions(t, "no service default/hook")
	c.create(inDefault+"/services", `{"metadata":{"name":"hook"},"spec":{"ports":[{"name":"other","port":80},{"name":"tls","port":443}]}}`)
	c.create(inDefault+"/endpoints", `{"metadata":{"name":"hook"},"subsets":[{"notReadyAddresses":[{"ip":"192.0.2.1"}],"ports":[{"name":"tls","port":8443}]}]}`)
	try(http.StatusInternalServerError).mentions(t, "no ready endpoint")
	c.patch(inDefault+"/endpoints/hook",
		`{"subsets":[{"addresses":[{"ip":"192.0.2.1"},{"ip":"192.0.2.2"}],"ports":[{"name":"other","port":1},{"name":"tls","port":8443}]}]}`)
	for range 20 { // one of the two refuses
		equal(t, "where it went", try(http.StatusCreated).object().Data["v"], "hook.default.svc:443/p")
	}
	equal(t, "connections", hooks.connections.Load(), 1)

	c.remove(inDefault + "/endpoints/hook")
	c.create("/apis/discovery.k8s.io/v1/namespaces/default/endpointslices", `{"metadata":{"name":"s","labels":{"kubernetes.io/service-name":"hook"}},
		"addressType":"IPv4","endpoints":[{"addresses":["192.0.2.1"]}],"ports":[{"name":"tls","port":8443}]}`)
	try(http.StatusCreated)
	c.stop()
	eventually(t, "the connection is closed", func() bool { return hooks.connections.Load() == 0 })
}

func TestAWebhookThatMisbehavesFailsTheRequest(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	hooks := serveHooks(t, func(call *hookCall) {
		switch call.hook {
		case "moved":
			call.writer.Header().Set("Location", "/well")
			call.answer(http.StatusTemporaryRedirect, "")
		case "endless":
			call.reply.Response.AuditAnnotations = map[string]string{"a": strings.Repeat("x", 5<<20)}
		case "late":
			call.holdUntil(nil)
		case "doubling":
			call.patch(`[{"op":"add","path":"/a","value":["` + strings.Repeat("x", 1000) + `"]}` + strings.Repeat(`,{"op":"copy","from":"/a","path":"/a/0"}`, 20) + "]")
		}
	})
	other := serveHooks(t, func(*hookCall) {})
	bundle := func(pem []byte) string { return fmt.Sprintf(`"clientConfig":{"caBundle":%s}`, must(json.Marshal(pem))) }
	for _, test := range [][3]string{
		{"moved", "", "status 307"}, {"endless", "", "larger than"}, {"late", `"timeoutSeconds":1`, "no reply within 1s"}, {"doubling", "", "limit"},
		{"stranger", bundle(other.bundle), "unknown authority"}, {"unknown", bundle(nil), "certificate"}, {"junk", bundle([]byte("junk")), "no PEM"},
	} {
		c.configure(mutatingHooks, "m", hooks.hook(test[0], "CREATE", "configmaps", test[1]))
		c.expect(http.StatusInternalServerError, http.MethodPost, configMaps, named("a")).mentions(t, test[2])
		c.remove(mutatingHooks + "/m")
	}
	c.create(configMaps, named("a"))
}

func TestAWebhookCannotBlockItsRemovalARevocationOrAReview(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	hooks := serveHooks(t, func(call *hookCall) { call.deny(nil) })
	for _, kind := range []string{mutatingHooks, validatingHooks} {
		c.configure(kind, "all", hooks.hook("all", "*", "*/*"))
		c.expect(http.StatusBadRequest, http.MethodPost, configMaps, named("a")).mentions(t, `admission webhook \"all.hooks.test\" denied the request`)
	}
	c.tokenFor("holder", `"user":"holder"`).whoami()
	c.remove("/apis/coracle.internal/v1/tokens/holder")
	c.create("/apis/authentication.k8s.io/v1/tokenreviews", `{"spec":{"token":"t"}}`)
	c.patch(mutatingHooks+"/all", `{"webhooks":null}`)
	c.remove(validatingHooks)
	c.create(configMaps, named("a"))
}

func TestAWebhookSeesWritesUnderOldNames(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{RuntimeConfig: map[string]bool{"extensions/v1beta1": true}})
	var isFrozen atomic.Bool
	hooks := serveHooks(t, func(call *hookCall) {
		var obj metav1.TypeMeta
		if _ = json.Unmarshal(call.Object.Raw, &obj); isFrozen.Load() || obj.GroupVersionKind().String() != call.Kind.String() {
			call.deny(&metav1.Status{Message: call.Resource.Resource})
		} else {
			call.patch(fmt.Sprintf(`[{"op":"add","path":"/spec/replicas","value":%d}]`, 3+len(call.SubResource)))
		}
	})
	const old, deployment = "/apis/extensions/v1beta1/namespaces/default/deployments", `{"metadata":{"name":"d"},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":{"containers":[{"name":"c","image":"app:1"}]}}}}`
	c.configure(mutatingHooks, "m", hooks.hook("nodes", "*", "nodes", `"matchPolicy":"Exact"`),
		hooks.hook("m", "*", "*", `"rules":[{"operations":["*"],"apiGroups":["apps"],"apiVersions":["v1"],"resources":["deployments","deployments/scale"]}]`))
	c.expect(http.StatusCreated, http.MethodPost, old, deployment).mentions(t, `"replicas":3`)
	c.expect(http.StatusOK, http.MethodPatch, old+"/d/scale", `{"spec":{"replicas":1}}`, mergePatch).mentions(t, `"replicas":8`)
	owner := fmt.Sprintf(`{"apiVersion":"apps/v1","kind":"Deployment","name":"d","uid":%q,"controller":true}`, c.get(old+"/d").Metadata.UID)
	c.create("/apis/apps/v1/namespaces/default/replicasets", strings.NewReplacer("app:1", "app:0", `"name":"d"`,
		`"name":"d","labels":{"a":"b"},"annotations":{"deployment.kubernetes.io/revision":"1"},"ownerReferences":[`+owner+"]").Replace(deployment))
	isFrozen.Store(true)
	c.expect(http.StatusBadRequest, http.MethodPost, "/api/v1/minions", named("n")).mentions(t, "request: nodes")
	c.expect(http.StatusBadRequest, http.MethodPost, old+"/d/rollback", `{"name":"d"}`).mentions(t, "request: deployments")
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
	c := start(t, server.Config{Logger: slog.New(slog.NewTextHandler(logged, nil))})
	hooks := serveHooks(t, func(call *hookCall) {
		switch call.hook {
		case "echo":
			call.answer(http.StatusInternalServerError, string(call.body))
		case "raw":
			conn, _, _ := http.NewResponseController(call.writer).Hijack()
			_, _ = fmt.Fprintf(conn, "%s\r\n", encoded)
			call.reply, _ = nil, conn.Close()
		case "uid":
			call.answer(http.StatusOK, fmt.Sprintf(`{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":%q}}`, encoded))
		case "path":
			call.patch(fmt.Sprintf(`[{"op":"remove","path":"/%s"}]`, encoded))
		case "label":
			call.patch(`[{"op":"copy","from":"/data","path":"/metadata/labels"}]`)
		case "deny":
			call.deny(&metav1.Status{Message: encoded})
		}
	})
	isClean := func(text string) {
		t.Helper()
		if strings.Contains(text, encoded[:12]) || strings.Contains(text, value) {
			t.Fatalf("the value is in %s", text)
		}
	}
	for _, policy := range []string{`"failurePolicy":"Fail"`, `"failurePolicy":"Ignore"`} {
		for name, more := range map[string]string{"echo": "", "raw": "", "uid": "", "path": "", "label": "", "cel": condition(`object.data[object.data.v] == ""`)} {
			c.configure(mutatingHooks, "m", hooks.hook(name, "CREATE", "secrets", policy, more))
			if got := must(c.try(http.MethodPost, secrets+"?dryRun=All", withData("s", encoded))); got.code != http.StatusCreated {
				isClean(string(got.body))
			} else {
				equal(t, name+" was ignored under", policy, `"failurePolicy":"Ignore"`)
				isClean(<-logged)
			}
			c.remove(mutatingHooks + "/m")
		}
	}
	c.configure(validatingHooks, "v", hooks.hook("deny", "DELETE", "secrets"))
	c.create(secrets, owned("s", `{"apiVersion":"v1","kind":"ConfigMap","name":"gone","uid":"1"}`))
	isClean(<-logged) // the garbage collector's
}
