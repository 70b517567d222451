package api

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
	"github.com/coracle/coracle/server/e2e"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// testdata/reference/newer.requests has the cases that can be recorded from kube-apiserver.

func replyContains(r e2e.Reply, text string) bool { return strings.Contains(string(r.Body), text) }

func TestNewerFieldsAreDroppedFromProtobufWebhooksAndAnnotations(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Status: corev1.NodeStatus{DeclaredFeatures: []string{"A"}}}
	for _, got := range []e2e.Reply{
		c.Expect(http.StatusCreated, http.MethodPost, e2e.Nodes+"?fieldValidation=Strict", protobufOf(node), sendProtobuf),
		c.Expect(http.StatusOK, http.MethodPut, e2e.Nodes+"/a/status", protobufOf(node), sendProtobuf),
	} {
		e2e.Equal(t, "kept or reported from protobuf", replyContains(got, "declaredFeatures") || got.Header.Get("Warning") != "", false)
	}

	const autoscalers = "/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers"
	c.Create(autoscalers, `{"metadata":{"name":"a"},
		"spec":{"maxReplicas":2,"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"a"}}}`)
	got := c.Expect(http.StatusOK, http.MethodPatch, autoscalers+"/a/status", `{"metadata":{"annotations":{
		"autoscaling.alpha.kubernetes.io/conditions":"[{\"type\":\"Able\",\"status\":\"True\",\"observedGeneration\":1}]"}}}`,
		e2e.MergePatch)
	e2e.Equal(t, "the condition without the field", replyContains(got, "Able") && !replyContains(got, "observedGeneration"), true)

	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) {
		if strings.Contains(string(call.Object.Raw), "podPreemptionPolicy") {
			t.Errorf("webhook %s was shown %s", call.Webhook, call.Object.Raw)
		}
		call.Patch(`[{"op":"add","path":"/spec","value":{"podPreemptionPolicy":{},"unschedulable":true}}]`)
	})
	c.ConfigureWebhooks(e2e.MutatingWebhooks, "newer", hooks.Webhook("first", "CREATE", "nodes"),
		hooks.Webhook("second", "CREATE", "nodes"))
	got = c.Expect(http.StatusCreated, http.MethodPost, e2e.Nodes, `{"metadata":{"name":"b"},"spec":{"podPreemptionPolicy":{}}}`)
	e2e.Equal(t, "the patch without the field", replyContains(got, "unschedulable") && !replyContains(got, "podPreemptionPolicy"), true)
	e2e.Equal(t, "warning", got.Header.Get("Warning"), `299 - "unknown field \"spec.podPreemptionPolicy\""`)
}

func TestAManifestWithANewerFieldIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := e2e.Must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { log.Close() })
	const manifest = `{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {podPreemptionPolicy: {}}}`
	e2e.Check(t, os.WriteFile(filepath.Join(dir, "node.yaml"), []byte(manifest), 0o600))
	c := e2e.Start(t, server.Config{ManifestDir: dir, Logger: slog.New(slog.NewTextHandler(log, nil))})
	e2e.Eventually(t, "the log names the field", func() bool {
		return strings.Contains(string(e2e.Must(os.ReadFile(log.Name()))), "podPreemptionPolicy")
	})
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.Nodes+"/a", "")
}

func TestOpenAPIHasNothingNewer(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for _, path := range []string{"/openapi/v2", "/openapi/v3/apis/apps/v1"} {
		got := c.Read(path)
		e2e.Equal(t, path+" has an old field", replyContains(got, `"schedulingGates":`), true)
		for _, newer := range []string{
			`"schedulingGroup"`, `PodSchedulingGroup"`, `"bindMountOptions"`, `"shardInfo"`, `"Equal","Exists","Gt"`,
		} {
			e2e.Equal(t, path+" has "+newer, replyContains(got, newer), false)
		}
	}
}

// rewriteStored edits the bodies of objects in the directory of a server that has stopped.
func rewriteStored(t *testing.T, dir string, edit *strings.Replacer, keys ...sqlstore.Key) {
	t.Helper()
	ciphers := e2e.Must(keyfile.Parse(e2e.Must(os.ReadFile(filepath.Join(dir, "encryption.key")))))
	store := e2e.Must(sqlstore.Open(t.Context(), sqlstore.Options{
		Path: filepath.Join(dir, "coracle.db"), Encryption: sqlstore.Encryption{Resources: []string{"secrets"}, Ciphers: ciphers},
	}))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- store.Run(ctx) }()
	for _, key := range keys {
		record := e2e.Must(store.Get(ctx, key))
		record.Body = []byte(edit.Replace(string(record.Body)))
		e2e.Must(store.Commit(ctx, sqlstore.Write{Operation: sqlstore.Update, Record: record}))
	}
	stop()
	e2e.Check(t, <-ended)
	e2e.Check(t, store.Close())
}

func TestAnObjectThatWasStoredWithNewerFieldsKeepsThemAndCanBeUpdated(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	const (
		pod, deployment = e2e.Namespaces + "/default/pods/a", "/apis/apps/v1/namespaces/default/deployments/a"
		group, strict   = `"schedulingGroup":{"podGroupName":"held"}`, "?fieldValidation=Strict&fieldManager=m"
		spec            = `{"containers":[{"name":"c","image":"i:1"}]}`
	)
	config, forms := server.Config{DataDir: t.TempDir(), RuntimeConfig: map[string]bool{"extensions/v1beta1": true}}, e2e.Headers()
	c := e2e.Start(t, config)
	c.Create(filepath.Dir(pod), `{"metadata":{"name":"a"},"spec":`+spec+`}`)
	c.Create(filepath.Dir(deployment), `{"metadata":{"name":"a"},"spec":{"selector":{"matchLabels":{"a":"b"}},
		"template":{"metadata":{"labels":{"a":"b"}},"spec":`+spec+`}}}`)
	c.Stop()
	rewriteStored(t, config.DataDir, strings.NewReplacer(`"containers":[`, group+`,"containers":[`),
		sqlstore.Key{Resource: "pods", Namespace: "default", Name: "a"},
		sqlstore.Key{Resource: "deployments.apps", Namespace: "default", Name: "a"})
	c = e2e.Start(t, config)
	keeps := func(method, path, body string, headers ...string) {
		t.Helper()
		c.Expect(http.StatusOK, method, path, body, headers...)
		object, _, _ := strings.Cut(path, "?")
		got := c.Read(strings.TrimSuffix(strings.TrimSuffix(object, "/status"), "/scale"))
		e2e.Equal(t, fmt.Sprintf("%s %s keeps the field", method, path), replyContains(got, group), true)
	}
	for _, path := range []string{pod, deployment, strings.Replace(deployment, "apps/v1", "extensions/v1beta1", 1)} {
		keeps(http.MethodPut, path+strict, string(c.Read(path).Body))
		keeps(http.MethodPut, path+"/status"+strict, string(c.Read(path).Body))
		keeps(http.MethodPut, path+strict, string(c.Expect(http.StatusOK, http.MethodGet, path, "", acceptProtobuf).Body), sendProtobuf)
		keeps(http.MethodPatch, path+strict, `{"metadata":{"labels":{"c":"d"}}}`, e2e.MergePatch)
		keeps(http.MethodPatch, path+strict, `[{"op":"add","path":"/metadata/labels/e","value":"f"}]`, forms["json"])
	}
	keeps(http.MethodPatch, deployment+"/scale"+strict, `{"spec":{"replicas":3}}`, e2e.MergePatch)
	keeps(http.MethodPatch, pod+strict, `{"spec":{"containers":[{"name":"c","image":"i:2"}]}}`, forms["strategic"])
	applied := `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"a","labels":{"g":"h"}},"spec":{%s}}`
	keeps(http.MethodPatch, pod+strict, fmt.Sprintf(applied, ""), forms["apply"])
	keeps(http.MethodPatch, pod+strict, fmt.Sprintf(applied, group), forms["apply"])

	other := strings.Replace(group, "held", "other", 1)
	keeps(http.MethodPatch, pod, `{"spec":{`+other+`}}`, e2e.MergePatch)
	c.Expect(http.StatusUnprocessableEntity, http.MethodPatch, pod+strict, `{"spec":{`+other+`}}`, e2e.MergePatch)
	c.Expect(http.StatusBadRequest, http.MethodPatch, pod+strict+"&force=true", fmt.Sprintf(applied, other), forms["apply"])
	c.Expect(http.StatusBadRequest, http.MethodPut, pod+strict, strings.Replace(string(c.Read(pod).Body), group, other, 1))

	// A client of 1.34 leaves the field out, although the spec of a Pod is immutable.
	got := c.Expect(http.StatusOK, http.MethodPut, pod+strict, strings.Replace(string(c.Read(pod).Body), ","+group, "", 1))
	e2e.Equal(t, "the field after that", replyContains(got, "podGroupName"), false)
}
