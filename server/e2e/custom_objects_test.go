package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

const withDefault = `"versions":[{"name":"v1","served":true,"storage":true,
	"schema":{"openAPIV3Schema":{"type":"object","properties":{"data":{"type":"object","default":{"v":"new"},"additionalProperties":{"type":"string"}}}}}}]`

func TestAWatchOfCustomObjectsEndsWithItsDefinitionAfterItsLastEvents(t *testing.T) {
	onEachTransport(t, func(t *testing.T, via transport) {
		c := start(t, server.Config{})
		c.defineRelays(onlyV1)
		w := via.open(c, relays+"?watch=true")
		c.patch(relayDefinition, `{"metadata":{"labels":{"ends":"nothing"}}}`)
		c.create(relays, relay("a"))
		c.patch(relayDefinition, `{"spec":{`+withDefault+`}}`)
		seen := w.expect("ADDED", "a")
		equal(t, "kind", seen.Kind, "Relay")
		w.expectEnd()

		w = via.open(c, relays+"?watch=true&resourceVersion="+seen.version())
		c.create(relays, relay("b"))
		w.expect("ADDED", "b")
		c.remove(relays + "/b")
		c.remove(relayDefinition)
		w.expect("DELETED", "b")
		w.expect("DELETED", "a")
		w.expectEnd()
	})
}

func TestASubscriptionEndsWithItsDefinitionAndLeavesItsSocketOpen(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyV1)
	m := c.manyWatches()
	m.subscribe("r", relays)
	m.subscribe("n", nodes)
	m.settle()
	c.create(relays, relay("a"))
	c.remove(relayDefinition)
	m.expect("r", "ADDED", "a")
	m.expect("r", "DELETED", "a")
	m.expect("r", "END", "")
	c.create(nodes, named("board"))
	m.expect("n", "ADDED", "board")
}

func TestCustomObjectsArePagedOverOneSnapshot(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyV1)
	for i := range 7 {
		c.create(relays, relay(fmt.Sprint(i)))
	}
	names := ""
	for page := c.get(relays + "?limit=3"); ; page = c.get(relays + "?limit=3&continue=" + url.QueryEscape(page.Metadata.Continue)) {
		for _, item := range page.Items {
			names += item.Kind[:1] + item.Metadata.Name
		}
		if page.Metadata.Continue == "" {
			break
		}
		c.remove(relays)
	}
	equal(t, "listed", names, "R0R1R2R3R4R5R6")
}

func TestAFieldThatBecomesSelectableFindsEveryObjectAtOnce(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyV1)
	for i := range 100 {
		c.create(relays, relay(fmt.Sprint(i)))
	}
	c.patch(relayDefinition, `{"spec":{`+strings.Replace(withDefault, `"served"`, `"selectableFields":[{"jsonPath":".data.v"}],"served"`, 1)+`}}`)
	equal(t, "objects selected", len(c.get(relays+"?fieldSelector=data.v%3Dnew").Items), 100)
}

func TestCustomObjectsNeedTheirOwnRights(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(strings.Replace(onlyV1, `"served"`, `"subresources":{"status":{}},"served"`, 1))
	c.create(relays, relay("a"))
	ada := c.user("ada")
	ada.isRefused(http.StatusForbidden, relays)
	c.grant("reporter", "ada", rule("get", "fleet.example", "relays"), rule("patch", "fleet.example", "relays/status"))
	ada.patch(relays+"/a/status", `{"spec":"mine","status":"up"}`)
	ada.has(relays+"/a", "spec", "", "status", "up")
	ada.expect(http.StatusForbidden, http.MethodPatch, relays+"/a", `{}`, mergePatch)
	ada.isRefused(http.StatusForbidden, relays)
	ada.isRefused(http.StatusForbidden, relayDefinition)
}

// A recording would round these.
func TestWholeNumbersInCustomObjectsStayExact(t *testing.T) {
	t.Parallel()
	const numbers = `[9223372036854775807,-9223372036854775808,9007199254740993]`
	c := start(t, server.Config{})
	c.defineRelays(`"versions":[{"name":"v1","served":true,"storage":true,` + anySchema + `},{"name":"v2","served":true,"storage":false,
		"schema":{"openAPIV3Schema":{"type":"object","description":"Another schema.","x-kubernetes-preserve-unknown-fields":true}}}]`)
	with := func(field string) string { return fmt.Sprintf(`{%q:%s,`, field, numbers) + relay("a")[1:] }
	c.create(relays, with("created"))
	c.patch(relays+"/a", `{"merged":`+numbers+`}`)
	c.expect(http.StatusOK, http.MethodPatch, relays+"/a", `[{"op":"copy","from":"/merged","path":"/copied"}]`, "Content-Type: application/json-patch+json")
	c.expect(http.StatusOK, http.MethodPatch, relays+"/a?fieldManager=m", with("applied"), applyPatch)
	for _, path := range []string{relays, strings.Replace(relays, "v1", "v2", 1)} {
		equal(t, "exact lists in "+path, strings.Count(string(c.read(path).body), numbers), 4)
	}
	yaml := c.expect(http.StatusOK, http.MethodGet, relays+"/a", "", "Accept: application/yaml")
	equal(t, "exact numbers in YAML", strings.Count(string(yaml.body), "- 9007199254740993\n"), 4)
}
