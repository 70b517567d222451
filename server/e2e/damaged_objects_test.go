package e2e

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

// damageable is a server whose database a test changes while it is stopped.
type damageable struct {
	*cluster
	config server.Config
	log    *transcript
}

func startDamageable(t *testing.T, config server.Config) *damageable {
	aboutSQLite(t)
	t.Parallel()
	d := &damageable{config: config, log: new(transcript)}
	d.config.DataDir, d.config.Logger = t.TempDir(), slog.New(slog.NewTextHandler(d.log, nil))
	d.cluster = start(t, d.config)
	return d
}

// restartWithout changes a letter in each text, wherever the database has it. The bodies stay valid JSON.
func (d *damageable) restartWithout(texts ...string) {
	d.t.Helper()
	d.stop()
	path := filepath.Join(d.config.DataDir, "coracle.db")
	content := must(os.ReadFile(path))
	for _, text := range texts {
		equal(d.t, "the database has "+text, bytes.Contains(content, []byte(text)), true)
		content = bytes.ReplaceAll(content, []byte(text), []byte(text[:len(text)-1]+"X"))
	}
	check(d.t, os.WriteFile(path, content, 0o600))
	d.cluster = start(d.t, d.config)
}

func (d *damageable) isDamaged(path string) {
	d.t.Helper()
	equal(d.t, "the reason", d.expect(http.StatusInternalServerError, http.MethodGet, path, "").object().Reason, "StorageReadError")
}

// marked returns an object that restartWithout(markedText) damages.
func marked(name string, members ...string) string {
	metadata := fmt.Sprintf(`"metadata":{"name":%q,"annotations":{"a":%q}}`, name, markedText)
	return "{" + strings.Join(append(members, metadata), ",") + "}"
}

const markedText = "spoil-me"

func TestADamagedObjectIsLeftOutNamedAndCanBeDeletedOrReplaced(t *testing.T) {
	d := startDamageable(t, server.Config{})
	owner := d.create(configMaps, marked("replaced"))
	d.create(configMaps, `{"metadata":{"name":"dependent",`+ownedBy(owner)+`}}`)
	d.create(configMaps, marked("applied"))
	gone := d.create(configMaps, marked("deleted"))
	d.create(configMaps, `{"metadata":{"name":"collected",`+ownedBy(gone)+`}}`)
	const address = `"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}`
	d.create(services, marked("web", address))
	d.restartWithout(markedText)

	d.isDamaged(configMaps + "/replaced")
	d.expect(http.StatusInternalServerError, http.MethodPatch, configMaps+"/replaced", `{"data":{"a":"b"}}`, mergePatch)
	d.expect(http.StatusConflict, http.MethodPost, configMaps, named("replaced"))
	d.expect(http.StatusBadRequest, http.MethodDelete, configMaps+"/replaced?propagationPolicy=Orphan", "")
	list := d.read(configMaps)
	equal(t, "objects and warnings", fmt.Sprint(len(list.object().Items), len(list.header.Values("Warning"))), "2 3")
	d.expect(http.StatusOK, http.MethodGet, configMaps, "", "Accept: application/vnd.kubernetes.protobuf")
	d.watchHTTP(configMaps+"?watch=true").expect("ADDED", "dependent")

	d.read("/readyz")
	const name = `"configmaps default/replaced"`
	probe := func(c *cluster) string {
		return string(c.expect(http.StatusInternalServerError, http.MethodGet, "/readyz/database", "").body)
	}
	equal(t, "who is told the names", fmt.Sprint(strings.Contains(probe(d.cluster), name), strings.Contains(probe(d.withToken("")), name)), "true false")
	equal(t, "lines that name it", strings.Count(d.log.String(), "configmaps default/replaced"), 1)
	wantRefusal(t, "does not match its checksum", "check", d.config.DataDir)

	d.expect(http.StatusOK, http.MethodPut, configMaps+"/replaced?dryRun=All", withData("replaced", "new"))
	d.isDamaged(configMaps + "/replaced")
	equal(t, "the UID", d.expect(http.StatusOK, http.MethodPut, configMaps+"/replaced", withData("replaced", "new")).object().Metadata.UID, owner.Metadata.UID)
	d.expect(http.StatusOK, http.MethodPatch, configMaps+"/applied?fieldManager=me",
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"applied"}}`, "Content-Type: application/apply-patch+yaml")
	d.expect(http.StatusOK, http.MethodPut, services+"/web", `{"metadata":{"name":"web"},`+address+`}`)
	d.remove(configMaps + "/deleted")
	d.awaitCode(http.StatusNotFound, configMaps+"/collected")
	d.get(configMaps + "/dependent")
	d.read("/readyz/database")
	mustOperate(t, "check", d.config.DataDir)
	mustOperate(t, "backup", d.config.DataDir, filepath.Join(t.TempDir(), "saved"))
}

func TestADamagedObjectGrantsNothingAndTakesNoOtherRightAway(t *testing.T) {
	authority := newSigner()
	d := startDamageable(t, server.Config{ClientCAFile: authority.file(t)})
	ann, bob := d.user("ann").config.BearerToken, d.user("bob").config.BearerToken
	d.create(roleBindings, bindingOf("ann", "view", "ann"))
	d.create(roleBindings, bindingOf("bob", "view", "bob"))
	d.patch(roleBindings+"/bob", marked("bob"))
	d.create(revocations, marked("eve", `"spec":{"user":"eve"}`))
	hooks := serveHooks(t, func(call *hookCall) { call.deny(nil) })
	d.create(validatingHooks, marked("guard", `"webhooks":[`+hooks.hook("guard", "CREATE", "secrets")+`]`))
	d.create("/api/v1/namespaces/default/pods", `{"metadata":{"name":"p"},"spec":{"containers":[{"name":"c","image":"i"}]}}`)
	d.expect(http.StatusOK, http.MethodPatch, "/api/v1/namespaces/default/pods/p/status", `{"status":{"phase":"Running"}}`, mergePatch)
	d.create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", marked("all", `"spec":{"selector":{},"minAvailable":1}`))
	d.restartWithout(markedText)

	d.withToken(ann).read(configMaps)
	d.withToken(bob).isRefused(http.StatusForbidden, configMaps)
	d.withCertificate(authority.certify("eve")).isRefused(http.StatusUnauthorized, "/api")
	d.withCertificate(authority.certify("dan")).read("/api")
	d.expect(http.StatusInternalServerError, http.MethodPost, ownSecrets, named("a"))
	d.create(configMaps, named("a"))
	d.expect(http.StatusInternalServerError, http.MethodPost, "/api/v1/namespaces/default/pods/p/eviction",
		`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"p"}}`)

	d.remove(validatingHooks + "/guard")
	d.create(ownSecrets, named("a"))
	d.expect(http.StatusOK, http.MethodPut, roleBindings+"/bob", bindingOf("bob", "view", "bob"))
	d.withToken(bob).read(configMaps)
}

func TestDamageToWhatTheServerItselfReadsStopsNoStart(t *testing.T) {
	d := startDamageable(t, server.Config{})
	d.defineRelays(onlyV1)
	d.create(relays, relay("kept"))
	d.create("/api/v1/namespaces", named("shop"))
	d.create("/api/v1/namespaces/shop/configmaps", named("inside"))
	inviter := d.inviter().config.BearerToken
	d.withToken(inviter).enrol("board-1")
	paths := []string{
		"/api/v1/namespaces/kube-system", "/api/v1/namespaces/shop", accounts + "/default", services + "/kubernetes",
		clusterRoles + "/view", clusterBindings + "/system:discovery", relayDefinition, nodes + "/board-1", namedTokens + "/ann",
	}
	d.user("ann")
	for _, path := range paths {
		d.patch(path, `{"metadata":{"annotations":{"a":"`+markedText+`"}}}`)
	}
	d.restartWithout(markedText)
	for _, path := range paths {
		d.isDamaged(path)
	}
	d.create(configMaps, named("a"))
	d.withToken(inviter).enrol("board-2").reporting(`{}`)
	d.awaitReady("board-2", "True")
	describesRelays := func() bool {
		return bytes.Contains(d.expect(http.StatusOK, http.MethodGet, "/openapi/v2", "").body, []byte("/relays"))
	}
	equal(t, "OpenAPI has the damaged definition", describesRelays(), false)

	d.expect(http.StatusOK, http.MethodPut, relayDefinition, definitionOf("Relay", onlyV1))
	d.awaitCode(http.StatusOK, relays+"/kept")
	eventually(t, "OpenAPI has the new definition", describesRelays)
	d.remove("/api/v1/namespaces/shop")
	d.awaitCode(http.StatusNotFound, "/api/v1/namespaces/shop")
	d.isRefused(http.StatusNotFound, "/api/v1/namespaces/shop/configmaps/inside")
	for _, path := range []string{accounts + "/default", services + "/kubernetes", clusterRoles + "/view"} {
		d.remove(path)
		d.awaitCode(http.StatusOK, path)
	}
	for line := range strings.Lines(d.log.String()) {
		if !strings.Contains(line, "an object is damaged") && !strings.Contains(line, "past versions") {
			t.Errorf("the server logged: %s", line)
		}
	}
}

func TestAServerWhoseDatabaseIsDeletedRefusesWritesAndCanBeSaved(t *testing.T) {
	d := startDamageable(t, server.Config{})
	d.create(configMaps, named("before"))
	check(t, os.Remove(filepath.Join(d.config.DataDir, "coracle.db")))
	const says = "coracle.db was deleted or replaced"
	for _, got := range []reply{
		d.expect(http.StatusInternalServerError, http.MethodGet, "/readyz", ""),
		d.expect(http.StatusServiceUnavailable, http.MethodPost, configMaps, named("after")),
	} {
		equal(t, "the reply names the file", strings.Contains(string(got.body), says), true)
	}
	d.log.await(t, says)
	wantRefusal(t, says, "check", d.config.DataDir)
	file := filepath.Join(t.TempDir(), "saved")
	mustOperate(t, "backup", d.config.DataDir, file)
	d.stop()
	mustOperate(t, "restore", d.config.DataDir, "--force", file)
	start(t, server.Config{DataDir: d.config.DataDir}).get(configMaps + "/before")
}

func TestAnEncryptionKeyThatIsDeletedOrReplacedIsPutBack(t *testing.T) {
	d := startDamageable(t, server.Config{})
	d.createCanary()
	path := filepath.Join(d.config.DataDir, keyName)
	for _, mishap := range []func() error{
		func() error { return os.Remove(path) },
		func() error { return os.WriteFile(path, []byte(strings.Repeat("0123", 16)), 0o600) },
	} {
		check(t, mishap())
		d.stop()
		d.cluster = start(t, d.config)
		d.wantCanary()
	}
	equal(t, "lines in the log", strings.Count(d.log.String(), "has been put back"), 2)
}
