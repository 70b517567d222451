package api

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// The server's log is covered too: any line in it fails the test.
func TestNoErrorOrWarningQuotesASecret(t *testing.T) {
	t.Parallel()
	const (
		asJSON, asYAML, asProtobuf = "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"
		merge, strategic           = "application/merge-patch+json", "application/strategic-merge-patch+json"
		operations, apply          = "application/json-patch+json", "application/apply-patch+yaml"
		head                       = "apiVersion: v1\nkind: Secret\nmetadata: {name: kept}\n"
		number                     = "90210777"
	)
	encoded := base64.StdEncoding.EncodeToString([]byte(e2e.Canary))
	fill := strings.NewReplacer("CANARY", e2e.Canary, "ENCODED", encoded, "NUMBER", number).Replace
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Secrets,
		fill(`{"metadata":{"name":"kept","finalizers":["a.b/c"],`+
			`"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{ CANARY"}},
		"immutable":true,"stringData":{"v":"CANARY"}}`))
	copyTo := func(path string) string { return fmt.Sprintf(`[{"op":"copy","from":"/data/v","path":%q}]`, path) }

	for _, tc := range []struct{ mediaType, body, says string }{
		{asJSON, `{"stringData":{"v":CANARY}}`, "cut short (at byte 21)"},
		{asJSON, `{"data":{"v":"CANARY"}}`, "not base64"},
		{asJSON, `{"data":{"v":[NUMBER]}}`, "data"},
		{asJSON, `{"stringData":{"v":NUMBER}}`, "stringData"},
		{asJSON, `{"metadata":{"creationTimestamp":"CANARY"}}`, "time"},
		{asJSON, `{"stringdata":{"v":"CANARY"}}`, "stringdata"},
		{asJSON, `{"stringData":{"v":"CANARY","v":"CANARY"}}`, "stringData.v"},
		{asJSON, `{"metadata":{"name":"a"},"stringData":{"no good":"CANARY"}}`, "data[no good]"},
		{
			asJSON, `{"metadata":{"name":"a"},"type":"kubernetes.io/dockerconfigjson","stringData":{".dockerconfigjson":"CANARY"}}`,
			"JSON object",
		},
		{
			asJSON, `{"metadata":{"name":"kept"},"type":"kubernetes.io/tls","stringData":{"tls.crt":"CANARY","tls.key":"CANARY"}}`,
			"already exists",
		},
		{asJSON, `{"metadata":{"name":"a","annotations":{"a":"` + strings.Repeat("CANARY", 20_000) + `"}}}`, "metadata.annotations"},
		{asYAML, head + "stringData:\n  v: *CANARY", "unknown anchor"},
		{asYAML, head + "stringData:\n  v: !!int CANARY", "cannot decode"},
		{asYAML, head + "stringData:\n  v: {{CANARY}}", "invalid map key"},
		{asYAML, head + "stringData:\n  ~: CANARY", "does not fit"},
		{asYAML, head + "stringData:\n  v: @CANARY", "line 5"},
		{asYAML, head + "stringData:\n  v: CANARY\n  v: CANARY", "line 6"},
		{asProtobuf, "k8s\x00\x12\x40CANARY", "cannot be decoded"},
		{apply, head + "stringData:\n  v: *CANARY", "unknown anchor"},
		{apply, head + "stringData:\n  v: NUMBER", ".stringData.v: expected string"},
		{apply, head + "stringData: CANARY\nimmutable: CANARY", ".stringData: expected map"},
		{apply, head + "stringData:\n  v: [CANARY]", ".stringData.v: expected string"},
		{apply, head + "stringdata:\n  v: CANARY", ".stringdata: field not declared"},
		{apply, head + "data:\n  w: CANARY", "base64"},
		{apply, head + "data:\n  v: ENCODEDAAAA", "conflict"},
		{merge, `{"data":{"v":[NUMBER]}}`, "data"},
		{merge, `{"stringData":{"v":"CANARY2"}}`, "data: Forbidden"},
		{merge, `["CANARY"]`, "array"},
		{strategic, `{"stringData":{"v":"CANARY"},"$patch":"odd"}`, "directive"},
		{strategic, `{"data":{"v":"ENCODED","$patch":"odd"}}`, "directive"},
		{strategic, `{"metadata":{"ownerReferences":[{"uid":"a"}],"$setElementOrder/ownerReferences":[{"v":"CANARY"}]}}`, "directive"},
		{strategic, `{"metadata":{"finalizers":[{"v":"CANARY"}]}}`, "directive"},
		{operations, `[{"op":"test","path":"/data/v","value":"CANARY"}]`, "/data/v"},
		{operations, `[{"op":"remove","path":"/data/absent"}]`, "/data/absent"},
		{operations, `[{"op":"add","path":"/data/w","value":[NUMBER]}]`, "data"},
		{operations, copyTo("/metadata/finalizers/-"), "metadata.finalizers"},
		{operations, copyTo("/metadata/creationTimestamp"), "patch"},
		{operations, copyTo("/metadata/name"), "copies or moves"},
		{operations, copyTo("/metadata/uid"), "metadata.uid"},
		{operations, copyTo("/kind"), "patch"},
		{operations, `[{"op":"move","from":"/data/v","path":"/type"}]`, "type"},
		{operations, `[{"op":"add","path":"/metadata/ownerReferences","value":[{}]},` +
			`{"op":"copy","from":"/data/v","path":"/metadata/ownerReferences/0/uid"},
			{"op":"copy","from":"/metadata/ownerReferences/0","path":"/metadata/ownerReferences/-"}]`, "metadata.ownerReferences"},
	} {
		method, path := http.MethodPost, e2e.Secrets
		if strings.Contains(tc.mediaType, "patch") {
			method, path = http.MethodPatch, e2e.Secrets+"/kept"
		}
		for _, validation := range []string{"Strict", "Warn"} {
			got := e2e.Must(c.Try(method, path+"?dryRun=All&fieldManager=kubectl&fieldValidation="+validation,
				fill(tc.body), "Content-Type: "+tc.mediaType))
			told := fmt.Sprint(got.Header) + string(got.Body)
			if strings.Contains(told, e2e.Canary) || strings.Contains(told, encoded) || strings.Contains(told, number) {
				t.Errorf("%.100q: the reply quotes the value: %.500s", tc.body, told)
			}
			if got.Code/100 != 4 || validation == "Strict" && !strings.Contains(got.Object().Message, tc.says) {
				t.Errorf("%.100q: got %d %.500s, want a refusal that says %q", tc.body, got.Code, got.Body, tc.says)
			}
		}
	}
}
