package storage

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// marked returns an object that RestartWithDamage(e2e.MarkedText) damages.
func marked(name string, members ...string) string {
	metadata := fmt.Sprintf(`"metadata":{"name":%q,"annotations":{"a":%q}}`, name, e2e.MarkedText)
	return "{" + strings.Join(append(members, metadata), ",") + "}"
}

func TestADamagedObjectIsLeftOutNamedAndCanBeDeletedOrReplaced(t *testing.T) {
	d := e2e.StartDamageable(t, server.Config{})
	owner := d.Create(e2e.ConfigMaps, marked("replaced"))
	d.Create(e2e.ConfigMaps, `{"metadata":{"name":"dependent",`+e2e.OwnedBy(owner)+`}}`)
	d.Create(e2e.ConfigMaps, marked("applied"))
	gone := d.Create(e2e.ConfigMaps, marked("deleted"))
	d.Create(e2e.ConfigMaps, `{"metadata":{"name":"collected",`+e2e.OwnedBy(gone)+`}}`)
	const address = `"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}`
	d.Create(e2e.Services, marked("web", address))
	d.RestartWithDamage(e2e.MarkedText)

	d.ExpectDamaged(e2e.ConfigMaps + "/replaced")
	d.Expect(http.StatusInternalServerError, http.MethodPatch, e2e.ConfigMaps+"/replaced", `{"data":{"a":"b"}}`, e2e.MergePatch)
	d.Expect(http.StatusConflict, http.MethodPost, e2e.ConfigMaps, e2e.Named("replaced"))
	d.Expect(http.StatusBadRequest, http.MethodDelete, e2e.ConfigMaps+"/replaced?propagationPolicy=Orphan", "")
	list := d.Read(e2e.ConfigMaps)
	e2e.Equal(t, "objects and warnings", fmt.Sprint(len(list.Object().Items), len(list.Header.Values("Warning"))), "2 3")
	d.Expect(http.StatusOK, http.MethodGet, e2e.ConfigMaps, "", "Accept: application/vnd.kubernetes.protobuf")
	d.WatchHTTP(e2e.ConfigMaps+"?watch=true").Expect("ADDED", "dependent")

	d.Read("/readyz")
	const name = `"configmaps default/replaced"`
	probe := func(c *e2e.Cluster) string {
		return string(c.Expect(http.StatusInternalServerError, http.MethodGet, "/readyz/database", "").Body)
	}
	e2e.Equal(t, "who is told the names",
		fmt.Sprint(strings.Contains(probe(d.Cluster), name), strings.Contains(probe(d.WithToken("")), name)), "true false")
	e2e.Equal(t, "lines that name it", strings.Count(d.Log.String(), "configmaps default/replaced"), 1)
	wantRefusal(t, "does not match its checksum", "check", d.ServerConfig.DataDir)

	d.Expect(http.StatusOK, http.MethodPut, e2e.ConfigMaps+"/replaced?dryRun=All", e2e.WithData("replaced", "new"))
	d.ExpectDamaged(e2e.ConfigMaps + "/replaced")
	e2e.Equal(t, "the UID", d.Expect(http.StatusOK, http.MethodPut, e2e.ConfigMaps+"/replaced", e2e.WithData("replaced", "new")).
		Object().Metadata.UID, owner.Metadata.UID)
	d.Expect(http.StatusOK, http.MethodPatch, e2e.ConfigMaps+"/applied?fieldManager=me",
		`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"applied"}}`, "Content-Type: application/apply-patch+yaml")
	d.Expect(http.StatusOK, http.MethodPut, e2e.Services+"/web", `{"metadata":{"name":"web"},`+address+`}`)
	d.Delete(e2e.ConfigMaps + "/deleted")
	d.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/collected")
	d.Get(e2e.ConfigMaps + "/dependent")
	d.Read("/readyz/database")
	e2e.MustRunOffline(t, "check", d.ServerConfig.DataDir)
	e2e.MustRunOffline(t, "backup", d.ServerConfig.DataDir, filepath.Join(t.TempDir(), "saved"))
}

func TestADamagedObjectGrantsNothingAndTakesNoOtherRightAway(t *testing.T) {
	authority := e2e.NewSigner()
	d := e2e.StartDamageable(t, server.Config{ClientCAFile: authority.File(t)})
	ann, bob := d.User("ann").Config.BearerToken, d.User("bob").Config.BearerToken
	d.Create(e2e.RoleBindings, e2e.BindingOf("ann", "view", "ann"))
	d.Create(e2e.RoleBindings, e2e.BindingOf("bob", "view", "bob"))
	d.Patch(e2e.RoleBindings+"/bob", marked("bob"))
	d.Create(e2e.Revocations, marked("eve", `"spec":{"user":"eve"}`))
	hooks := e2e.ServeWebhooks(t, func(call *e2e.WebhookCall) { call.Deny(nil) })
	d.Create(e2e.ValidatingWebhooks, marked("guard", `"webhooks":[`+hooks.Webhook("guard", "CREATE", "secrets")+`]`))
	d.Create("/api/v1/namespaces/default/pods", `{"metadata":{"name":"p"},"spec":{"containers":[{"name":"c","image":"i"}]}}`)
	d.Expect(http.StatusOK, http.MethodPatch, "/api/v1/namespaces/default/pods/p/status", `{"status":{"phase":"Running"}}`, e2e.MergePatch)
	d.Create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", marked("all", `"spec":{"selector":{},"minAvailable":1}`))
	d.RestartWithDamage(e2e.MarkedText)

	d.WithToken(ann).Read(e2e.ConfigMaps)
	d.WithToken(bob).ExpectGet(http.StatusForbidden, e2e.ConfigMaps)
	d.WithCertificate(authority.Certify("eve")).ExpectGet(http.StatusUnauthorized, "/api")
	d.WithCertificate(authority.Certify("dan")).Read("/api")
	d.Expect(http.StatusInternalServerError, http.MethodPost, e2e.Secrets, e2e.Named("a"))
	d.Create(e2e.ConfigMaps, e2e.Named("a"))
	d.Expect(http.StatusInternalServerError, http.MethodPost, "/api/v1/namespaces/default/pods/p/eviction",
		`{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"p"}}`)

	d.Delete(e2e.ValidatingWebhooks + "/guard")
	d.Create(e2e.Secrets, e2e.Named("a"))
	d.Expect(http.StatusOK, http.MethodPut, e2e.RoleBindings+"/bob", e2e.BindingOf("bob", "view", "bob"))
	d.WithToken(bob).Read(e2e.ConfigMaps)
}

func TestDamageToWhatTheServerItselfReadsStopsNoStart(t *testing.T) {
	d := e2e.StartDamageable(t, server.Config{})
	d.DefineRelays(e2e.OnlyV1)
	d.Create(e2e.Relays, e2e.Relay("kept"))
	d.Create("/api/v1/namespaces", e2e.Named("shop"))
	d.Create("/api/v1/namespaces/shop/configmaps", e2e.Named("inside"))
	inviter := d.WithJoinToken().Config.BearerToken
	d.WithToken(inviter).Join("board-1")
	paths := []string{
		"/api/v1/namespaces/kube-system", "/api/v1/namespaces/shop", e2e.ServiceAccounts + "/default", e2e.Services + "/kubernetes",
		e2e.ClusterRoles + "/view", e2e.ClusterRoleBindings + "/system:discovery", e2e.RelayCRD,
		e2e.Nodes + "/board-1", e2e.Tokens + "/ann",
	}
	d.User("ann")
	for _, path := range paths {
		d.Patch(path, `{"metadata":{"annotations":{"a":"`+e2e.MarkedText+`"}}}`)
	}
	d.RestartWithDamage(e2e.MarkedText)
	for _, path := range paths {
		d.ExpectDamaged(path)
	}
	d.Create(e2e.ConfigMaps, e2e.Named("a"))
	d.WithToken(inviter).Join("board-2").ConnectAgent(`{}`)
	d.AwaitReady("board-2", "True")
	describesRelays := func() bool {
		return bytes.Contains(d.Expect(http.StatusOK, http.MethodGet, "/openapi/v2", "").Body, []byte("/relays"))
	}
	e2e.Equal(t, "OpenAPI has the damaged definition", describesRelays(), false)

	d.Expect(http.StatusOK, http.MethodPut, e2e.RelayCRD, e2e.CRDOf("Relay", e2e.OnlyV1))
	d.AwaitCode(http.StatusOK, e2e.Relays+"/kept")
	e2e.Eventually(t, "OpenAPI has the new definition", describesRelays)
	d.Delete("/api/v1/namespaces/shop")
	d.AwaitCode(http.StatusNotFound, "/api/v1/namespaces/shop")
	d.ExpectGet(http.StatusNotFound, "/api/v1/namespaces/shop/configmaps/inside")
	for _, path := range []string{e2e.ServiceAccounts + "/default", e2e.Services + "/kubernetes", e2e.ClusterRoles + "/view"} {
		d.Delete(path)
		d.AwaitCode(http.StatusOK, path)
	}
	for line := range strings.Lines(d.Log.String()) {
		if !strings.Contains(line, "an object is damaged") && !strings.Contains(line, "past versions") {
			t.Errorf("the server logged: %s", line)
		}
	}
}

func TestAServerWhoseDatabaseIsDeletedRefusesWritesAndCanBeSaved(t *testing.T) {
	d := e2e.StartDamageable(t, server.Config{})
	d.Create(e2e.ConfigMaps, e2e.Named("before"))
	e2e.Check(t, os.Remove(filepath.Join(d.ServerConfig.DataDir, "coracle.db")))
	const says = "coracle.db was deleted or replaced"
	for _, got := range []e2e.Reply{
		d.Expect(http.StatusInternalServerError, http.MethodGet, "/readyz", ""),
		d.Expect(http.StatusServiceUnavailable, http.MethodPost, e2e.ConfigMaps, e2e.Named("after")),
	} {
		e2e.Equal(t, "the reply names the file", strings.Contains(string(got.Body), says), true)
	}
	d.Log.Await(t, says)
	wantRefusal(t, says, "check", d.ServerConfig.DataDir)
	file := filepath.Join(t.TempDir(), "saved")
	e2e.MustRunOffline(t, "backup", d.ServerConfig.DataDir, file)
	d.Stop()
	e2e.MustRunOffline(t, "restore", d.ServerConfig.DataDir, "--force", file)
	e2e.Start(t, server.Config{DataDir: d.ServerConfig.DataDir}).Get(e2e.ConfigMaps + "/before")
}

func TestAnEncryptionKeyThatIsDeletedOrReplacedIsPutBack(t *testing.T) {
	d := e2e.StartDamageable(t, server.Config{})
	createCanary(d.Cluster)
	path := filepath.Join(d.ServerConfig.DataDir, e2e.EncryptionKeyFile)
	for _, mishap := range []func() error{
		func() error { return os.Remove(path) },
		func() error { return os.WriteFile(path, []byte(strings.Repeat("0123", 16)), 0o600) },
	} {
		e2e.Check(t, mishap())
		d.Stop()
		d.Cluster = e2e.Start(t, d.ServerConfig)
		d.WantCanary()
	}
	e2e.Equal(t, "lines in the log", strings.Count(d.Log.String(), "has been put back"), 2)
}
