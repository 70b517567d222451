//go:build interop

package clients

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	yamlv3 "go.yaml.in/yaml/v3"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func (b *browser) testHostileText(t *testing.T) {
	const markup = `"'><img src=x onerror=alert(1)><b class=planted>&amp;`
	c := e2e.Start(t, server.Config{})
	long := strings.Repeat("w", 253)
	c.Create(e2e.Nodes, fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"constructor":"toString"},"annotations":{"a":%q}},
		"status":{%s,"addresses":[{"type":"Hostname","address":%[2]q}],"nodeInfo":{"osImage":%[2]q,"architecture":%[2]q}}}`,
		long, markup, readiness("False", markup+strings.Repeat(long, 40), 0)))
	c.Create(defaultEvents, nodeEvent("a", markup, markup, markup, markup, 0))
	c.Create("/api/v1/namespaces/default/endpoints",
		fmt.Sprintf(`{"metadata":{"name":%q},"subsets":[{"addresses":[{"ip":"2001:db8:1111:2222:3333:4444:5555:6666","nodeName":%[1]q}]}]}`,
			long))
	role := markup + ` a,b=c\d?#+`
	c.Create(e2e.ClusterRoles, fmt.Sprintf(`{"metadata":{"name":%q}}`, role))
	p := b.dashboard(c.TokenFor("odd", fmt.Sprintf(`"user":%q,"groups":["system:masters"]`, markup)), "")
	isInert := func() {
		t.Helper()
		e2e.Equal(t, "planted elements", p.eval(`$$('.planted, img:not(.brand img)').length`), "0")
		for _, width := range []int{320, 1280} {
			p.resize(width, 900)
			p.expectNoOverflow(width)
		}
	}
	p.shows("#user, .nodes td.addresses, td.system, td.arch, .events tbody a, .events .aside",
		markup, markup, markup, markup, markup, markup)
	p.mentions("td.health", markup)
	p.mentions(".endpoints", long)
	p.screenshot("hostile")
	isInert()
	p.click(nodeLinks)
	p.mentions("#yaml", "<b class=planted>")
	isInert()

	p.goTo("#/kinds/clusterroles.rbac.authorization.k8s.io?filter=planted")
	p.shows(genericLinks, role)
	p.click(genericLinks)
	p.mentions("#yaml", "kind: ClusterRole")
	p.shows("#inspected", "ClusterRole "+role)
	isInert()
	p.goTo("#/events?namespace=" + url.QueryEscape(markup))
	p.mentions(".remark", markup)
	isInert()

	e2e.Equal(t, "parsing a string as markup", p.eval(`try { document.body.innerHTML = '<b>' } catch (error) { error.name }`), "TypeError")
	p.allowErrors("TrustedHTML")
}

// awkwardStrings has the known traps of YAML, and seeded mixtures of them.
func awkwardStrings() []string {
	pieces := []string{
		"", " ", "\n", "\n\n", "\t", "\r", "a", "b c", "y", "No", "ON", "null", "~", "true", "1", "0o7",
		"0x1f", "1e3", "1_000", "_1", ".5", ".inf", "1:30",
		"2001-01-01", "-", "- ", "---", "...", ":", ": ", "#", " #", "?", "|", ">", "&a", "*a", "!t", "%",
		"@", "`", "'", `"`, `\`, "[", "{", ",", "<<", "=",
		"\x00", "\x1b", "\x7f", "\u0085", "\u00a0", "\u2028", "\u202e", "\ufeff", "\uffff", "é", "😀",
		"\U000e0001", "__proto__", "a\n b\n", "a\n\nb",
	}
	all, random := pieces, rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		text := []string{"", "a"}[random.IntN(2)]
		for range 1 + random.IntN(4) {
			text += pieces[random.IntN(len(pieces))]
		}
		all = append(all, text)
	}
	return all
}

// sameData checks that two parsers, of YAML 1.1 and 1.2, both read the text as the given JSON.
func sameData(t *testing.T, text string, want []byte) {
	t.Helper()
	lines := func(document []byte) []string {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(document))
		decoder.UseNumber()
		e2e.Check(t, decoder.Decode(&value))
		return strings.Split(string(e2e.Must(json.MarshalIndent(value, "", ""))), "\n")
	}
	var newer any
	e2e.Check(t, yamlv3.Unmarshal([]byte(text), &newer))
	older, err := yaml.YAMLToJSONStrict([]byte(text))
	e2e.Check(t, err)
	for _, read := range [][]byte{older, e2e.Must(json.Marshal(newer))} {
		got := lines(read)
		for i, line := range lines(want) {
			e2e.Equal(t, "read back", got[i], line)
		}
	}
}

func withoutManagedFields(c *e2e.Cluster, path string) []byte {
	var whole, metadata map[string]json.RawMessage
	e2e.Check(c.T, json.Unmarshal(c.Read(path).Body, &whole))
	e2e.Check(c.T, json.Unmarshal(whole["metadata"], &metadata))
	e2e.Equal(c.T, "it has managedFields", metadata["managedFields"] != nil, true)
	delete(metadata, "managedFields")
	whole["metadata"] = e2e.Must(json.Marshal(metadata))
	return e2e.Must(json.Marshal(whole))
}

func (b *browser) testYAML(t *testing.T) {
	const revisions = "/apis/apps/v1/namespaces/default/controllerrevisions"
	c := e2e.Start(t, server.Config{})
	members := map[string]string{strings.Repeat("k", 2000): "a\nb"}
	for _, text := range awkwardStrings() {
		members[text] = text
	}
	c.Expect(http.StatusCreated, http.MethodPost, revisions,
		fmt.Sprintf(`{"metadata":{"name":"odd"},"revision":9007199254740993,"data":{"list":%s,"map":%s,
		"shapes":[[],{},null,true,[[1,-2.5,1e-7],["a\nb\n"]],{"a":[{"b":{},"c":"d\ne"}],%q:{"f":[1]}}]}}`,
			e2e.Must(json.Marshal(awkwardStrings())), e2e.Must(json.Marshal(members)), strings.Repeat("k", 2000)))
	p := b.dashboard(c, "#/nodes?open=controllerrevisions.apps/default/odd")
	p.awaitValue(`$('#yaml').textContent.startsWith('kind: ControllerRevision')`, "true")
	for _, copied := range []string{`$('#yaml').textContent`, `getSelection().selectAllChildren($('#yaml')), String(getSelection())`} {
		sameData(t, p.eval(copied), withoutManagedFields(c, revisions+"/odd"))
	}
}

func (b *browser) testSecrets(t *testing.T) {
	const value, encoded = "swordfish", "c3dvcmRmaXNo"
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Secrets,
		fmt.Sprintf(`{"metadata":{"name":"s","annotations":{"kubectl.kubernetes.io/last-applied-configuration":%q}},`+
			`"stringData":{"word":%q}}`,
			`{"stringData":{"word":"`+value+`"}}`, value))
	p := b.dashboard(c, "#/kinds/secrets")
	for range 2 {
		p.click(genericLinks)
		p.mentions("#yaml", `word: "(hidden)"`)
		page := p.eval(`document.documentElement.outerHTML`)
		e2e.Equal(t, "a value in the page", strings.Contains(page, value) || strings.Contains(page, encoded), false)
		p.click("#reveal")
		p.mentions("#yaml", encoded)
		sameData(t, p.eval(`$('#yaml').textContent`), withoutManagedFields(c, e2e.Secrets+"/s"))
		p.click("#close")
		p.awaitValue(`$('#yaml').textContent`, "")
	}
}
