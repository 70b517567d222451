package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/coracle/coracle/server"
)

const nodeLeases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"

func podOn(name, node, more string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"nodeName":%q,"containers":[{"name":"c","image":"app:1"}],%s}}`, name, node, more)
}

func TestANodeWritesOnlyWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	n1 := c.nodeIdentity("n1")
	c.create(nodes, named("n2"))
	c.create(nodeLeases, named("n2"))
	c.create(pods, podOn("own", "n1", `"hostname":"a"`))
	c.create(pods, podOn("other", "n2", `"hostname":"a"`))
	const ok, created, refused, running = http.StatusOK, http.StatusCreated, http.StatusForbidden, `{"status":{"phase":"Running"}}`
	label := func(key string) string { return fmt.Sprintf(`{"metadata":{"name":"n1","labels":{%q:"x"}}}`, key) }
	for _, step := range []struct {
		code               int
		method, path, body string
	}{
		{refused, "POST", nodes, named("n3")},
		{refused, "POST", nodes, `{"metadata":{"generateName":"n1"}}`},
		{refused, "POST", nodes, label("node-restriction.kubernetes.io/pci")},
		{created, "POST", nodes, `{"metadata":{"name":"n1"},"spec":{"taints":[{"key":"a","effect":"NoSchedule"}]}}`},
		{ok, "GET", nodes + "/n1", ""},
		{ok, "GET", nodes + "?fieldSelector=metadata.name=n1", ""},
		{ok, "PATCH", nodes + "/n1", label("room")},
		{ok, "PATCH", "/api/v1/minions/n1", label("kubernetes.io/arch")},
		{ok, "PATCH", nodes + "/n1/status", running},
		{refused, "PATCH", nodes + "/n1", label("node-role.kubernetes.io/control-plane")},
		{refused, "PATCH", nodes + "/n1/status", label("node-restriction.kubernetes.io/pci")},
		{refused, "PATCH", nodes + "/n1", `{"spec":{"taints":null}}`},
		{refused, "PATCH", nodes + "/n1", `{"metadata":{"ownerReferences":[{"apiVersion":"v1","kind":"Node","name":"x","uid":"x"}]}}`},
		{refused, "PATCH", nodes + "/n1", `{"metadata":{"finalizers":["example.test/stay"]}}`},
		{refused, "PATCH", nodes + "/n2/status", running},
		{refused, "PATCH", "/api/v1/minions/n2", "{}"},
		{refused, "DELETE", nodes + "/n1", ""},
		{refused, "GET", nodes + "/n2", ""},
		{refused, "GET", nodes, ""},
		{refused, "GET", nodes + "/n1/proxy/", ""},

		{refused, "POST", nodeLeases, named("n3")},
		{refused, "PUT", nodeLeases + "/n3", named("n3")},
		{created, "PUT", nodeLeases + "/n1", named("n1")},
		{ok, "PATCH", nodeLeases + "/n1", `{"spec":{"holderIdentity":"n1"}}`},
		{refused, "PATCH", nodeLeases + "/n2", "{}"},
		{refused, "DELETE", nodeLeases, ""},
		{refused, "POST", "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases", named("n1")},

		{ok, "GET", pods + "/own", ""},
		{ok, "GET", "/api/v1/pods?fieldSelector=spec.nodeName=n1", ""},
		{ok, "PATCH", pods + "/own/status", running},
		{refused, "PATCH", pods + "/own/status", `{"metadata":{"labels":{"app":"web"}}}`},
		{refused, "PATCH", pods + "/own", "{}"},
		{refused, "PATCH", pods + "/other/status", running},
		{refused, "GET", pods + "/other", ""},
		{refused, "GET", pods + "/other?fieldSelector=spec.nodeName=n1", ""},
		{refused, "GET", pods + "?fieldSelector=spec.nodeName!=n1", ""},
		{refused, "GET", pods + "/own/log", ""},
		{refused, "POST", pods, podOn("mirror", "n1", `"hostname":"a"`)},
		{refused, "POST", pods + "/own/eviction", named("own")},
		{refused, "DELETE", pods + "/own", ""},
		{refused, "POST", accounts + "/default/token", "{}"},
	} {
		var headers []string
		if step.method == http.MethodPatch {
			headers = []string{mergePatch}
		}
		n1.expect(step.code, step.method, step.path, step.body, headers...)
	}
	c.tokenFor("outside", `"user":"system:node:n1"`).isRefused(refused, nodes+"/n1")

	c.grant("more", "system:node:n1", rule("patch", "", "nodes"))
	n1.patch(nodes+"/n2", `{"metadata":{"labels":{"node-restriction.kubernetes.io/pci":"x"}}}`)
	n1.expect(refused, http.MethodPatch, nodes+"/n3?fieldManager=m", `{"apiVersion":"v1","kind":"Node","metadata":{"name":"n3"}}`, applyPatch)
}

func TestANodeReadsOnlyWhatItsPodsUse(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	n1, n2 := c.nodeIdentity("n1"), c.nodeIdentity("n2")
	used := map[string][]string{ownSecrets: {"pull", "key", "from", "volume", "projected", "csi"}, configMaps: {"key", "from", "volume", "projected"}}
	for collection, names := range used {
		for _, name := range append(names, "unused") {
			c.create(collection, named(name))
		}
	}
	c.create(pods, podOn("p", "", `"imagePullSecrets":[{"name":"pull"}],
		"initContainers":[{"name":"i","image":"app:1","envFrom":[{"secretRef":{"name":"from"}},{"configMapRef":{"name":"from"}}],
			"env":[{"name":"A","valueFrom":{"secretKeyRef":{"name":"key","key":"k"}}},{"name":"B","valueFrom":{"configMapKeyRef":{"name":"key","key":"k"}}}]}],
		"volumes":[{"name":"a","secret":{"secretName":"volume"}},{"name":"b","configMap":{"name":"volume"}},
			{"name":"c","projected":{"sources":[{"secret":{"name":"projected"}},{"configMap":{"name":"projected"}}]}},
			{"name":"d","csi":{"driver":"x","nodePublishSecretRef":{"name":"csi"}}}]`))
	n1.isRefused(http.StatusForbidden, ownSecrets+"/key")
	c.create(pods+"/p/binding", `{"metadata":{"name":"p"},"target":{"name":"n1"}}`)
	for collection, names := range used {
		for _, name := range names {
			n1.read(collection + "/" + name)
			equal(t, "objects", len(n1.get(collection+"?fieldSelector=metadata.name="+name).Items), 1)
			n2.isRefused(http.StatusForbidden, collection+"/"+name)
		}
		n1.isRefused(http.StatusForbidden, collection+"/unused")
		n1.isRefused(http.StatusForbidden, collection)
		n1.expect(http.StatusForbidden, http.MethodPatch, collection+"/key", "{}", mergePatch)
	}
	for _, path := range []string{configMaps + "/pull", "/api/v1/namespaces/kube-system/secrets/key", "/api/v1/secrets?fieldSelector=metadata.name=key"} {
		n1.isRefused(http.StatusForbidden, path)
	}
	c.remove(pods + "/p?gracePeriodSeconds=0")
	n1.isRefused(http.StatusForbidden, ownSecrets+"/key")
}
