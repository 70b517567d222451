package clients

import (
	"net/http"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// kubeconfigWith makes a token named "own" for the user u, whose role has the given rules.
func kubeconfigWith(c *e2e.Cluster, rules string) string {
	c.Create("/apis/rbac.authorization.k8s.io/v1/clusterroles", `{"metadata":{"name":"given"},"rules":[`+rules+`]}`)
	kubeconfig, _ := c.CLI().Run("token create own --user u --role given -o kubeconfig")
	return kubeconfig
}

func TestTheClientsWatchNeedsNoListFromAVersionAndEndsWhenRevoked(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	via := clientFor(t, kubeconfigWith(c, `{"apiGroups":[""],"resources":["nodes"],"verbs":["watch"]}`))
	e2e.Equal(t, "forbidden", apierrors.IsForbidden(errorOf(via.Nodes().List(t.Context(), client.ListOptions{}))), true)
	w := e2e.WatchNodes(t, via, client.WatchOptions{ResourceVersion: c.Get(e2e.Nodes).Version()})
	c.Create(e2e.Nodes, e2e.Named("a"))
	w.Expect("CONNECTED", "ADDED a")
	c.CLI().Run("token revoke own")
	_, err, _ := w.Next()
	for err == nil {
		_, err, _ = w.Next()
	}
	e2e.Equal(t, "unauthorized: "+err.Error(), apierrors.IsUnauthorized(err), true)
}

func TestTokensAreManagedWithFewRights(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.CLI().Run("token create second --user u")
	o := e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t,
		kubeconfigWith(c, `{"apiGroups":["coracle.internal"],"resources":["tokens"],"verbs":["*"]},
		{"apiGroups":[""],"resources":["users"],"verbs":["impersonate"]}`))}
	o.Fails("token create --user u --role given", "name the kind")
	o.Run("token create third --user u --role ClusterRole/given")
	o.Run("token revoke --user u") // the caller's own is the first by name
	for _, name := range []string{"own", "second", "third"} {
		c.Expect(http.StatusNotFound, http.MethodGet, e2e.Tokens+"/"+name, "")
	}
}
