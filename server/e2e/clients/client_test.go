package clients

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
	"github.com/coracle/coracle/server/e2e"
)

func clientFor(t *testing.T, kubeconfig string) *client.Client {
	made := e2e.Must(client.FromKubeconfig([]byte(kubeconfig)))
	t.Cleanup(made.CloseIdleConnections)
	return made
}

func newClient(c *e2e.Cluster) *client.Client { return clientFor(c.T, string(c.Server.Kubeconfig())) }

func errorOf[T any](_ T, err error) error { return err }

func TestTheClientWritesAndReads(t *testing.T) {
	t.Parallel()
	c, ctx := e2e.Start(t, server.Config{}), t.Context()
	all := newClient(c).Nodes()
	first := e2e.Must(all.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
	e2e.Equal(t, "exists", apierrors.IsAlreadyExists(errorOf(all.Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))),
		true)
	e2e.Equal(t, "invalid", apierrors.IsInvalid(errorOf(all.Create(ctx, &corev1.Node{}))), true)

	first.Spec.Unschedulable = true
	node := e2e.Must(all.Update(ctx, first))
	e2e.Equal(t, "conflict", apierrors.IsConflict(errorOf(all.Update(ctx, first))), true)
	for _, first.ResourceVersion = range []string{"", "0"} {
		e2e.Equal(t, "refused", errors.Is(errorOf(all.Update(ctx, first)), client.ErrNoResourceVersion), true)
		e2e.Equal(t, "refused", errors.Is(errorOf(all.UpdateStatus(ctx, first)), client.ErrNoResourceVersion), true)
	}
	node.Status.NodeInfo.Architecture = "arm"
	e2e.Must(all.UpdateStatus(ctx, node))
	e2e.Must(all.Patch(ctx, "a", client.Patch{Data: []byte(zonedNode("a", "west"))}))
	e2e.Must(all.Patch(ctx, "a", client.Patch{Subresource: "status", Data: []byte(`{"status":{"nodeInfo":{"osImage":"os"}}}`)}))
	apply := client.Patch{
		Type: types.ApplyPatchType, FieldManager: "me", Data: []byte(`{"apiVersion":"v1","kind":"Node",` + zonedNode("a", "east")[1:]),
	}
	e2e.Equal(t, "conflict of managers", apierrors.IsConflict(errorOf(all.Patch(ctx, "a", apply))), true)
	apply.Force = true
	e2e.Must(all.Patch(ctx, "a", apply))
	node = e2e.Must(all.Get(ctx, "a"))
	e2e.Equal(t, "stored", fmt.Sprint(node.Spec.Unschedulable, node.Status.NodeInfo.Architecture, node.Status.NodeInfo.OSImage),
		"truearmos")

	head := c.Create(e2e.Nodes, e2e.Named("b"))
	list := e2e.Must(all.List(ctx, client.ListOptions{LabelSelector: "zone=east"}))
	e2e.Equal(t, "list", fmt.Sprint(len(list.Items), list.Items[0].Name, list.ResourceVersion), "1a"+head.Version())

	e2e.Equal(t, "precondition", apierrors.IsConflict(all.Delete(ctx, "a", *metav1.NewPreconditionDeleteOptions("other"))), true)
	for _, name := range []string{"", ".", "..", "a/status", "a%2Fb"} {
		e2e.Equal(t, "deleting "+name, apierrors.IsBadRequest(all.Delete(ctx, name, metav1.DeleteOptions{})), true)
	}
	e2e.Equal(t, "a name stays a name", apierrors.IsNotFound(all.Delete(ctx, "a?x", metav1.DeleteOptions{})), true)
	e2e.Check(t, all.Delete(ctx, "a", metav1.DeleteOptions{}))
	e2e.Equal(t, "not found", apierrors.IsNotFound(errorOf(all.Get(ctx, "a"))), true)
	c.Get(e2e.Nodes + "/b")
}

func TestTheClientServesAnyTypeAndNamespace(t *testing.T) {
	t.Parallel()
	c, ctx := e2e.Start(t, server.Config{}), t.Context()
	via := newClient(c)
	e2e.Must(via.Endpoints("default").Create(ctx, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "mqtt"}}))
	e2e.Must(via.Endpoints("").Create(ctx, &corev1.Endpoints{ObjectMeta: metav1.ObjectMeta{Name: "mqtt", Namespace: "kube-public"}}))
	for namespace, want := range map[string]int{"": 2, "kube-public": 1, "kube-system": 0} {
		e2e.Equal(t, "in "+namespace,
			len(e2e.Must(via.Endpoints(namespace).List(ctx, client.ListOptions{FieldSelector: "metadata.name=mqtt"})).Items), want)
	}
	err := errorOf(via.Endpoints("").Get(ctx, "mqtt"))
	e2e.Equal(t, "a missing namespace is no missing object", err != nil && !apierrors.IsNotFound(err), true)

	type settings struct {
		metav1.ObjectMeta `json:"metadata"`

		Data map[string]string `json:"data"`
	}
	resource := corev1.SchemeGroupVersion.WithResource("configmaps")
	own := client.For[settings](via, resource, "default")
	e2e.Must(own.Create(ctx, &settings{metav1.ObjectMeta{Name: "s"}, map[string]string{"v": "1"}}))
	loose := client.For[unstructured.Unstructured](via, resource, "default")
	item := &e2e.Must(loose.List(ctx, client.ListOptions{FieldSelector: "metadata.name=s"})).Items[0]
	e2e.Equal(t, "kind of an item", item.GetAPIVersion()+" "+item.GetKind(), "v1 ConfigMap")
	e2e.Check(t, unstructured.SetNestedField(item.Object, "2", "data", "v"))
	e2e.Must(loose.Update(ctx, item))
	e2e.Equal(t, "value", e2e.Must(own.Get(ctx, "s")).Data["v"], "2")
	c.Expect(http.StatusOK, http.MethodGet, e2e.ConfigMaps+"/s", "")
}

func TestTheClientLoadsKubeconfigsAsPeopleKeepThem(t *testing.T) {
	c, dir := e2e.Start(t, server.Config{}), t.TempDir()
	save := func(name, content string) string {
		e2e.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	works := func(made *client.Client, err error) *client.Client {
		t.Helper()
		e2e.Check(t, err)
		defer made.CloseIdleConnections()
		e2e.WatchNodes(t, made, client.WatchOptions{}).Expect("CONNECTED")
		return made
	}
	save("ca.pem", string(c.Config.CAData))
	save("token", c.Config.BearerToken+"\r\n")
	clusters := fmt.Sprintf("clusters:\n- name: c\n  cluster: {server: %q, certificate-authority: ca.pem, tls-server-name: %s}\n",
		c.Config.Host+"/", c.Config.ServerName)
	users := "current-context: x\ncontexts:\n- name: x\n  context: " +
		"{cluster: c, user: u, namespace: east}\nusers:\n- name: u\n  user: {tokenFile: token}\n"
	for _, content := range []string{
		clusters + users, "\ufeff" + strings.ReplaceAll(clusters+users, "\n", "\r\n"), e2e.InUTF16(clusters + users),
	} {
		e2e.Equal(t, "namespace", works(client.Load(save("config", content))).Namespace(), "east")
	}
	t.Setenv("KUBECONFIG", save("clusters", clusters)+string(filepath.ListSeparator)+save("users", users))
	works(client.Load(""))
	works(client.New(client.Config{URL: c.Config.Host, CA: c.Config.CAData, Token: c.Config.BearerToken + "\n"}))

	t.Setenv("KUBECONFIG", filepath.Join(dir, "absent"))
	for saying, err := range map[string]error{
		"no kubeconfig in":   errorOf(client.Load("")),
		"no such file":       errorOf(client.Load(filepath.Join(dir, "absent"))),
		"no current context": errorOf(client.Load(filepath.Join(dir, "clusters"))),
		"https://":           errorOf(client.New(client.Config{URL: "http://" + c.Address(), Token: "secret"})),
		"line break":         errorOf(client.New(client.Config{URL: c.Config.Host, Token: "a\nb"})),
	} {
		if err == nil || !strings.Contains(err.Error(), saying) {
			t.Errorf("got %v, want an error with %q", err, saying)
		}
	}
}
