package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/server"
)

func versionWith(name, properties, more string) string {
	return fmt.Sprintf(`{"name":%q,"schema":{"openAPIV3Schema":{"type":"object","properties":{%s}}},%s}`, name, properties, more)
}

func onlyVersionWith(properties string, more ...string) string {
	return `"versions":[` + versionWith("v1", properties, strings.Join(append(more, `"served":true,"storage":true`), ",")) + `]`
}

func relayWith(name, fields string) string {
	return strings.TrimSuffix(relay(name), "}") + "," + fields + "}"
}

func TestWhatASchemaPrunesComesBackWithTheSchemaAlsoAfterIndexing(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const room, note, selectable = `"room":{"type":"string"}`, `"note":{"type":"string"}`, `"selectableFields":[{"jsonPath":".room"}]`
	c.defineRelays(onlyVersionWith(room+","+note, selectable))
	c.create(relays, relayWith("a", `"room":"cellar","note":"kept"`))
	for _, step := range [][2]string{{room, ""}, {room + "," + note, "kept"}} {
		c.patch(relayDefinition, `{"spec":{`+onlyVersionWith(step[0], selectable)+`}}`)
		c.has(relays+"?fieldSelector=room=cellar", "items[0].metadata.name", "a", "items[0].note", step[1])
	}
}

func TestDefinitionsAndObjectsThatWouldHarmTheServerAreRefused(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyVersionWith(`"pins":{"type":"array","items":{"type":"object","properties":{"a":{"type":"string","default":"` + strings.Repeat("x", 10<<10) + `"}}}}`))
	c.expect(http.StatusRequestEntityTooLarge, http.MethodPost, relays, relayWith("a", `"pins":[`+strings.Repeat("{},", 9000)+`{}]`)).mentions(t, "defaults")
	c.expect(http.StatusBadRequest, http.MethodPost, relays, relay("a", `"labels":{"a":"b"},"managedFields":[{"manager":"m","operation":"Apply",
		"apiVersion":"fleet.example/v1","time":"9999-12-31T23:59:59-23:00","fieldsType":"FieldsV1","fieldsV1":{"f:pins":{}}}]`))

	versions := []string{versionWith("v1", "", `"served":true,"storage":true`)}
	for i := range 64 {
		versions = append(versions, versionWith(fmt.Sprint("v", i+2), "", `"served":true,"storage":false`))
	}
	c.expect(http.StatusUnprocessableEntity, http.MethodPost, definitions, definitionOf("Lamp", `"versions":[`+strings.Join(versions, ",")+`]`))

	const rival = definitions + "/rivals.fleet.example"
	c.create(definitions, strings.ReplaceAll(definitionOf("Relay", onlyV1), "relays", "rivals"))
	c.awaitValue(rival, "status.conditions[1].reason", "NotAccepted")
	c.expect(http.StatusUnprocessableEntity, http.MethodPatch, rival+"/status", `{"status":{"conditions":[{"type":"Established","status":"True"}]}}`, mergePatch)
}

func TestNoSchemaTakesOpenAPIFromTheOthers(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyVersionWith(`"a":{"type":"string","description":"it\u0092s kept"}`))
	const v3 = "Accept: application/com.github.proto-openapi.spec.v3@v1.0+protobuf"
	c.expect(http.StatusOK, http.MethodGet, "/openapi/v3/apis/fleet.example/v1", "", v3).mentions(t, "s kept")
	c.create(definitions, definitionOf("Lamp", onlyVersionWith(`"`+strings.Repeat("x", 1100)+`":{"type":"string","externalDocs":{"description":"none"}}`)))
	c.awaitCode(http.StatusOK, "/apis/fleet.example/v1/lamps")
	c.expect(http.StatusOK, http.MethodGet, "/openapi/v3/apis/fleet.example/v1", "", v3)
	c.expect(http.StatusOK, http.MethodGet, "/openapi/v2", "", "Accept: application/com.github.proto-openapi.spec.v2@v1.0+protobuf").mentions(t, "s kept")
}

func TestWhileDefinitionsAreOffTheirObjectsStayUnlessTheirNamespaceGoes(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.defineRelays(onlyV1)
	c.create(namespaces, named("doomed"))
	c.create(strings.Replace(relays, "default", "doomed", 1), relay("b"))
	c.create(relays, relay("a", `"ownerReferences":[`+reference(c.create(nodes, named("owner")))+`]`))
	c.stop()
	c = start(t, server.Config{DataDir: config.DataDir, RuntimeConfig: map[string]bool{"apiextensions.k8s.io/v1": false}})
	c.remove(nodes + "/owner?propagationPolicy=Orphan")
	c.remove(namespaces + "/doomed")
	c.awaitCode(http.StatusNotFound, namespaces+"/doomed")
	c.stop()
	c = start(t, config)
	c.awaitCode(http.StatusNotFound, nodes+"/owner")
	c.has("/apis/fleet.example/v1/relays", "items[0].metadata.name", "a", "items[1].metadata.name", "")
}

func TestAWebhookForAVersionThatIsNoLongerServedIsStillAsked(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(`"versions":[` + versionWith("v1", "", `"served":true,"storage":true`) + "," + versionWith("v1beta1", "", `"served":false,"storage":false`) + `]`)
	hook := serveHooks(t, func(call *hookCall) { call.deny(nil) }).hook("old", "CREATE", "relays")
	c.configure(validatingHooks, "old", strings.Replace(hook, `"apiVersions":["*"]`, `"apiVersions":["v1beta1"]`, 1))
	c.expect(http.StatusBadRequest, http.MethodPost, relays, relay("a")).mentions(t, "denied")
}

func TestASilentConversionWebhookHoldsUpNeitherLargeWritesNorTheCollector(t *testing.T) {
	t.Parallel()
	webhook, c := startConverter(t), start(t, server.Config{Logger: slog.New(slog.DiscardHandler)})
	c.defineRelays(webhook.specWithoutSelectors("v1"))
	owner := reference(c.create(nodes, named("owner")))
	for _, name := range []string{"a", "b"} {
		c.create(relays, strings.TrimSuffix(relay(name, `"ownerReferences":[`+owner+`]`), "}")+`,"data":{"pin":"`+strings.Repeat("1", 2<<20-4096)+`"}}`)
	}
	c.patch(relayDefinition, `{"spec":{`+webhook.specWithoutSelectors("v2")+`}}`)
	c.create(configMaps, withData("large", strings.Repeat("x", 50<<10)))
	c.create(configMaps, owned("dependent", owner))
	called, ended := make(chan struct{}, 64), make(chan struct{})
	defer close(ended)
	webhook.spoil.Store(new(spoiler(func(*apiextensionsv1.ConversionResponse, *unstructured.Unstructured) {
		called <- struct{}{}
		<-ended
	})))
	var waiting []<-chan int
	for _, name := range []string{"a", "b"} {
		waiting = append(waiting, c.later(http.MethodPatch, relaysV2+"/"+name, "{}", mergePatch))
		<-called
	}
	c.patch(configMaps+"/large", `{"data":{"w":"1"}}`)
	c.remove(nodes + "/owner")
	c.awaitCode(http.StatusNotFound, configMaps+"/dependent")
	equal(t, "requests whose conversion has timed out", len(waiting[0])+len(waiting[1]), 0)
}
