package e2e

import (
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
)

// kubeconfigWith makes a token named "own" for the user u, whose role has the given rules.
func (c *cluster) kubeconfigWith(rules string) string {
	c.create("/apis/rbac.authorization.k8s.io/v1/clusterroles", `{"metadata":{"name":"given"},"rules":[`+rules+`]}`)
	kubeconfig, _ := c.operator().run("token create own --user u --role given -o kubeconfig")
	return kubeconfig
}

func TestTheClientsWatchNeedsNoListFromAVersionAndEndsWhenRevoked(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	via := clientFor(t, c.kubeconfigWith(`{"apiGroups":[""],"resources":["nodes"],"verbs":["watch"]}`))
	equal(t, "forbidden", apierrors.IsForbidden(errorOf(via.Nodes().List(t.Context(), client.ListOptions{}))), true)
	w := watchNodes(t, via, client.WatchOptions{ResourceVersion: c.get(nodes).version()})
	c.create(nodes, named("a"))
	w.expect("CONNECTED", "ADDED a")
	c.operator().run("token revoke own")
	_, err, _ := w.next()
	for err == nil {
		_, err, _ = w.next()
	}
	equal(t, "unauthorized: "+err.Error(), apierrors.IsUnauthorized(err), true)
}

func TestTokensAreManagedWithFewRights(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.operator().run("token create second --user u")
	o := operator{t, writeFile(t, c.kubeconfigWith(`{"apiGroups":["coracle.internal"],"resources":["tokens"],"verbs":["*"]},
		{"apiGroups":[""],"resources":["users"],"verbs":["impersonate"]}`))}
	o.fails("token create --user u --role given", "name the kind")
	o.run("token create third --user u --role ClusterRole/given")
	o.run("token revoke --user u") // the caller's own is the first by name
	for _, name := range []string{"own", "second", "third"} {
		c.expect(http.StatusNotFound, http.MethodGet, tokenObjects+"/"+name, "")
	}
}
