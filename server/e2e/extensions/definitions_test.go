package extensions

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const (
	holdingOn = `"finalizers":["fleet.example/hold"]`
	letGo     = `{"metadata":{"finalizers":null}}`
)

func relayReference(owner e2e.Object) string {
	return strings.Replace(e2e.OwnerReference(owner), `"v1"`, `"fleet.example/v1"`, 1)
}

func TestADefinitionIsEstablishedByOneWriteAndStaysSo(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	w := c.WatchHTTP(e2e.CRDs + "?watch=true")
	c.DefineRelays(e2e.OnlyV1)
	w.Expect("ADDED", "relays.fleet.example")
	established := w.Expect("MODIFIED", "relays.fleet.example")
	c.Create(e2e.Relays, e2e.Relay("kept"))
	c.Stop()

	c = e2e.Start(t, config)
	c.Get(e2e.Relays + "/kept")
	e2e.Equal(t, "version after a restart", c.Get(e2e.RelayCRD).Version(), established.Version())
	c.Patch(e2e.RelayCRD+"/status", `{"status":{"conditions":null,"acceptedNames":{"plural":"","kind":""}}}`)
	c.AwaitValue(e2e.RelayCRD, "status.conditions[1].reason", "NoConflicts")
	c.Get(e2e.Relays + "/kept")
}

func TestADeletedDefinitionWaitsForItsObjectsAcrossARestart(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Relays, e2e.Relay("held", holdingOn))
	c.Create(e2e.Relays, e2e.Relay("free"))
	c.Delete(e2e.RelayCRD)
	c.AwaitValue(e2e.RelayCRD, "status.conditions[2].reason", "InstanceDeletionInProgress")
	c.ExpectGet(http.StatusNotFound, e2e.Relays+"/free")
	c.Stop()

	c = e2e.Start(t, config)
	c.Create(e2e.CRDs, e2e.CRDOf("Lamp", e2e.OnlyV1)) // it need not wait for the other
	c.AwaitCode(http.StatusOK, "/apis/fleet.example/v1/lamps")
	c.Patch(e2e.Relays+"/held", letGo)
	c.AwaitCode(http.StatusNotFound, e2e.RelayCRD)
	c.ExpectGet(http.StatusNotFound, e2e.Relays)
}

func TestObjectsThatNobodyCanReachHoldUpNoDefinition(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Relays, e2e.Relay("held", holdingOn))
	c.Delete(e2e.RelayCRD)
	c.AwaitValue(e2e.RelayCRD, "status.conditions[2].reason", "InstanceDeletionInProgress")
	c.Patch(e2e.RelayCRD, `{"spec":{`+strings.Replace(e2e.OnlyV1, `"served":true`, `"served":false`, 1)+`}}`)
	c.AwaitCode(http.StatusNotFound, e2e.RelayCRD)
}

func TestADefinitionThatLosesItsFinalizerLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	abandon := func() {
		c.Delete(e2e.RelayCRD)
		c.AwaitValue(e2e.RelayCRD, "status.conditions[2].reason", "InstanceDeletionInProgress")
		c.Patch(e2e.RelayCRD, letGo)
	}
	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.ConfigMaps, e2e.Owned("dependent", relayReference(c.Create(e2e.Relays, e2e.Relay("held", holdingOn)))))
	abandon()
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/dependent") // so its owner was deleted

	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Relays, e2e.Relay("held", holdingOn))
	abandon()
	c.DefineRelays(e2e.OnlyV1)
	e2e.Equal(t, "objects of the next definition", len(c.Get(e2e.Relays).Items), 0)
}

func TestNoCreateOutlivesTheDeleteOfItsDefinition(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(e2e.OnlyV1)
	w := c.WatchHTTP(e2e.Relays + "?watch=true")
	var creators sync.WaitGroup
	var created sync.Map
	for creator := range 8 {
		creators.Go(func() {
			for i := range 500 {
				name := fmt.Sprint("r", creator, "-", i)
				if got := e2e.Must(c.Try(http.MethodPost, e2e.Relays, e2e.Relay(name))); got.Code != http.StatusCreated {
					if got.Code != http.StatusForbidden && got.Code != http.StatusNotFound {
						t.Errorf("a late create got %s", got.Body)
					}
					return
				}
				created.Store(name, true)
			}
		})
	}
	c.AwaitCode(http.StatusOK, e2e.Relays+"/r0-3")
	c.Delete(e2e.RelayCRD)
	creators.Wait()
	for e, err := w.Next(); err == nil; e, err = w.Next() {
		if e.Type == "DELETED" {
			created.Delete(e.Object.Metadata.Name)
		}
	}
	for name := range created.Range {
		t.Errorf("%s was not deleted before its definition", name)
	}
}

func TestCustomObjectsOwnAndAreOwned(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.ConfigMaps, e2e.Owned("early", `{"apiVersion":"fleet.example/v1","kind":"Relay","name":"none","uid":"none"}`))
	c.AwaitCollector()
	c.Get(e2e.ConfigMaps + "/early")
	c.DefineRelays(e2e.OnlyV1)
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/early")

	top := c.Create(e2e.ConfigMaps, e2e.Named("top"))
	c.Create(e2e.ConfigMaps, e2e.Owned("bottom", relayReference(c.Create(e2e.Relays, e2e.Relay("middle", e2e.OwnedBy(top))))))
	c.Delete(e2e.ConfigMaps + "/top?propagationPolicy=Foreground")
	for _, path := range []string{e2e.ConfigMaps + "/top", e2e.Relays + "/middle", e2e.ConfigMaps + "/bottom"} {
		c.AwaitCode(http.StatusNotFound, path)
	}

	c.Create(e2e.Relays, e2e.Relay("orphan", e2e.OwnedBy(c.Create(e2e.ConfigMaps, e2e.Named("parent")))))
	c.Delete(e2e.ConfigMaps + "/parent?propagationPolicy=Orphan")
	c.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/parent")
	c.ExpectFields(e2e.Relays+"/orphan", "metadata.ownerReferences[0].name", "")

	for i := range 40 { // the collector comes to some of these only when their owners' kind has gone
		c.Create("/api/v1/namespaces/default/secrets",
			e2e.Owned(fmt.Sprint("s", i), relayReference(c.Create(e2e.Relays, e2e.Relay(fmt.Sprint("r", i))))))
	}
	c.Delete(e2e.RelayCRD)
	c.AwaitValue("/api/v1/namespaces/default/secrets", "items", "[]")
}

func TestANamespaceWaitsForItsCustomObjects(t *testing.T) {
	t.Parallel()
	const shed, inShed = "/api/v1/namespaces/shed", "/apis/fleet.example/v1/namespaces/shed/relays"
	c := e2e.Start(t, server.Config{})
	c.DefineRelays(e2e.OnlyV1)
	c.Create("/api/v1/namespaces", e2e.Named("shed"))
	c.Create(inShed, e2e.Relay("held", holdingOn))
	c.Create(inShed, e2e.Relay("free"))
	c.Create(e2e.Relays, e2e.Relay("elsewhere"))
	c.Delete(shed)
	c.AwaitValue(shed, "status.conditions[0].reason", "SomeResourcesRemain")
	c.ExpectFields(inShed, "items[0].metadata.name", "held", "items[1].metadata.name", "")
	c.Expect(http.StatusForbidden, http.MethodPost, inShed, e2e.Relay("late"))
	c.Patch(inShed+"/held", letGo)
	c.AwaitCode(http.StatusNotFound, shed)
	c.Get(e2e.Relays + "/elsewhere")
}

func TestManifestsHoldADefinitionAndItsObjects(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), ManifestDir: t.TempDir()}
	for name, text := range map[string]string{
		"a.json": e2e.Relay("pump"), "b.json": e2e.Relay("fan"), "z.json": e2e.CRDOf("Relay", e2e.OnlyV1),
	} {
		e2e.Check(t, os.WriteFile(filepath.Join(config.ManifestDir, name), []byte(text), 0o600))
	}
	c := e2e.Start(t, config)
	c.AwaitCode(http.StatusOK, e2e.Relays+"/pump")
	c.AwaitCode(http.StatusOK, e2e.Relays+"/fan")
	kept := c.Get(e2e.Relays + "/fan")
	c.Stop()

	e2e.Check(t, os.Remove(filepath.Join(config.ManifestDir, "a.json")))
	c = e2e.Start(t, config)
	c.AwaitCode(http.StatusNotFound, e2e.Relays+"/pump")
	e2e.Equal(t, "version of what stays", c.Get(e2e.Relays+"/fan").Version(), kept.Version())
}

func TestManifestsPruneNoDefinitionThatHasOtherObjects(t *testing.T) {
	t.Parallel()
	config := server.Config{ManifestDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	file := filepath.Join(config.ManifestDir, "all.yaml")
	e2e.Check(t, os.WriteFile(file, []byte(e2e.CRDOf("Relay", e2e.OnlyV1)+"\n---\n"+e2e.Relay("filed")), 0o600))
	c := e2e.Start(t, config)
	c.AwaitCode(http.StatusOK, e2e.Relays+"/filed")
	c.Create(e2e.Relays, e2e.Relay("mine"))
	e2e.Check(t, os.WriteFile(file, []byte("# nothing"), 0o600))
	c.AwaitCode(http.StatusNotFound, e2e.Relays+"/filed") // definitions are reconciled first
	c.Get(e2e.Relays + "/mine")
	c.Delete(e2e.Relays + "/mine")
	c.AwaitCode(http.StatusNotFound, e2e.RelayCRD)
}
