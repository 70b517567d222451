package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

func reference(owner object) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":%q,"name":%q,"uid":%q,"blockOwnerDeletion":true}`, owner.Kind, owner.Metadata.Name, owner.Metadata.UID)
}

func owned(name string, references ...string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"ownerReferences":[%s]}}`, name, strings.Join(references, ","))
}

// awaitCollector returns once the collector has dealt with every change so far, since it takes them in order.
func (c *cluster) awaitCollector() {
	c.t.Helper()
	for range 2 { // the first may share a batch with those changes
		c.create(configMaps, owned("probe", `{"apiVersion":"v1","kind":"Secret","name":"none","uid":"none"}`))
		c.awaitCode(http.StatusNotFound, configMaps+"/probe")
	}
}

func TestDependentsGoWithTheirLastOwner(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	node, other := c.create(nodes, named("board")), c.create(configMaps, named("other"))
	child := c.create(configMaps, owned("child", reference(node)))
	for i := range 300 {
		c.create("/api/v1/namespaces/default/secrets", owned(fmt.Sprint("grandchild", i), reference(child)))
	}
	c.create(configMaps, owned("shared", reference(node), reference(other)))
	c.create(configMaps, owned("foreign", `{"apiVersion":"example.com/v1","kind":"Widget","name":"w","uid":"w"}`))
	c.create(nodes, owned("unresolvable", reference(child)))
	c.expect(http.StatusOK, http.MethodDelete, nodes+"/board?dryRun=All", "")
	c.awaitCollector()
	c.get(configMaps + "/child")

	c.remove(nodes + "/board")
	c.create(nodes, named("board")) // the same name is not the same owner
	c.awaitValue("/api/v1/namespaces/default/secrets", "items", "[]")
	c.awaitCollector()
	c.has(configMaps+"/shared", "metadata.ownerReferences[0].name", "other", "metadata.ownerReferences[1]", "")
	c.get(configMaps + "/foreign")
	c.get(nodes + "/unresolvable")
	c.remove(configMaps + "/other")
	c.awaitCode(http.StatusNotFound, configMaps+"/shared")
}

func TestAForegroundDeleteWaitsForItsBlockingDependents(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	top := c.create(configMaps, named("top"))
	middle := c.create(configMaps, owned("middle", reference(top)))
	for name, ref := range map[string]string{"blocking": reference(middle), "loose": strings.Replace(reference(top), "true", "false", 1)} {
		c.create(configMaps, owned(name, ref))
		c.patch(configMaps+"/"+name, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	}
	c.remove(configMaps + "/top?propagationPolicy=Foreground")
	c.awaitValue(configMaps+"/blocking", "metadata.deletionGracePeriodSeconds", "0")
	c.awaitCollector()
	c.has(configMaps+"/top", "metadata.finalizers[0]", "foregroundDeletion")
	c.has(configMaps+"/middle", "metadata.finalizers[0]", "foregroundDeletion")

	c.patch(configMaps+"/blocking", `{"metadata":{"finalizers":null}}`)
	c.awaitCode(http.StatusNotFound, configMaps+"/top")
	c.expect(http.StatusNotFound, http.MethodGet, configMaps+"/middle", "")
	c.has(configMaps+"/loose", "metadata.deletionGracePeriodSeconds", "0")
}

func TestAForegroundDeleteEndsInACycleToo(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for length := 1; length <= 3; length++ {
		last := c.create(configMaps, named("link0"))
		for i := 1; i < length; i++ {
			last = c.create(configMaps, owned(fmt.Sprint("link", i), reference(last)))
		}
		c.patch(configMaps+"/link0", owned("link0", reference(last)))
		c.remove(configMaps + "/link0?propagationPolicy=Foreground")
		c.awaitValue(configMaps, "items", "[]")
	}

	config := server.Config{DataDir: t.TempDir(), DisabledControllers: []string{"garbage-collector"}}
	c = start(t, config)
	first := c.create(configMaps, named("first"))
	c.patch(configMaps+"/first", owned("first", reference(c.create(configMaps, owned("second", reference(first))))))
	c.remove(configMaps + "?propagationPolicy=Foreground") // so both wait before the collector sees either
	c.stop()
	config.DisabledControllers = nil
	start(t, config).awaitValue(configMaps, "items", "[]")
}

func TestAnOrphaningDeleteKeepsTheDependents(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const controllers = "/api/v1/namespaces/default/replicationcontrollers"
	asked, byDefault := c.create(configMaps, named("owner")), c.create(controllers, `{"metadata":{"name":"rc"},"spec":{`+template("app:1")+`}}`)
	c.create(configMaps, owned("a", reference(asked)))
	c.create(configMaps, owned("b", reference(byDefault)))
	c.remove(configMaps + "/owner?propagationPolicy=Orphan")
	c.remove(controllers + "/rc")
	c.awaitCode(http.StatusNotFound, configMaps+"/owner")
	c.awaitCode(http.StatusNotFound, controllers+"/rc")
	c.awaitCollector()
	c.has(configMaps, "items[0].metadata.name", "a", "items[0].metadata.ownerReferences", "", "items[1].metadata.name", "b")
}

func TestTheCollectorCatchesUpOnWhatHappenedWhileItWasOff(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), DisabledControllers: []string{"garbage-collector"}}
	c := start(t, config)
	const secrets = "/api/v1/namespaces/default/secrets"
	for _, policy := range []string{"Background", "Foreground", "Orphan"} {
		name := strings.ToLower(policy)
		owner := c.create(configMaps, named(name))
		c.create(configMaps, owned("of-"+name, reference(owner)))
		if policy == "Background" {
			c.create(secrets, owned("off", reference(owner)))
		}
		c.remove(configMaps + "/" + name + "?propagationPolicy=" + policy)
	}
	c.stop()
	config.DisabledControllers, config.RuntimeConfig = nil, map[string]bool{"v1/secrets": false}
	c = start(t, config)
	eventually(t, "only the orphan is left", func() bool { return len(c.get(configMaps).Items) == 1 })
	c.get(configMaps + "/of-orphan")

	c.stop()
	config.DisabledControllers, config.RuntimeConfig = []string{"garbage-collector"}, nil
	start(t, config).get(secrets + "/off")
}

func TestWhatIsSwitchedOffHoldsUpNoDelete(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.create(namespaces, named("doomed"))
	c.create(doomed+"/secrets", `{"metadata":{"name":"held","finalizers":["example.com/hold"]}}`)
	c.create("/api/v1/namespaces/default/secrets", owned("blocker", reference(c.create(configMaps, named("owner")))))
	c.stop()
	config.RuntimeConfig = map[string]bool{"v1/secrets": false}
	c = start(t, config)
	c.remove(doomed)
	c.remove(configMaps + "/owner?propagationPolicy=Foreground")
	c.awaitCode(http.StatusNotFound, doomed)
	c.awaitCode(http.StatusNotFound, configMaps+"/owner")
}

func TestEachNamespaceKeepsADefaultServiceAccount(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	equal(t, "accounts at the start", len(c.get("/api/v1/serviceaccounts").Items), 4)
	const account = doomed + "/serviceaccounts/default"
	c.create(namespaces, named("doomed"))
	c.awaitCode(http.StatusOK, account)
	c.remove(account)
	c.awaitCode(http.StatusOK, account)
	c.remove(doomed)
	c.awaitCode(http.StatusNotFound, doomed)
	c.expect(http.StatusNotFound, http.MethodGet, account, "")

	start(t, server.Config{DisabledControllers: []string{"service-accounts"}}).has("/api/v1/serviceaccounts", "items", "[]")
}

func TestADeletedClaimOrVolumeStaysWhileItIsUsed(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const claims, volumes = "/api/v1/namespaces/default/persistentvolumeclaims", "/api/v1/persistentvolumes"
	for _, name := range []string{"used", "unused"} {
		c.create(claims, `{"metadata":{"name":"`+name+`"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`)
		c.create(volumes, `{"metadata":{"name":"`+name+`"},"spec":{"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1Gi"},"hostPath":{"path":"/d"}}}`)
	}
	c.patch(volumes+"/used/status", `{"status":{"phase":"Bound"}}`)
	c.create(pods, `{"metadata":{"name":"p"},"spec":{"nodeName":"n","containers":[{"name":"a","image":"a"}],"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"used"}}]}}`)
	for _, path := range []string{claims, volumes} {
		c.remove(path + "/used")
		c.remove(path + "/unused")
		c.awaitCode(http.StatusNotFound, path+"/unused")
		c.get(path + "/used")
	}
	c.remove(pods + "/p?gracePeriodSeconds=0")
	c.patch(volumes+"/used/status", `{"status":{"phase":"Released"}}`)
	c.awaitCode(http.StatusNotFound, claims+"/used")
	c.awaitCode(http.StatusNotFound, volumes+"/used")
}
