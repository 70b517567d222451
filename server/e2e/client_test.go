package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
)

func clientFor(t *testing.T, kubeconfig string) *client.Client {
	made := must(client.FromKubeconfig([]byte(kubeconfig)))
	t.Cleanup(made.CloseIdleConnections)
	return made
}

func (c *cluster) client() *client.Client { return clientFor(c.t, string(c.server.Kubeconfig())) }

func errorOf[T any](_ T, err error) error { return err }

func TestTheClientWritesAndReads(t *testing.T) {
	t.Parallel()
	c, ctx := start(t, server.Config{}), t.Context()
	all := c.client().Nodes()
	first := must(all.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
	equal(t, "exists", apierrors.IsAlreadyExists(errorOf(all.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))), true)
	equal(t, "invalid", apierrors.IsInvalid(errorOf(all.Create(ctx, &corev1.Node{}))), true)

	first.Spec.Unschedulable = true
	node := must(all.Update(ctx, first))
	equal(t, "conflict", apierrors.IsConflict(errorOf(all.Update(ctx, first))), true)
	for _, first.ResourceVersion = range []string{"", "0"} {
		equal(t, "refused", errors.Is(errorOf(all.Update(ctx, first)), client.ErrNoResourceVersion), true)
		equal(t, "refused", errors.Is(errorOf(all.UpdateStatus(ctx, first)), client.ErrNoResourceVersion), true)
	}
	node.Status.NodeInfo.Architecture = "arm"
	must(all.UpdateStatus(ctx, node))
	must(all.Patch(ctx, "a", client.Patch{Data: []byte(zonedNode("a", "west"))}))
	must(all.Patch(ctx, "a", client.Patch{Subresource: "status", Data: []byte(`{"status":{"nodeInfo":{"osImage":"os"}}}`)}))
	apply := client.Patch{Type: types.ApplyPatchType, FieldManager: "me", Data: []byte(`{"apiVersion":"v1","kind":"Node",` + zonedNode("a", "east")[1:])}
	equal(t, "conflict of managers", apierrors.IsConflict(errorOf(all.Patch(ctx, "a", apply))), true)
	apply.Force = true
	must(all.Patch(ctx, "a", apply))
	node = must(all.Get(ctx, "a"))
	equal(t, "stored", fmt.Sprint(node.Spec.Unschedulable, node.Status.NodeInfo.Architecture, node.Status.NodeInfo.OSImage), "truearmos")

	head := c.create(nodes, named("b"))
	list := must(all.List(ctx, client.ListOptions{LabelSelector: "zone=east"}))
	equal(t, "list", fmt.Sprint(len(list.Items), list.Items[0].Name, list.ResourceVersion), "1a"+head.version())

	equal(t, "precondition", apierrors.IsConflict(all.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("other"))), true)
	for _, name := range []string{"", ".", "..", "a/status", "a%2Fb"} {
		equal(t, "deleting "+name, apierrors.IsBadRequest(all.Delete(ctx, name, metav1.DeleteOptions{})), true)
	}
	equal(t, "a name stays a name", apierrors.IsNotFound(all.Delete(ctx, "a?x", metav1.DeleteOptions{})), true)
	check(t, all.Delete(ctx, "a", metav1.DeleteOptions{}))
	equal(t, "not found", apierrors.IsNotFound(errorOf(all.Get(ctx, "a"))), true)
	c.get(nodes + "/b")
}

func TestTheClientServesAnyTypeAndNamespace(t *testing.T) {
	t.Parallel()
	c, ctx := start(t, server.Config{}), t.Context()
	via := c.client()
	must(via.Endpoints("default").Create(ctx, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "mqtt"}}))
	must(via.Endpoints("").Create(ctx, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "mqtt", Namespace: "kube-public"}}))
	for namespace, want := range map[string]int{"": 2, "kube-public": 1, "kube-system": 0} {
		equal(t, "in "+namespace, len(must(via.Endpoints(namespace).List(ctx, client.ListOptions{FieldSelector: "metadata.name=mqtt"})).Items), want)
	}
	err := errorOf(via.Endpoints("").Get(ctx, "mqtt"))
	equal(t, "a missing namespace is no missing object", err != nil && !apierrors.IsNotFound(err), true)

	type settings struct {
		metav1.ObjectMeta `json:"metadata"`

		Data map[string]string `json:"data"`
	}
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	own := client.For[settings](via, resource, "default")
	must(own.Create(ctx, &settings{metav1.ObjectMeta{Name: "s"}, map[string]string{"v": "1"}}))
	loose := client.For[unstructured.Unstructured](via, resource, "default")
	item := &must(loose.List(ctx, client.ListOptions{FieldSelector: "metadata.name=s"})).Items[0]
	equal(t, "kind of an item", item.GetAPIVersion()+" "+item.GetKind(), "v1 ConfigMap")
	check(t, unstructured.SetNestedField(item.Object, "2", "data", "v"))
	must(loose.Update(ctx, item))
	equal(t, "value", must(own.Get(ctx, "s")).Data["v"], "2")
	c.expect(http.StatusOK, http.MethodGet, configMaps+"/s", "")
}

func TestTheClientLoadsKubeconfigsAsPeopleKeepThem(t *testing.T) {
	c, dir := start(t, server.Config{}), t.TempDir()
	save := func(name, content string) string {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	works := func(made *client.Client, err error) *client.Client {
		t.Helper()
		check(t, err)
		defer made.CloseIdleConnections()
		watchNodes(t, made, client.WatchOptions{}).expect("CONNECTED")
		return made
	}
	save("ca.pem", string(c.config.CAData))
	save("token", c.config.BearerToken+"\r\n")
	clusters := fmt.Sprintf("clusters:\n- name: c\n  cluster: {server: %q, certificate-authority: ca.pem, tls-server-name: %s}\n", c.config.Host+"/", c.config.ServerName)
	users := "current-context: x\ncontexts:\n- name: x\n  context: {cluster: c, user: u, namespace: east}\nusers:\n- name: u\n  user: {tokenFile: token}\n"
	for _, content := range []string{clusters + users, "\ufeff" + strings.ReplaceAll(clusters+users, "\n", "\r\n"), inUTF16(clusters + users)} {
		equal(t, "namespace", works(client.Load(save("config", content))).Namespace(), "east")
	}
	t.Setenv("KUBECONFIG", save("clusters", clusters)+string(filepath.ListSeparator)+save("users", users))
	works(client.Load(""))
	works(client.New(client.Config{URL: c.config.Host, CA: c.config.CAData, Token: c.config.BearerToken + "\n"}))

	t.Setenv("KUBECONFIG", filepath.Join(dir, "absent"))
	for saying, err := range map[string]error{
		"no kubeconfig in":   errorOf(client.Load("")),
		"no such file":       errorOf(client.Load(filepath.Join(dir, "absent"))),
		"no current context": errorOf(client.Load(filepath.Join(dir, "clusters"))),
		"https://":           errorOf(client.New(client.Config{URL: "http://" + c.address(), Token: "secret"})),
		"line break":         errorOf(client.New(client.Config{URL: c.config.Host, Token: "a\nb"})),
	} {
		if err == nil || !strings.Contains(err.Error(), saying) {
			t.Errorf("got %v, want an error with %q", err, saying)
		}
	}
}
