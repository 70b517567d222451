package extensions

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func versionWith(name, properties, more string) string {
	return fmt.Sprintf(`{"name":%q,"schema":{"openAPIV3Schema":{"type":"object","properties":{%s}}},%s}`, name, properties, more)
}

func onlyVersionWith(properties string, more ...string) string {
	return `"versions":[` + versionWith("v1", properties, strings.Join(append(more, `"served":true,"storage":true`), ",")) + `]`
}

func relayWith(name, fields string) string {
	return strings.TrimSuffix(e2e.Relay(name), "}") + "," + fields + "}"
}

func TestWhatASchemaPrunesComesBackWithTheSchemaAlsoAfterIndexing(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const room, note, selectable = `"room":{"type":"string"}`, `"note":{"type":"string"}`, `"selectableFields":[{"jsonPath":".room"}]`
	c.DefineRelays(onlyVersionWith(room+","+note, selectable))
	c.Create(e2e.Relays, relayWith("a", `"room":"cellar","note":"kept"`))
	for _, step := range [][2]string{{room, ""}, {room + "," + note, "kept"}} {
		c.Patch(e2e.RelayCRD, `{"spec":{`+onlyVersionWith(step[0], selectable)+`}}`)
		c.ExpectFields(e2e.Relays+"?fieldSelector=room=cellar", "items[0].metadata.name", "a", "items[0].note", step[1])
	}
}

func TestDefinitionsAndObjectsThatWouldHarmTheServerAreRefused(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(onlyVersionWith(`"pins":{"type":"array","items":{"type":"object","properties":{"a":{"type":"string","default":"` +
		strings.Repeat("x", 10<<10) + `"}}}}`))
	wantMention(t, c.Expect(http.StatusRequestEntityTooLarge, http.MethodPost, e2e.Relays,
		relayWith("a", `"pins":[`+strings.Repeat("{},", 9000)+`{}]`)), "defaults")
	c.Expect(http.StatusBadRequest, http.MethodPost, e2e.Relays,
		e2e.Relay("a", `"labels":{"a":"b"},"managedFields":[{"manager":"m","operation":"Apply",
		"apiVersion":"fleet.example/v1","time":"9999-12-31T23:59:59-23:00","fieldsType":"FieldsV1","fieldsV1":{"f:pins":{}}}]`))

	versions := []string{versionWith("v1", "", `"served":true,"storage":true`)}
	for i := range 64 {
		versions = append(versions, versionWith(fmt.Sprint("v", i+2), "", `"served":true,"storage":false`))
	}
	c.Expect(http.StatusUnprocessableEntity, http.MethodPost, e2e.CRDs, e2e.CRDOf("Lamp", `"versions":[`+strings.Join(versions, ",")+`]`))

	const rival = e2e.CRDs + "/rivals.fleet.example"
	c.Create(e2e.CRDs, strings.ReplaceAll(e2e.CRDOf("Relay", e2e.OnlyV1), "relays", "rivals"))
	c.AwaitValue(rival, "status.conditions[1].reason", "NotAccepted")
	c.Expect(http.StatusUnprocessableEntity, http.MethodPatch, rival+"/status",
		`{"status":{"conditions":[{"type":"Established","status":"True"}]}}`, e2e.MergePatch)
}

func TestNoSchemaTakesOpenAPIFromTheOthers(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(onlyVersionWith(`"a":{"type":"string","description":"it\u0092s kept"}`))
	const v3 = "Accept: application/com.github.proto-openapi.spec.v3@v1.0+protobuf"
	wantMention(t, c.Expect(http.StatusOK, http.MethodGet, "/openapi/v3/apis/fleet.example/v1", "", v3), "s kept")
	c.Create(e2e.CRDs, e2e.CRDOf("Lamp",
		onlyVersionWith(`"`+strings.Repeat("x", 1100)+`":{"type":"string","externalDocs":{"description":"none"}}`)))
	c.AwaitCode(http.StatusOK, "/apis/fleet.example/v1/lamps")
	c.Expect(http.StatusOK, http.MethodGet, "/openapi/v3/apis/fleet.example/v1", "", v3)
	wantMention(t, c.Expect(http.StatusOK, http.MethodGet, "/openapi/v2", "",
		"Accept: application/com.github.proto-openapi.spec.v2@v1.0+protobuf"), "s kept")
}

func TestWhileDefinitionsAreOffTheirObjectsStayUnlessTheirNamespaceGoes(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.Create(strings.Replace(e2e.Relays, "default", "doomed", 1), e2e.Relay("b"))
	c.Create(e2e.Relays, e2e.Relay("a", `"ownerReferences":[`+e2e.OwnerReference(c.Create(e2e.Nodes, e2e.Named("owner")))+`]`))
	c.Stop()
	c = e2e.Start(t, server.Config{DataDir: config.DataDir, RuntimeConfig: map[string]bool{"apiextensions.k8s.io/v1": false}})
	c.Delete(e2e.Nodes + "/owner?propagationPolicy=Orphan")
	c.Delete(e2e.Namespaces + "/doomed")
	c.AwaitCode(http.StatusNotFound, e2e.Namespaces+"/doomed")
	c.Stop()
	c = e2e.Start(t, config)
	c.AwaitCode(http.StatusNotFound, e2e.Nodes+"/owner")
	c.ExpectFields("/apis/fleet.example/v1/relays", "items[0].metadata.name", "a", "items[1].metadata.name", "")
}

func TestAWebhookForAVersionThatIsNoLongerServedIsStillAsked(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(`"versions":[` + versionWith("v1", "", `"served":true,"storage":true`) + "," +
		versionWith("v1beta1", "", `"served":false,"storage":false`) + `]`)
	hook := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) { call.Deny(nil) }).Webhook("old", "CREATE", "relays")
	c.ConfigureWebhooks(e2e.ValidatingWebhooks, "old", strings.Replace(hook, `"apiVersions":["*"]`, `"apiVersions":["v1beta1"]`, 1))
	wantMention(t, c.Expect(http.StatusBadRequest, http.MethodPost, e2e.Relays, e2e.Relay("a")), "denied")
}

func TestASilentConversionWebhookHoldsUpNeitherLargeWritesNorTheCollector(t *testing.T) {
	t.Parallel()
	webhook, c := startConverter(t), e2e.Start(t, server.Config{Logger: slog.New(slog.DiscardHandler)})
	c.DefineRelays(webhook.specWithoutSelectors("v1"))
	owner := e2e.OwnerReference(c.Create(e2e.Nodes, e2e.Named("owner")))
	for _, name := range []string{"a", "b"} {
		c.Create(e2e.Relays, strings.TrimSuffix(e2e.Relay(name, `"ownerReferences":[`+owner+`]`),
			"}")+`,"data":{"pin":"`+strings.Repeat("1", 2<<20-4096)+`"}}`)
	}
	c.Patch(e2e.RelayCRD, `{"spec":{`+webhook.specWithoutSelectors("v2")+`}}`)
	c.Create(e2e.ConfigMaps, e2e.WithData("large", strings.Repeat("x", 50<<10)))
	c.Create(e2e.ConfigMaps, e2e.Owned("dependent", owner))
	called, ended := make(chan struct{}, 64), make(chan struct{})
	defer close(ended)
	webhook.spoil.Store(new(spoiler(func(*apiextensionsv1.ConversionResponse, *unstructured.Unstructured) {
		called <- struct{}{}
		<-ended
	})))
	var waiting []<-chan int
	for _, name := range []string{"a", "b"} {
		waiting = append(waiting, sendInBackground(c, http.MethodPatch, relaysV2+"/"+name, "{}", e2e.MergePatch))
		<-called
	}
	c.Patch(e2e.ConfigMaps+"/large", `{"data":{"w":"1"}}`)
	c.Delete(e2e.Nodes + "/owner")
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/dependent")
	e2e.Equal(t, "requests whose conversion has timed out", len(waiting[0])+len(waiting[1]), 0)
}
