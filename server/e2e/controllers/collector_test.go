package controllers

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestDependentsGoWithTheirLastOwner(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	node, other := c.Create(e2e.Nodes, e2e.Named("board")), c.Create(e2e.ConfigMaps, e2e.Named("other"))
	child := c.Create(e2e.ConfigMaps, e2e.Owned("child", e2e.OwnerReference(node)))
	for i := range 300 {
		c.Create("/api/v1/namespaces/default/secrets", e2e.Owned(fmt.Sprint("grandchild", i), e2e.OwnerReference(child)))
	}
	c.Create(e2e.ConfigMaps, e2e.Owned("shared", e2e.OwnerReference(node), e2e.OwnerReference(other)))
	c.Create(e2e.ConfigMaps, e2e.Owned("foreign", `{"apiVersion":"example.com/v1","kind":"Widget","name":"w","uid":"w"}`))
	c.Create(e2e.Nodes, e2e.Owned("unresolvable", e2e.OwnerReference(child)))
	c.Expect(http.StatusOK, http.MethodDelete, e2e.Nodes+"/board?dryRun=All", "")
	c.AwaitCollector()
	c.Get(e2e.ConfigMaps + "/child")

	c.Delete(e2e.Nodes + "/board")
	c.Create(e2e.Nodes, e2e.Named("board")) // the same name is not the same owner
	c.AwaitValue("/api/v1/namespaces/default/secrets", "items", "[]")
	c.AwaitCollector()
	c.ExpectFields(e2e.ConfigMaps+"/shared", "metadata.ownerReferences[0].name", "other", "metadata.ownerReferences[1]", "")
	c.Get(e2e.ConfigMaps + "/foreign")
	c.Get(e2e.Nodes + "/unresolvable")
	c.Delete(e2e.ConfigMaps + "/other")
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/shared")
}

func TestAForegroundDeleteWaitsForItsBlockingDependents(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	top := c.Create(e2e.ConfigMaps, e2e.Named("top"))
	middle := c.Create(e2e.ConfigMaps, e2e.Owned("middle", e2e.OwnerReference(top)))
	for name, ref := range map[string]string{
		"blocking": e2e.OwnerReference(middle), "loose": strings.Replace(e2e.OwnerReference(top), "true", "false", 1),
	} {
		c.Create(e2e.ConfigMaps, e2e.Owned(name, ref))
		c.Patch(e2e.ConfigMaps+"/"+name, `{"metadata":{"finalizers":["example.com/hold"]}}`)
	}
	c.Delete(e2e.ConfigMaps + "/top?propagationPolicy=Foreground")
	c.AwaitValue(e2e.ConfigMaps+"/blocking", "metadata.deletionGracePeriodSeconds", "0")
	c.AwaitCollector()
	c.ExpectFields(e2e.ConfigMaps+"/top", "metadata.finalizers[0]", "foregroundDeletion")
	c.ExpectFields(e2e.ConfigMaps+"/middle", "metadata.finalizers[0]", "foregroundDeletion")

	c.Patch(e2e.ConfigMaps+"/blocking", `{"metadata":{"finalizers":null}}`)
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/top")
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.ConfigMaps+"/middle", "")
	c.ExpectFields(e2e.ConfigMaps+"/loose", "metadata.deletionGracePeriodSeconds", "0")
}

func TestAForegroundDeleteEndsInACycleToo(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for length := 1; length <= 3; length++ {
		last := c.Create(e2e.ConfigMaps, e2e.Named("link0"))
		for i := 1; i < length; i++ {
			last = c.Create(e2e.ConfigMaps, e2e.Owned(fmt.Sprint("link", i), e2e.OwnerReference(last)))
		}
		c.Patch(e2e.ConfigMaps+"/link0", e2e.Owned("link0", e2e.OwnerReference(last)))
		c.Delete(e2e.ConfigMaps + "/link0?propagationPolicy=Foreground")
		c.AwaitValue(e2e.ConfigMaps, "items", "[]")
	}

	config := server.Config{DataDir: t.TempDir(), DisabledControllers: []string{"garbage-collector"}}
	c = e2e.Start(t, config)
	first := c.Create(e2e.ConfigMaps, e2e.Named("first"))
	c.Patch(e2e.ConfigMaps+"/first",
		e2e.Owned("first", e2e.OwnerReference(c.Create(e2e.ConfigMaps, e2e.Owned("second", e2e.OwnerReference(first))))))
	c.Delete(e2e.ConfigMaps + "?propagationPolicy=Foreground") // so both wait before the collector sees either
	c.Stop()
	config.DisabledControllers = nil
	e2e.Start(t, config).AwaitValue(e2e.ConfigMaps, "items", "[]")
}

func TestAnOrphaningDeleteKeepsTheDependents(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const controllers = "/api/v1/namespaces/default/replicationcontrollers"
	asked := c.Create(e2e.ConfigMaps, e2e.Named("owner"))
	byDefault := c.Create(controllers, `{"metadata":{"name":"rc"},"spec":{`+e2e.PodTemplate("app:1")+`}}`)
	c.Create(e2e.ConfigMaps, e2e.Owned("a", e2e.OwnerReference(asked)))
	c.Create(e2e.ConfigMaps, e2e.Owned("b", e2e.OwnerReference(byDefault)))
	c.Delete(e2e.ConfigMaps + "/owner?propagationPolicy=Orphan")
	c.Delete(controllers + "/rc")
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/owner")
	c.AwaitCode(http.StatusNotFound, controllers+"/rc")
	c.AwaitCollector()
	c.ExpectFields(e2e.ConfigMaps, "items[0].metadata.name", "a", "items[0].metadata.ownerReferences", "", "items[1].metadata.name", "b")
}

func TestTheCollectorCatchesUpOnWhatHappenedWhileItWasOff(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), DisabledControllers: []string{"garbage-collector"}}
	c := e2e.Start(t, config)
	const secrets = "/api/v1/namespaces/default/secrets"
	for _, policy := range []string{"Background", "Foreground", "Orphan"} {
		name := strings.ToLower(policy)
		owner := c.Create(e2e.ConfigMaps, e2e.Named(name))
		c.Create(e2e.ConfigMaps, e2e.Owned("of-"+name, e2e.OwnerReference(owner)))
		if policy == "Background" {
			c.Create(secrets, e2e.Owned("off", e2e.OwnerReference(owner)))
		}
		c.Delete(e2e.ConfigMaps + "/" + name + "?propagationPolicy=" + policy)
	}
	c.Stop()
	config.DisabledControllers, config.RuntimeConfig = nil, map[string]bool{"v1/secrets": false}
	c = e2e.Start(t, config)
	e2e.Eventually(t, "only the orphan is left", func() bool { return len(c.Get(e2e.ConfigMaps).Items) == 1 })
	c.Get(e2e.ConfigMaps + "/of-orphan")

	c.Stop()
	config.DisabledControllers, config.RuntimeConfig = []string{"garbage-collector"}, nil
	e2e.Start(t, config).Get(secrets + "/off")
}

func TestWhatIsSwitchedOffHoldsUpNoDelete(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.Create(e2e.DoomedNamespace+"/secrets", `{"metadata":{"name":"held","finalizers":["example.com/hold"]}}`)
	c.Create("/api/v1/namespaces/default/secrets", e2e.Owned("blocker", e2e.OwnerReference(c.Create(e2e.ConfigMaps, e2e.Named("owner")))))
	c.Stop()
	config.RuntimeConfig = map[string]bool{"v1/secrets": false}
	c = e2e.Start(t, config)
	c.Delete(e2e.DoomedNamespace)
	c.Delete(e2e.ConfigMaps + "/owner?propagationPolicy=Foreground")
	c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/owner")
}

func TestEachNamespaceKeepsADefaultServiceAccount(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	e2e.Equal(t, "accounts at the start", len(c.Get("/api/v1/serviceaccounts").Items), 4)
	const account = e2e.DoomedNamespace + "/serviceaccounts/default"
	c.Create(e2e.Namespaces, e2e.Named("doomed"))
	c.AwaitCode(http.StatusOK, account)
	c.Delete(account)
	c.AwaitCode(http.StatusOK, account)
	c.Delete(e2e.DoomedNamespace)
	c.AwaitCode(http.StatusNotFound, e2e.DoomedNamespace)
	c.Expect(http.StatusNotFound, http.MethodGet, account, "")

	e2e.Start(t, server.Config{DisabledControllers: []string{"service-accounts"}}).ExpectFields("/api/v1/serviceaccounts", "items", "[]")
}

func TestADeletedClaimOrVolumeStaysWhileItIsUsed(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const claims, volumes = "/api/v1/namespaces/default/persistentvolumeclaims", "/api/v1/persistentvolumes"
	for _, name := range []string{"used", "unused"} {
		c.Create(claims, `{"metadata":{"name":"`+name+
			`"},"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}}`)
		c.Create(volumes, `{"metadata":{"name":"`+name+
			`"},"spec":{"accessModes":["ReadWriteOnce"],"capacity":{"storage":"1Gi"},"hostPath":{"path":"/d"}}}`)
	}
	c.Patch(volumes+"/used/status", `{"status":{"phase":"Bound"}}`)
	c.Create(e2e.Pods, `{"metadata":{"name":"p"},"spec":{"nodeName":"n","containers":[{"name":"a","image":"a"}],`+
		`"volumes":[{"name":"v","persistentVolumeClaim":{"claimName":"used"}}]}}`)
	for _, path := range []string{claims, volumes} {
		c.Delete(path + "/used")
		c.Delete(path + "/unused")
		c.AwaitCode(http.StatusNotFound, path+"/unused")
		c.Get(path + "/used")
	}
	c.Delete(e2e.Pods + "/p?gracePeriodSeconds=0")
	c.Patch(volumes+"/used/status", `{"status":{"phase":"Released"}}`)
	c.AwaitCode(http.StatusNotFound, claims+"/used")
	c.AwaitCode(http.StatusNotFound, volumes+"/used")
}
