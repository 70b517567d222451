package extensions

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const withDefault = `"versions":[{"name":"v1","served":true,"storage":true,
	"schema":{"openAPIV3Schema":{"type":"object","properties":{"data":{"type":"object",
		"default":{"v":"new"},"additionalProperties":{"type":"string"}}}}}}]`

func TestAWatchOfCustomObjectsEndsWithItsDefinitionAfterItsLastEvents(t *testing.T) {
	e2e.OnEachTransport(t, func(t *testing.T, via e2e.Transport) {
		c := e2e.Start(t, server.Config{})
		c.DefineRelays(e2e.OnlyV1)
		w := via.Open(c, e2e.Relays+"?watch=true")
		c.Patch(e2e.RelayCRD, `{"metadata":{"labels":{"ends":"nothing"}}}`)
		c.Create(e2e.Relays, e2e.Relay("a"))
		c.Patch(e2e.RelayCRD, `{"spec":{`+withDefault+`}}`)
		seen := w.Expect("ADDED", "a")
		e2e.Equal(t, "kind", seen.Kind, "Relay")
		w.ExpectEnd()

		w = via.Open(c, e2e.Relays+"?watch=true&resourceVersion="+seen.Version())
		c.Create(e2e.Relays, e2e.Relay("b"))
		w.Expect("ADDED", "b")
		c.Delete(e2e.Relays + "/b")
		c.Delete(e2e.RelayCRD)
		w.Expect("DELETED", "b")
		w.Expect("DELETED", "a")
		w.ExpectEnd()
	})
}

func TestASubscriptionEndsWithItsDefinitionAndLeavesItsSocketOpen(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(e2e.OnlyV1)
	m := c.MultiWatch()
	m.Subscribe("r", e2e.Relays)
	m.Subscribe("n", e2e.Nodes)
	m.Sync()
	c.Create(e2e.Relays, e2e.Relay("a"))
	c.Delete(e2e.RelayCRD)
	m.Expect("r", "ADDED", "a")
	m.Expect("r", "DELETED", "a")
	m.Expect("r", "END", "")
	c.Create(e2e.Nodes, e2e.Named("board"))
	m.Expect("n", "ADDED", "board")
}

func TestCustomObjectsArePagedOverOneSnapshot(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(e2e.OnlyV1)
	for i := range 7 {
		c.Create(e2e.Relays, e2e.Relay(fmt.Sprint(i)))
	}
	names := ""
	const firstPage = e2e.Relays + "?limit=3"
	for page := c.Get(firstPage); ; page = c.Get(firstPage + "&continue=" + url.QueryEscape(page.Metadata.Continue)) {
		for _, item := range page.Items {
			names += item.Kind[:1] + item.Metadata.Name
		}
		if page.Metadata.Continue == "" {
			break
		}
		c.Delete(e2e.Relays)
	}
	e2e.Equal(t, "listed", names, "R0R1R2R3R4R5R6")
}

func TestAFieldThatBecomesSelectableFindsEveryObjectAtOnce(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(e2e.OnlyV1)
	for i := range 100 {
		c.Create(e2e.Relays, e2e.Relay(fmt.Sprint(i)))
	}
	c.Patch(e2e.RelayCRD, `{"spec":{`+strings.Replace(withDefault, `"served"`,
		`"selectableFields":[{"jsonPath":".data.v"}],"served"`, 1)+`}}`)
	e2e.Equal(t, "objects selected", len(c.Get(e2e.Relays+"?fieldSelector=data.v%3Dnew").Items), 100)
}

func TestCustomObjectsNeedTheirOwnRights(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(strings.Replace(e2e.OnlyV1, `"served"`, `"subresources":{"status":{}},"served"`, 1))
	c.Create(e2e.Relays, e2e.Relay("a"))
	ada := c.User("ada")
	ada.ExpectGet(http.StatusForbidden, e2e.Relays)
	c.Grant("reporter", "ada", e2e.Rule("get", "fleet.example", "relays"), e2e.Rule("patch", "fleet.example", "relays/status"))
	ada.Patch(e2e.Relays+"/a/status", `{"spec":"mine","status":"up"}`)
	ada.ExpectFields(e2e.Relays+"/a", "spec", "", "status", "up")
	ada.Expect(http.StatusForbidden, http.MethodPatch, e2e.Relays+"/a", `{}`, e2e.MergePatch)
	ada.ExpectGet(http.StatusForbidden, e2e.Relays)
	ada.ExpectGet(http.StatusForbidden, e2e.RelayCRD)
}

// A recording would round these.
func TestWholeNumbersInCustomObjectsStayExact(t *testing.T) {
	t.Parallel()
	const numbers = `[9223372036854775807,-9223372036854775808,9007199254740993]`
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(`"versions":[{"name":"v1","served":true,"storage":true,` + e2e.AnySchema + `},{"name":"v2","served":true,"storage":false,
		"schema":{"openAPIV3Schema":{"type":"object","description":"Another schema.","x-kubernetes-preserve-unknown-fields":true}}}]`)
	with := func(field string) string { return fmt.Sprintf(`{%q:%s,`, field, numbers) + e2e.Relay("a")[1:] }
	c.Create(e2e.Relays, with("created"))
	c.Patch(e2e.Relays+"/a", `{"merged":`+numbers+`}`)
	c.Expect(http.StatusOK, http.MethodPatch, e2e.Relays+"/a", `[{"op":"copy","from":"/merged","path":"/copied"}]`,
		"Content-Type: application/json-patch+json")
	c.Expect(http.StatusOK, http.MethodPatch, e2e.Relays+"/a?fieldManager=m", with("applied"), e2e.ApplyPatch)
	for _, path := range []string{e2e.Relays, strings.Replace(e2e.Relays, "v1", "v2", 1)} {
		e2e.Equal(t, "exact lists in "+path, strings.Count(string(c.Read(path).Body), numbers), 4)
	}
	yaml := c.Expect(http.StatusOK, http.MethodGet, e2e.Relays+"/a", "", "Accept: application/yaml")
	e2e.Equal(t, "exact numbers in YAML", strings.Count(string(yaml.Body), "- 9007199254740993\n"), 4)
}
