package e2e

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// testdata/reference/newer.requests has the ways in that can be recorded from kube-apiserver.

func (r reply) contains(text string) bool { return strings.Contains(string(r.body), text) }

func TestNewerFieldsAreDroppedFromProtobufWebhooksAndAnnotations(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NodeStatus{DeclaredFeatures: []string{"A"}}}
	for _, got := range []reply{
		c.expect(http.StatusCreated, http.MethodPost, nodes+"?fieldValidation=Strict", protobufOf(node), sendProtobuf),
		c.expect(http.StatusOK, http.MethodPut, nodes+"/a/status", protobufOf(node), sendProtobuf),
	} {
		equal(t, "kept or reported from protobuf", got.contains("declaredFeatures") || got.header.Get("Warning") != "", false)
	}

	const autoscalers = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers"
	c.create(autoscalers, `{"metadata":{"name":"a"},
		"spec":{"maxReplicas":2,"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"a"}}}`)
	got := c.expect(http.StatusOK, http.MethodPatch, autoscalers+"/a/status", `{"metadata":{"annotations":{
		"autoscaling.alpha.kubernetes.io/conditions":"[{\"type\":\"Able\",\"status\":\"True\",\"observedGeneration\":1}]"}}}`, mergePatch)
	equal(t, "the condition without the field", got.contains("Able") && !got.contains("observedGeneration"), true)

	hooks := serveHooks(t, func(call *hookCall) {
		if strings.Contains(string(call.Object.Raw), "podPreemptionPolicy") {
			t.Errorf("webhook %s was shown %s", call.hook, call.Object.Raw)
		}
		call.patch(`[{"op":"add","path":"/spec","value":{"podPreemptionPolicy":{},"unschedulable":true}}]`)
	})
	c.configure(mutatingHooks, "newer", hooks.hook("first", "CREATE", "nodes"), hooks.hook("second", "CREATE", "nodes"))
	got = c.expect(http.StatusCreated, http.MethodPost, nodes, `{"metadata":{"name":"b"},"spec":{"podPreemptionPolicy":{}}}`)
	equal(t, "the patch without the field", got.contains("unschedulable") && !got.contains("podPreemptionPolicy"), true)
	equal(t, "warning", got.header.Get("Warning"), `299 - "unknown field \"spec.podPreemptionPolicy\""`)
}

func TestAManifestWithANewerFieldIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { log.Close() })
	const manifest = `{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podPreemptionPolicy: {}}}`
	check(t, os.WriteFile(filepath.Join(dir, "node.yaml"), []byte(manifest), 0o600))
	c := start(t, server.Config{ManifestDir: dir, Logger: slog.New(slog.NewTextHandler(log, nil))})
	eventually(t, "the log names the field", func() bool {
		return strings.Contains(string(must(os.ReadFile(log.Name()))), "podPreemptionPolicy")
	})
	c.expect(http.StatusNotFound, http.MethodGet, nodes+"/a", "")
}

func TestOpenAPIHasNothingNewer(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/apps/v1"} {
		got := c.read(path)
		equal(t, path+" has an old field", got.contains(`"schedulingGates":`), true)
		for _, newer := range []string{
			`"schedulingGroup"`, `PodSchedulingGroup"`, `"bindMountOptions"`, `"shardInfo"`, `"Equal","Exists","Gt"`,
		} {
			equal(t, path+" has "+newer, got.contains(newer), false)
		}
	}
}

// rewriteStored edits the bodies of objects in the directory of a server that has stopped.
func rewriteStored(t *testing.T, dir string, edit *strings.Replacer, keys ...sqlstore.Key) {
	t.Helper()
	ciphers := must(keyfile.Parse(must(os.ReadFile(filepath.Join(dir, "encryption.key")))))
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{
		Path: filepath.Join(dir, "coracle.db"), Encryption: sqlstore.Encryption{Resources: []string{"secrets"}, Ciphers: ciphers},
	}))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- store.Run(ctx) }()
	for _, key := range keys {
		record := must(store.Get(ctx, key))
		record.Body = []byte(edit.Replace(string(record.Body)))
		must(store.Commit(ctx, sqlstore.Write{Operation: sqlstore.Update, Record: record}))
	}
	stop()
	check(t, <-ended)
	check(t, store.Close())
}

func TestAnObjectThatWasStoredWithNewerFieldsKeepsThemAndCanBeUpdated(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	const (
		pod, deployment = namespaces + "/default/pods/a", "/apis/apps/v1/namespaces/default/deployments/a"
		group, strict   = `"schedulingGroup":{"podGroupName":"held"}`, "?fieldValidation=Strict&fieldManager=m"
		spec            = `{"containers":[{"name":"c","image":"i:1"}]}`
	)
	config, forms := server.Config{DataDir: t.TempDir(), RuntimeConfig: map[string]bool{"extensions/v1beta1": true}}, headerForms()
	c := start(t, config)
	c.create(filepath.Dir(pod), `{"metadata":{"name":"a"},"spec":`+spec+`}`)
	c.create(filepath.Dir(deployment), `{"metadata":{"name":"a"},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":`+spec+`}}}`)
	c.stop()
	rewriteStored(t, config.DataDir, strings.NewReplacer(`"containers":[`, group+`,"containers":[`),
		sqlstore.Key{Resource: "pods", Namespace: "default", Name: "a"},
		sqlstore.Key{Resource: "deployments.apps", Namespace: "default", Name: "a"})
	c = start(t, config)
	keeps := func(method, path, body string, headers ...string) {
		t.Helper()
		c.expect(http.StatusOK, method, path, body, headers...)
		object, _, _ := strings.Cut(path, "?")
		got := c.read(strings.TrimSuffix(strings.TrimSuffix(object, "/status"), "/scale"))
		equal(t, fmt.Sprintf("%s %s keeps the field", method, path), got.contains(group), true)
	}
	for _, path := range []string{pod, deployment, strings.Replace(deployment, "apps/v1", "extensions/v1beta1", 1)} {
		keeps(http.MethodPut, path+strict, string(c.read(path).body))
		keeps(http.MethodPut, path+"/status"+strict, string(c.read(path).body))
		keeps(http.MethodPut, path+strict, string(c.expect(http.StatusOK, http.MethodGet, path, "", acceptProtobuf).body), sendProtobuf)
		keeps(http.MethodPatch, path+strict, `{"metadata":{"labels":{"c":"d"}}}`, mergePatch)
		keeps(http.MethodPatch, path+strict, `[{"op":"add","path":"/metadata/labels/e","value":"f"}]`, forms["json"])
	}
	keeps(http.MethodPatch, deployment+"/scale"+strict, `{"spec":{"replicas":3}}`, mergePatch)
	keeps(http.MethodPatch, pod+strict, `{"spec":{"containers":[{"name":"c","image":"i:2"}]}}`, forms["strategic"])
	applied := `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","labels":{"g":"h"}},"spec":{%s}}`
	keeps(http.MethodPatch, pod+strict, fmt.Sprintf(applied, ""), forms["apply"])
	keeps(http.MethodPatch, pod+strict, fmt.Sprintf(applied, group), forms["apply"])

	other := strings.Replace(group, "held", "other", 1)
	keeps(http.MethodPatch, pod, `{"spec":{`+other+`}}`, mergePatch)
	c.expect(http.StatusUnprocessableEntity, http.MethodPatch, pod+strict, `{"spec":{`+other+`}}`, mergePatch)
	c.expect(http.StatusBadRequest, http.MethodPatch, pod+strict+"&force=true", fmt.Sprintf(applied, other), forms["apply"])
	c.expect(http.StatusBadRequest, http.MethodPut, pod+strict, strings.Replace(string(c.read(pod).body), group, other, 1))

	// A client of 1.34 leaves the field out, although the spec of a Pod is immutable.
	got := c.expect(http.StatusOK, http.MethodPut, pod+strict, strings.Replace(string(c.read(pod).body), ","+group, "", 1))
	equal(t, "the field after that", got.contains("podGroupName"), false)
}
