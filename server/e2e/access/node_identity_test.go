package access

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const nodeLeases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

func TestANodeWritesOnlyWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	n1 := c.NodeIdentity("n1")
	c.Create(e2e.Nodes, e2e.Named("n2"))
	c.Create(nodeLeases, e2e.Named("n2"))
	c.Create(e2e.Pods, e2e.PodOn("own", "n1", `"hostname":"a"`))
	c.Create(e2e.Pods, e2e.PodOn("other", "n2", `"hostname":"a"`))
	const ok, created, refused, running = http.StatusOK, http.StatusCreated, http.StatusForbidden, `{"status":{"phase":"Running"}}`
	label := func(key string) string { return fmt.Sprintf(`{"metadata":{"name":"n1","labels":{%q:"x"}}}`, key) }
	for _, step := range []struct {
		code               int
		method, path, body string
	}{
		{refused, "POST", e2e.Nodes, e2e.Named("n3")},
		{refused, "POST", e2e.Nodes, `{"metadata":{"generateName":"n1"}}`},
		{refused, "POST", e2e.Nodes, label("node-restriction.kubernetes.io/pci")},
		{created, "POST", e2e.Nodes, `{"metadata":{"name":"n1"},"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}`},
		{ok, "GET", e2e.Nodes + "/n1", ""},
		{ok, "GET", e2e.Nodes + "?fieldSelector=metadata.name=n1", ""},
		{ok, "PATCH", e2e.Nodes + "/n1", label("room")},
		{ok, "PATCH", "/api/v1/minions/n1", label("kubernetes.io/arch")},
		{ok, "PATCH", e2e.Nodes + "/n1/status", running},
		{refused, "PATCH", e2e.Nodes + "/n1", label("node-role.kubernetes.io/control-plane")},
		{refused, "PATCH", e2e.Nodes + "/n1/status", label("node-restriction.kubernetes.io/pci")},
		{refused, "PATCH", e2e.Nodes + "/n1", `{"spec":{"taints":null}}`},
		{refused, "PATCH", e2e.Nodes + "/n1", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"x","uid":"x"}]}}`},
		{refused, "PATCH", e2e.Nodes + "/n1", `{"metadata":{"finalizers":["example.test/stay"]}}`},
		{refused, "PATCH", e2e.Nodes + "/n2/status", running},
		{refused, "PATCH", "/api/v1/minions/n2", "{}"},
		{refused, "DELETE", e2e.Nodes + "/n1", ""},
		{refused, "GET", e2e.Nodes + "/n2", ""},
		{refused, "GET", e2e.Nodes, ""},
		{refused, "GET", e2e.Nodes + "/n1/proxy/", ""},

		{refused, "POST", nodeLeases, e2e.Named("n3")},
		{refused, "PUT", nodeLeases + "/n3", e2e.Named("n3")},
		{created, "PUT", nodeLeases + "/n1", e2e.Named("n1")},
		{ok, "PATCH", nodeLeases + "/n1", `{"spec":{"holderIdentity":"n1"}}`},
		{refused, "PATCH", nodeLeases + "/n2", "{}"},
		{refused, "DELETE", nodeLeases, ""},
		{refused, "POST", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", e2e.Named("n1")},

		{ok, "GET", e2e.Pods + "/own", ""},
		{ok, "GET", "/api/v1/pods?fieldSelector=spec.nodeName=n1", ""},
		{ok, "PATCH", e2e.Pods + "/own/status", running},
		{refused, "PATCH", e2e.Pods + "/own/status", `{"metadata":{"labels":{"app":"web"}}}`},
		{refused, "PATCH", e2e.Pods + "/own", "{}"},
		{refused, "PATCH", e2e.Pods + "/other/status", running},
		{refused, "GET", e2e.Pods + "/other", ""},
		{refused, "GET", e2e.Pods + "/other?fieldSelector=spec.nodeName=n1", ""},
		{refused, "GET", e2e.Pods + "?fieldSelector=spec.nodeName!=n1", ""},
		{refused, "GET", e2e.Pods + "/own/log", ""},
		{refused, "POST", e2e.Pods, e2e.PodOn("mirror", "n1", `"hostname":"a"`)},
		{refused, "POST", e2e.Pods + "/own/eviction", e2e.Named("own")},
		{refused, "DELETE", e2e.Pods + "/own", ""},
		{refused, "POST", e2e.ServiceAccounts + "/default/token", "{}"},
	} {
		var headers []string
		if step.method == http.MethodPatch {
			headers = []string{e2e.MergePatch}
		}
		n1.Expect(step.code, step.method, step.path, step.body, headers...)
	}
	c.TokenFor("outside", `"user":"system:node:n1"`).ExpectGet(refused, e2e.Nodes+"/n1")

	c.Grant("more", "system:node:n1", e2e.Rule("patch", "", "nodes"))
	n1.Patch(e2e.Nodes+"/n2", `{"metadata":{"labels":{"node-restriction.kubernetes.io/pci":"x"}}}`)
	n1.Expect(refused, http.MethodPatch, e2e.Nodes+"/n3?fieldManager=m",
		`{"apiVersion":"v1","kind":"Node","metadata":{"name":"n3"}}`, e2e.ApplyPatch)
}

func TestANodeReadsOnlyWhatItsPodsUse(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	n1, n2 := c.NodeIdentity("n1"), c.NodeIdentity("n2")
	used := map[string][]string{
		e2e.Secrets: {"pull", "key", "from", "volume", "projected", "csi"}, e2e.ConfigMaps: {"key", "from", "volume", "projected"},
	}
	for collection, names := range used {
		for _, name := range append(names, "unused") {
			c.Create(collection, e2e.Named(name))
		}
	}
	c.Create(e2e.Pods, e2e.PodOn("p", "", `"imagePullSecrets":[{"name":"pull"}],
		"initContainers":[{"name":"i","image":"app:1","envFrom":[{"secretRef":{"name":"from"}},{"configMapRef":{"name":"from"}}],
			"env":[{"name":"A","valueFrom":{"secretKeyRef":{"name":"key","key":"k"}}},
				{"name":"B","valueFrom":{"configMapKeyRef":{"name":"key","key":"k"}}}]}],
		"volumes":[{"name":"a","secret":{"secretName":"volume"}},{"name":"b","configMap":{"name":"volume"}},
			{"name":"c","projected":{"sources":[{"secret":{"name":"projected"}},{"configMap":{"name":"projected"}}]}},
			{"name":"d","csi":{"driver":"x","nodePublishSecretRef":{"name":"csi"}}}]`))
	n1.ExpectGet(http.StatusForbidden, e2e.Secrets+"/key")
	c.Create(e2e.Pods+"/p/binding", `{"metadata":{"name":"p"},"target":{"name":"n1"}}`)
	for collection, names := range used {
		for _, name := range names {
			n1.Read(collection + "/" + name)
			e2e.Equal(t, "objects", len(n1.Get(collection+"?fieldSelector=metadata.name="+name).Items), 1)
			n2.ExpectGet(http.StatusForbidden, collection+"/"+name)
		}
		n1.ExpectGet(http.StatusForbidden, collection+"/unused")
		n1.ExpectGet(http.StatusForbidden, collection)
		n1.Expect(http.StatusForbidden, http.MethodPatch, collection+"/key", "{}", e2e.MergePatch)
	}
	for _, path := range []string{
		e2e.ConfigMaps + "/pull", "/api/v1/namespaces/kube-system/secrets/key", "/api/v1/secrets?fieldSelector=metadata.name=key",
	} {
		n1.ExpectGet(http.StatusForbidden, path)
	}
	c.Delete(e2e.Pods + "/p?gracePeriodSeconds=0")
	n1.ExpectGet(http.StatusForbidden, e2e.Secrets+"/key")
}
