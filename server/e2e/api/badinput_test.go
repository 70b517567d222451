package api

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func inProtobuf(raw []byte) string {
	return "k8s\x00" + string(e2e.Must((&runtime.Unknown{Raw: raw}).Marshal()))
}

func TestInputPastALimitIsRefusedWithItsCauseAndStoresNothing(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const target = e2e.Nodes + "/target"
	c.Create(e2e.Nodes, `{"metadata":{"name":"target","annotations":{"a":"`+strings.Repeat("x", 100_000)+`"}}}`)
	before := c.Get(e2e.Nodes).Version()
	forms := e2e.Headers()
	forms["protobuf"], forms["plain"] = "Content-Type: "+runtime.ContentTypeProtobuf, "Content-Type: application/json"

	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	deep := strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 101)
	wideNode := &corev1.Node{Status: corev1.NodeStatus{Images: make([]corev1.ContainerImage, 10_001)}}
	capacity := func(quantity string) string {
		return `{"metadata":{"name":"n"},"status":{"capacity":{"cpu":` + quantity + `}}}`
	}
	hugeQuantity := append([]byte{0x1a, 0x17, 0x0a, 0x15, 0x0a, 3, 'c', 'p', 'u', 0x12, 0x0e, 0x0a, 0x0c}, "1e-999999999"...)

	for name, bad := range map[string]struct {
		method, path, form, body string
		code                     int
		says                     string
	}{
		"large body":   {"POST", e2e.Nodes, "plain", strings.Repeat(" ", 3<<20+1), 413, "limit of 3145728 bytes"},
		"deep JSON":    {"POST", e2e.Nodes, "plain", deep, 400, "nesting"},
		"endless JSON": {"POST", e2e.Nodes, "plain", strings.Repeat("[", 1<<20), 400, "nesting"},
		"deep YAML":    {"POST", e2e.Nodes, "yaml", strings.Repeat("- ", 200) + "x", 400, "nesting"},
		"deep patch":   {"PATCH", target, "merge", deep, 400, "nesting"},
		"deep delete":  {"DELETE", target, "plain", deep, 400, "nesting"},
		"wide map": {
			"POST", e2e.Nodes, "plain", `{"metadata":{"labels":{` + e2e.Numbered(`"k%d":""`, 10_001) + `}}}`, 413, "entries",
		},
		"many values": {
			"POST", e2e.Nodes, "plain", "[" + strings.Repeat("["+strings.Repeat("1,", 9000)+"1],", 30) + "1]", 413, "values",
		},
		"wide protobuf":  {"POST", e2e.Nodes, "protobuf", inProtobuf(e2e.Must(wideNode.Marshal())), 413, "entries"},
		"torn protobuf":  {"POST", e2e.Nodes, "protobuf", inProtobuf([]byte{0x0a, 0x7f}), 400, "cannot be decoded"},
		"not protobuf":   {"POST", e2e.Nodes, "protobuf", "{}", 400, "protobuf"},
		"nested aliases": {"POST", e2e.Nodes, "yaml", laughs, 413, "aliases"},
		"aliased text": {
			"PATCH", target + "?fieldManager=m", "apply", "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [*a, *a, *a]", 413, "aliases",
		},
		"dense YAML": {"POST", e2e.Nodes, "yaml", "a: [" + strings.Repeat("1,", 1<<20) + "]", 413, "send it as JSON"},
		"heavy merge": {
			"PATCH", target, "merge", strings.Repeat(`{"a":`, 90) + `"` + strings.Repeat("x", 1<<20) + `"` + strings.Repeat("}", 90),
			413, "times its nesting",
		},
		"heavy operation": {
			"PATCH", target, "json",
			`[{"op":"add","path":"` + strings.Repeat("/a", 90) + `","value":"` + strings.Repeat("x", 1<<20) + `"}]`,
			413, "times its nesting",
		},
		"alias of itself": {"POST", e2e.Nodes, "yaml", "a: &a [*a]", 400, "nesting"},
		"many operations": {
			"PATCH", target, "json", "[" + e2e.Numbered(`{"op":"remove","path":"/%d"}`, 10_001) + "]", 413, "limit of 10000",
		},
		"doubling copies": {
			"PATCH", target, "json", "[" + e2e.Numbered(`{"op":"copy","from":"/metadata","path":"/metadata/c%d"}`, 40) + "]", 413, "copies",
		},
		"towering moves": {
			"PATCH", target, "json", "[" + e2e.Numbered(`{"op":"move","from":"/a","path":"/b/c/d/%d"}`, 40) + "]", 400, "nesting",
		},
		"long merged list": {
			"PATCH", target + "/status", "strategic", `{"status":{"conditions":[` + e2e.Numbered(`{"type":"t%d"}`, 1001) + `]}}`,
			413, "merges lists",
		},
		"map as merge key": {
			"PATCH", target + "/status", "strategic", `{"status":{"conditions":[{"type":{}},{"type":{}}]}}`, 422, "patch",
		},
		"growth by escapes": {
			"POST", e2e.Nodes, "plain", `{"metadata":{"name":"n"},"spec":{"providerID":"` + strings.Repeat("\u2028", 1<<19+1) + `"}}`,
			413, "object is larger",
		},
		"tiny quantity": {"POST", e2e.Nodes, "plain", capacity(`"1e-999999999"`), 400, "quantity"},
		"huge quantity": {"PATCH", target + "/status", "merge", capacity(`"123456789012345678901e999999999"`), 400, "quantity"},
		"bare quantity": {"POST", e2e.Nodes, "plain", capacity(`1E-999999999`), 400, "quantity"},
		"long quantity": {"POST", e2e.Nodes, "plain", capacity(`"` + strings.Repeat("9", 1<<20) + `"`), 400, "quantity"},
		"applied quantity": {
			"PATCH", target + "/status?fieldManager=m", "apply", `{apiVersion: v1, kind: Node, status: {capacity: {cpu: "1e-999999999"}}}`,
			400, "quantity",
		},
		"protobuf quantity": {"POST", e2e.Nodes, "protobuf", inProtobuf(hugeQuantity), 400, "quantity"},
		"unreadable time": {
			"POST", e2e.Nodes, "plain",
			`{"metadata":{"name":"n"},"status":{"conditions":[{"type":"A","lastHeartbeatTime":"9999-12-31T23:59:59-10:00"}]}}`, 400, "time",
		},
		"year before zero": {
			"POST", e2e.Nodes, "plain",
			`{"metadata":{"name":"n"},"spec":{"taints":[{"key":"a","effect":"NoExecute","timeAdded":"0000-01-01T00:00:00+10:00"}]}}`,
			400, "time",
		},
		"quantity's double": {
			"PATCH", target, "merge", `{"metadata":{"annotations":{"a":"1e1234"},"creationTimestamp":"never"}}`, 422, "patch",
		},
		"bare exponent":     {"POST", e2e.Nodes, "plain", capacity(`"e-999999999"`), 400, "quantity"},
		"long selector":     {"GET", e2e.Nodes + "?labelSelector=" + e2e.Numbered("k%d", 4000), "plain", "", 400, "selectors"},
		"many requirements": {"GET", e2e.Nodes + "?labelSelector=" + e2e.Numbered("k%d", 129), "plain", "", 400, "requirements"},
		"name not in UTF-8": {
			"POST", e2e.Namespaces + "/default/events", "protobuf", inProtobuf([]byte("\x0a\x03\x0a\x01\xff")), 400, "UTF-8",
		},
		"broken query": {"DELETE", e2e.Nodes + "?labelSelector=a;b", "plain", "", 400, "query"},
	} {
		got := c.Expect(bad.code, bad.method, bad.path, bad.body, forms[bad.form]).Object()
		if got.Kind != "Status" || !strings.Contains(got.Message, bad.says) {
			t.Errorf("%s: got %.300s, want it to say %q", name, got.Message, bad.says)
		}
	}

	unannounced, err := c.OverHTTP2().Open(http.MethodPost, e2e.Nodes, io.MultiReader(strings.NewReader(strings.Repeat(" ", 4<<20))))
	e2e.Check(t, err)
	defer unannounced.Body.Close()
	e2e.Equal(t, "a large body of unknown length", unannounced.StatusCode, http.StatusRequestEntityTooLarge)
	e2e.Equal(t, "version after it all", c.Get(e2e.Nodes).Version(), before)
}

func TestInputAtALimitIsAccepted(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	padded := e2e.Named("padded")
	c.Create(e2e.Nodes, padded+strings.Repeat(" ", 3<<20-len(padded)))
	c.Create(e2e.ConfigMaps, `{"metadata":{"name":"wide"},"data":{`+e2e.Numbered(`"k%d":"[{\\\\\""`, 10_000)+`}}`)
	c.Create(e2e.ConfigMaps, e2e.WithData("markup", strings.Repeat("<", 1<<20)))
	c.Create(e2e.ConfigMaps, e2e.WithData("not-a-quantity", "1e-999999999"))
	c.Expect(http.StatusOK, http.MethodPatch, e2e.Nodes+"/padded/status",
		`{"status":{"conditions":[`+e2e.Numbered(`{"type":"t%d"}`, 1000)+`]}}`, e2e.Headers()["strategic"])
}

func TestAnObjectWithThousandsOfFaultsGetsAShortAnswer(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	got := c.Expect(http.StatusUnprocessableEntity, http.MethodPost, e2e.ConfigMaps,
		`{"metadata":{"name":"n"},"data":{`+e2e.Numbered(`"bad %d":""`, 5000)+`},`+e2e.Numbered(`"x\r\nInjected: %d":1`, 5000)+`}`)
	warnings := got.Header.Values("Warning")
	if len(got.Body) > 100<<10 || len(warnings) == 0 || len(warnings) > 32 || got.Header.Get("Injected") != "" {
		t.Errorf("got %d bytes with the header %.500v", len(got.Body), got.Header)
	}
}

func TestMarkupDoesNotCountSixTimesInAPatch(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	text := strings.Repeat("<&>", 300<<10) + `\u003c`
	c.Create(e2e.ConfigMaps, e2e.WithData("page", text))
	for _, form := range []string{"merge", "strategic"} {
		patched := c.Expect(http.StatusOK, http.MethodPatch, e2e.ConfigMaps+"/page", `{"data":{"`+form+`":"1"}}`, e2e.Headers()[form])
		e2e.Equal(t, "the text is as it was", patched.Object().Data["v"] == text, true)
	}
}
