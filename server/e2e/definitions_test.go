package e2e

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
)

const (
	definitions     = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	relayDefinition = definitions + "/relays.fleet.example"
	relays          = "/apis/fleet.example/v1/namespaces/default/relays"
	anySchema       = `"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}`
	onlyV1          = `"versions":[{"name":"v1","served":true,"storage":true,` + anySchema + `}]`
	holdingOn       = `"finalizers":["fleet.example/hold"]`
	letGo           = `{"metadata":{"finalizers":null}}`
)

// definitionOf takes the rest of the spec, which has at least the versions.
func definitionOf(kind, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"%[1]ss.fleet.example"},
		"spec":{"group":"fleet.example","scope":"Namespaced","names":{"plural":"%[1]ss","kind":%[2]q},%[3]s}}`, strings.ToLower(kind), kind, spec)
}

func (c *cluster) defineRelays(spec string) {
	c.t.Helper()
	c.create(definitions, definitionOf("Relay", spec))
	c.awaitValue(relayDefinition, "status.conditions[1].reason", "InitialNamesAccepted")
}

// relay takes more members of the metadata.
func relay(name string, metadata ...string) string {
	return fmt.Sprintf(`{"apiVersion":"fleet.example/v1","kind":"Relay","metadata":{%s}}`, strings.Join(append(metadata, fmt.Sprintf(`"name":%q`, name)), ","))
}

func relayReference(owner object) string {
	return strings.Replace(reference(owner), `"v1"`, `"fleet.example/v1"`, 1)
}

func ownedBy(owner object) string { return `"ownerReferences":[` + reference(owner) + `]` }

func TestADefinitionIsEstablishedByOneWriteAndStaysSo(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	w := c.watchHTTP(definitions + "?watch=true")
	c.defineRelays(onlyV1)
	w.expect("ADDED", "relays.fleet.example")
	established := w.expect("MODIFIED", "relays.fleet.example")
	c.create(relays, relay("kept"))
	c.stop()

	c = start(t, config)
	c.get(relays + "/kept")
	equal(t, "version after a restart", c.get(relayDefinition).version(), established.version())
	c.patch(relayDefinition+"/status", `{"status":{"conditions":null,"acceptedNames":{"plural":"","kind":""}}}`)
	c.awaitValue(relayDefinition, "status.conditions[1].reason", "NoConflicts")
	c.get(relays + "/kept")
}

func TestADeletedDefinitionWaitsForItsObjectsAcrossARestart(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.defineRelays(onlyV1)
	c.create(relays, relay("held", holdingOn))
	c.create(relays, relay("free"))
	c.remove(relayDefinition)
	c.awaitValue(relayDefinition, "status.conditions[2].reason", "InstanceDeletionInProgress")
	c.isRefused(http.StatusNotFound, relays+"/free")
	c.stop()

	c = start(t, config)
	c.create(definitions, definitionOf("Lamp", onlyV1)) // it need not wait for the other
	c.awaitCode(http.StatusOK, "/apis/fleet.example/v1/lamps")
	c.patch(relays+"/held", letGo)
	c.awaitCode(http.StatusNotFound, relayDefinition)
	c.isRefused(http.StatusNotFound, relays)
}

func TestObjectsThatNobodyCanReachHoldUpNoDefinition(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyV1)
	c.create(relays, relay("held", holdingOn))
	c.remove(relayDefinition)
	c.awaitValue(relayDefinition, "status.conditions[2].reason", "InstanceDeletionInProgress")
	c.patch(relayDefinition, `{"spec":{`+strings.Replace(onlyV1, `"served":true`, `"served":false`, 1)+`}}`)
	c.awaitCode(http.StatusNotFound, relayDefinition)
}

func TestADefinitionThatLosesItsFinalizerLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	abandon := func() {
		c.remove(relayDefinition)
		c.awaitValue(relayDefinition, "status.conditions[2].reason", "InstanceDeletionInProgress")
		c.patch(relayDefinition, letGo)
	}
	c.defineRelays(onlyV1)
	c.create(configMaps, owned("dependent", relayReference(c.create(relays, relay("held", holdingOn)))))
	abandon()
	c.awaitCode(http.StatusNotFound, configMaps+"/dependent") // so its owner was deleted

	c.defineRelays(onlyV1)
	c.create(relays, relay("held", holdingOn))
	abandon()
	c.defineRelays(onlyV1)
	equal(t, "objects of the next definition", len(c.get(relays).Items), 0)
}

func TestNoCreateOutlivesTheDeleteOfItsDefinition(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.defineRelays(onlyV1)
	w := c.watchHTTP(relays + "?watch=true")
	var creators sync.WaitGroup
	var created sync.Map
	for creator := range 8 {
		creators.Go(func() {
			for i := range 500 {
				name := fmt.Sprint("r", creator, "-", i)
				if got := must(c.try(http.MethodPost, relays, relay(name))); got.code != http.StatusCreated {
					if got.code != http.StatusForbidden && got.code != http.StatusNotFound {
						t.Errorf("a late create got %s", got.body)
					}
					return
				}
				created.Store(name, true)
			}
		})
	}
	c.awaitCode(http.StatusOK, relays+"/r0-3")
	c.remove(relayDefinition)
	creators.Wait()
	for e, err := w.next(); err == nil; e, err = w.next() {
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
	c := start(t, server.Config{})
	c.create(configMaps, owned("early", `{"apiVersion":"fleet.example/v1","kind":"Relay","name":"none","uid":"none"}`))
	c.awaitCollector()
	c.get(configMaps + "/early")
	c.defineRelays(onlyV1)
	c.awaitCode(http.StatusNotFound, configMaps+"/early")

	top := c.create(configMaps, named("top"))
	c.create(configMaps, owned("bottom", relayReference(c.create(relays, relay("middle", ownedBy(top))))))
	c.remove(configMaps + "/top?propagationPolicy=Foreground")
	for _, path := range []string{configMaps + "/top", relays + "/middle", configMaps + "/bottom"} {
		c.awaitCode(http.StatusNotFound, path)
	}

	c.create(relays, relay("orphan", ownedBy(c.create(configMaps, named("parent")))))
	c.remove(configMaps + "/parent?propagationPolicy=Orphan")
	c.awaitCode(http.StatusNotFound, configMaps+"/parent")
	c.has(relays+"/orphan", "metadata.ownerReferences[0].name", "")

	for i := range 40 { // the collector comes to some of these only when their owners' kind has gone
		c.create("/api/v1/namespaces/default/secrets", owned(fmt.Sprint("s", i), relayReference(c.create(relays, relay(fmt.Sprint("r", i))))))
	}
	c.remove(relayDefinition)
	c.awaitValue("/api/v1/namespaces/default/secrets", "items", "[]")
}

func TestANamespaceWaitsForItsCustomObjects(t *testing.T) {
	t.Parallel()
	const shed, inShed = "/api/v1/namespaces/shed", "/apis/fleet.example/v1/namespaces/shed/relays"
	c := start(t, server.Config{})
	c.defineRelays(onlyV1)
	c.create("/api/v1/namespaces", named("shed"))
	c.create(inShed, relay("held", holdingOn))
	c.create(inShed, relay("free"))
	c.create(relays, relay("elsewhere"))
	c.remove(shed)
	c.awaitValue(shed, "status.conditions[0].reason", "SomeResourcesRemain")
	c.has(inShed, "items[0].metadata.name", "held", "items[1].metadata.name", "")
	c.expect(http.StatusForbidden, http.MethodPost, inShed, relay("late"))
	c.patch(inShed+"/held", letGo)
	c.awaitCode(http.StatusNotFound, shed)
	c.get(relays + "/elsewhere")
}

func TestManifestsHoldADefinitionAndItsObjects(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), ManifestDir: t.TempDir()}
	for name, text := range map[string]string{"a.json": relay("pump"), "b.json": relay("fan"), "z.json": definitionOf("Relay", onlyV1)} {
		check(t, os.WriteFile(filepath.Join(config.ManifestDir, name), []byte(text), 0o600))
	}
	c := start(t, config)
	c.awaitCode(http.StatusOK, relays+"/pump")
	c.awaitCode(http.StatusOK, relays+"/fan")
	kept := c.get(relays + "/fan")
	c.stop()

	check(t, os.Remove(filepath.Join(config.ManifestDir, "a.json")))
	c = start(t, config)
	c.awaitCode(http.StatusNotFound, relays+"/pump")
	equal(t, "version of what stays", c.get(relays+"/fan").version(), kept.version())
}

func TestManifestsPruneNoDefinitionThatHasOtherObjects(t *testing.T) {
	t.Parallel()
	config := server.Config{ManifestDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	file := filepath.Join(config.ManifestDir, "all.yaml")
	check(t, os.WriteFile(file, []byte(definitionOf("Relay", onlyV1)+"\n---\n"+relay("filed")), 0o600))
	c := start(t, config)
	c.awaitCode(http.StatusOK, relays+"/filed")
	c.create(relays, relay("mine"))
	check(t, os.WriteFile(file, []byte("# nothing"), 0o600))
	c.awaitCode(http.StatusNotFound, relays+"/filed") // definitions have their turn first
	c.get(relays + "/mine")
	c.remove(relays + "/mine")
	c.awaitCode(http.StatusNotFound, relayDefinition)
}
