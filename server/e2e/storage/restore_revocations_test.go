package storage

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
	"github.com/coracle/coracle/server/e2e"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
)

// credentialSet has one credential of each kind that is kept, and one that is revoked.
type credentialSet struct {
	authority     e2e.Signer
	kept, revoked map[string]string
}

func (h *credentialSet) issue(c *e2e.Cluster) {
	const pod = `{"metadata":{"name":%q},"spec":{"containers":[{"name":"c","image":"app:1"}]}}`
	h.kept, h.revoked = map[string]string{}, map[string]string{}
	inviter := c.WithJoinToken()
	for name, tokens := range map[string]map[string]string{"kept": h.kept, "revoked": h.revoked} {
		boundTo := func(kind string) string {
			return c.AccountToken("default", fmt.Sprintf(`"boundObjectRef":{"apiVersion":"v1","kind":%q,"name":%q}`, kind, name))
		}
		c.Create(e2e.ServiceAccounts, e2e.Named(name))
		c.Create(e2e.Secrets, e2e.Named(name))
		c.Create(e2e.Pods, fmt.Sprintf(pod, name))
		tokens["a named token"], tokens["an account's token"] = c.User(name).Config.BearerToken, c.AccountToken(name, "")
		tokens["a token bound to a Secret"], tokens["a token bound to a Pod"] = boundTo("Secret"), boundTo("Pod")
		tokens["a board"] = inviter.Join(name).Config.BearerToken
	}
	c.Create(e2e.RoleBindings, e2e.BindingOf("lent", "view", "kept"))
}

func (h *credentialSet) revoke(c *e2e.Cluster) {
	for _, collection := range []string{e2e.Tokens, e2e.ServiceAccounts, e2e.Secrets, e2e.Pods, e2e.Nodes} {
		c.Delete(collection + "/revoked")
	}
	c.Create(e2e.Secrets, e2e.Named("revoked")) // another of the same name
	c.Patch(e2e.Secrets+"/kept", `{"data":{"v":"eA=="}}`)
	c.Delete(e2e.RoleBindings + "/lent")
	c.Create(e2e.Revocations, `{"metadata":{"name":"revoked"},"spec":{"user":"revoked"}}`)
}

// expect checks that the kept credentials work, and that the revoked ones get a code.
func (h *credentialSet) expect(c *e2e.Cluster, code int) {
	c.T.Helper()
	for kind := range h.kept {
		e2e.Equal(c.T, kind+" that was kept", e2e.Must(c.WithToken(h.kept[kind]).Try(http.MethodGet, "/api", "")).Code, http.StatusOK)
		e2e.Equal(c.T, kind+" that was revoked", e2e.Must(c.WithToken(h.revoked[kind]).Try(http.MethodGet, "/api", "")).Code, code)
	}
	c.WithCertificate(h.authority.Certify("kept")).Read("/api")
	c.WithCertificate(h.authority.Certify("revoked")).Expect(code, http.MethodGet, "/api", "")
}

func rotateAdminToken(t *testing.T, dataDir string) (token string) {
	dir := e2e.Must(datadir.Open(dataDir))
	e2e.Check(t, credentials.Rotate(t.Context(), dir, "https://127.0.0.1:1"))
	e2e.Check(t, dir.Unlock())
	return string(e2e.Must(os.ReadFile(dir.Path(datadir.AdminToken))))
}

func copyOfDirectory(t *testing.T, dir string) string {
	copied := t.TempDir()
	for name, content := range e2e.FilesUnder(t, dir) {
		if !strings.HasSuffix(name, "-reserve") { // it is large, and holds nothing
			e2e.Check(t, os.WriteFile(filepath.Join(copied, name), []byte(content), 0o600))
		}
	}
	return copied
}

func wantListed(t *testing.T, out, heading string, items ...string) {
	t.Helper()
	_, list, _ := strings.Cut(out, heading)
	list, _, _ = strings.Cut(list, "\n\n")
	for _, item := range items {
		if !strings.Contains(list, item) {
			t.Fatalf("%q is not listed under %q in:\n%s", item, heading, out)
		}
	}
}

func TestARestoreRevivesNothingThatIsKnownToBeRevoked(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	h, source := credentialSet{authority: e2e.NewSigner()}, t.TempDir()
	alone, accompanied := filepath.Join(t.TempDir(), "old"), filepath.Join(t.TempDir(), "old")
	newer := filepath.Join(filepath.Dir(accompanied), "newer")
	serve := func(t *testing.T, dir string) *e2e.Cluster {
		return e2e.Start(t, server.Config{DataDir: dir, ClientCAFile: h.authority.File(t)})
	}
	c := serve(t, source)
	h.issue(c)
	e2e.MustRunOffline(t, "backup", source, alone)
	e2e.Check(t, os.Link(alone, accompanied))
	h.revoke(c)
	c.Stop()
	oldAdmin, newAdmin := c.Config.BearerToken, rotateAdminToken(t, source)
	e2e.MustRunOffline(t, "backup", source, newer)

	spoil := func(name string, change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			path := filepath.Join(dir, name)
			e2e.Check(t, os.WriteFile(path, change(e2e.Must(os.ReadFile(path))), 0o600))
		}
	}
	const page = 1024
	for name, prepare := range map[string]func(*testing.T, string){
		"that is sound":          func(*testing.T, string) {},
		"without its first page": spoil("coracle.db", func(db []byte) []byte { clear(db[:page]); return db }),
		"with a damaged token":   spoil("admin.token", func([]byte) []byte { return nil }),
		"with a damaged CA":      spoil("ca.key", func([]byte) []byte { return nil }),
		"with a damaged object": spoil("coracle.db", func(db []byte) []byte {
			return bytes.ReplaceAll(db, []byte(`{"metadata":{"name":"kube-system"`), []byte(`{"metadata":}"name":"kube-system"`))
		}),
		"that has been restored before": func(t *testing.T, dir string) {
			e2e.MustRunOffline(t, "restore", dir, "--force", alone)
			e2e.Check(t, os.RemoveAll(dir+"/before-restore-1"))
		},
	} {
		t.Run("over a directory "+name, func(t *testing.T) {
			dir := copyOfDirectory(t, source)
			prepare(t, dir)
			out := e2e.MustRunOffline(t, "restore", dir, "--force", alone)
			wantListed(t, out, "stay so", `token "revoked"`, `board "revoked"`, `certificates of the user "revoked"`,
				"administrator's token")
			e2e.MustRunOffline(t, "check", dir)
			c := serve(t, dir)
			h.expect(c, http.StatusUnauthorized)
			e2e.Equal(t, "the administrator's token", c.Config.BearerToken, newAdmin)
			c.Expect(http.StatusNotFound, http.MethodGet, e2e.Nodes+"/revoked", "")
			c.WithToken(c.AccountToken("revoked", "")).Read("/api") // the account is back
		})
	}
	t.Run("on a blank card, beside a newer backup", func(t *testing.T) {
		dir := t.TempDir()
		out := e2e.MustRunOffline(t, "restore", dir, accompanied)
		wantListed(t, out, "now valid", `token "kept"`)
		wantListed(t, out, "stay so", `RoleBinding "default/lent"`)
		c := serve(t, dir)
		h.expect(c, http.StatusUnauthorized)
		e2e.Equal(t, "the administrator's token", c.Config.BearerToken, newAdmin)
	})
	t.Run("but lists what it revives on a blank card, until it learns better", func(t *testing.T) {
		dir := t.TempDir()
		wantListed(t, e2e.MustRunOffline(t, "restore", dir, alone), "now valid", "administrator's token", "client certificate",
			`token "revoked"`, `board "revoked"`, `join token "invitation"`, `ServiceAccount "default/revoked"`)
		c := serve(t, dir)
		h.expect(c, http.StatusOK)
		e2e.Equal(t, "the administrator's token", c.Config.BearerToken, oldAdmin)
		c.Stop()
		lone := filepath.Join(t.TempDir(), "newer")
		e2e.Check(t, os.Link(newer, lone))
		e2e.MustRunOffline(t, "restore", dir, "--force", lone)
		e2e.Equal(t, "the administrator's token", serve(t, dir).Config.BearerToken, newAdmin)
	})
	t.Run("unless it is told to, which then holds", func(t *testing.T) {
		dir, again := copyOfDirectory(t, source), filepath.Join(t.TempDir(), "again")
		wantListed(t, e2e.MustRunOffline(t, "restore", dir, "--force", "--revive-revoked", alone), "now valid", `token "revoked"`)
		e2e.MustRunOffline(t, "backup", dir, again)
		e2e.MustRunOffline(t, "restore", dir, "--force", again)
		h.expect(serve(t, dir), http.StatusOK)
	})
	t.Run("and believes no file that another user has left beside the backup", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("needs root")
		}
		// It is of the same database, but with another CA, as anybody could make it.
		other, shared := copyOfDirectory(t, source), t.TempDir()
		for name, content := range e2e.Must(credentials.NewFiles()) {
			e2e.Check(t, os.WriteFile(filepath.Join(other, name), content, 0o600))
		}
		e2e.Check(t, os.Link(alone, shared+"/old"))
		e2e.MustRunOffline(t, "backup", other, shared+"/other")
		wantListed(t, e2e.MustRunOffline(t, "restore", t.TempDir(), shared+"/old"), "stay so", "the CA in the backup")
		e2e.Check(t, os.Chown(shared+"/other", 54321, 54321))
		e2e.Equal(t, "it is believed", strings.Contains(e2e.MustRunOffline(t, "restore", t.TempDir(), shared+"/old"), "stay so"), false)
	})
}

func TestARestoreTakesNothingForRevokedThatWasOnlyUnknown(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, first, second := t.TempDir(), filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	c := e2e.Start(t, server.Config{DataDir: dir})
	c.Create(e2e.Revocations, `{"metadata":{"name":"lifted"},"spec":{"user":"ann"}}`)
	e2e.MustRunOffline(t, "backup", dir, first)
	c.Delete(e2e.Revocations + "/lifted")
	tokens := []string{c.User("ann").Config.BearerToken, c.WithJoinToken().Join("board").Config.BearerToken, c.AccountToken("default", "")}
	stolen := c.User("stolen").Config.BearerToken
	e2e.MustRunOffline(t, "backup", dir, second)
	c.Delete(e2e.Tokens + "/stolen")
	c.Stop()
	restoreSecond := func() {
		t.Helper()
		e2e.MustRunOffline(t, "restore", dir, "--force", second)
		c = e2e.Start(t, server.Config{DataDir: dir})
		for _, token := range tokens {
			c.WithToken(token).Read("/api")
		}
		c.WithToken(stolen).ExpectGet(http.StatusUnauthorized, "/api") // only the first directory that was set aside knows
		e2e.Equal(t, "revocations", len(c.Get(e2e.Revocations).Items), 0)
		c.Stop()
	}
	e2e.MustRunOffline(t, "restore", dir, "--force", first) // the wrong one
	restoreSecond()

	for _, name := range []string{"coracle.db", "served", "admin.kubeconfig"} {
		e2e.Check(t, os.Remove(filepath.Join(dir, name)))
	}
	c = e2e.Start(t, server.Config{DataDir: dir}) // empty, with the same keys
	for i := range 30 {
		c.Create(e2e.ConfigMaps, e2e.Named(fmt.Sprint("past-the-backup-", i)))
	}
	c.Stop()
	restoreSecond()
}

func TestARestoreOverAnOldCopyTrustsNeitherAdminToken(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	e2e.Start(t, server.Config{DataDir: dir}).Stop()
	image := copyOfDirectory(t, dir)
	old, rotated := string(e2e.Must(os.ReadFile(dir+"/admin.token"))), rotateAdminToken(t, dir)
	c := e2e.Start(t, server.Config{DataDir: dir})
	c.Create(e2e.ConfigMaps, e2e.Named("later"))
	e2e.MustRunOffline(t, "backup", dir, file)
	e2e.Equal(t, "it says so", strings.Contains(e2e.MustRunOffline(t, "restore", image, "--force", file), "there is a new one"), true)
	c = e2e.Start(t, server.Config{DataDir: image})
	for _, token := range []string{old, rotated} {
		c.WithToken(token).ExpectGet(http.StatusUnauthorized, "/api")
	}
}

func TestARevocationIsBackedUpAtOnce(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), BackupDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.User("ann")
	c.Create(e2e.ServiceAccounts, e2e.Named("robot"))
	c.WithJoinToken().Join("board")
	var last string
	awaitBackup := func(after string) {
		t.Helper()
		e2e.Eventually(t, "there is one new backup after "+after, func() bool {
			files := e2e.Must(filepath.Glob(config.BackupDir + "/*"))
			return len(files) == 1 && files[0] != last && strings.HasSuffix(files[0], ".backup")
		})
		last = e2e.Must(filepath.Glob(config.BackupDir + "/*"))[0]
	}
	for _, path := range []string{e2e.Tokens + "/ann", e2e.ServiceAccounts + "/robot"} {
		c.Delete(path)
		awaitBackup(path)
	}
	c.Create(e2e.Revocations, `{"metadata":{"name":"bob"},"spec":{"user":"bob"}}`)
	awaitBackup("a certificate's revocation")
	c.Delete(e2e.Nodes + "/board")
	c.Stop()
	awaitBackup("a removal just before the stop")
	token := rotateAdminToken(t, config.DataDir)
	e2e.Start(t, config)
	awaitBackup("a rotation")

	dir := t.TempDir()
	e2e.MustRunOffline(t, "restore", dir, last)
	c = e2e.Start(t, server.Config{DataDir: dir})
	e2e.Equal(t, "the administrator's token", c.Config.BearerToken, token)
	e2e.Equal(t, "Nodes", len(c.Get(e2e.Nodes).Items), 0)
}

func TestAClusterThatMovesBackKeepsTheTokenThatItGotElsewhere(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	home, away, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "saved")
	e2e.Start(t, server.Config{DataDir: home}).Stop()
	e2e.MustRunOffline(t, "backup", home, file)
	e2e.MustRunOffline(t, "restore", away, file)
	rotated := rotateAdminToken(t, away)
	e2e.MustRunOffline(t, "backup", away, file)
	e2e.MustRunOffline(t, "restore", home, "--force", file)
	e2e.Equal(t, "the administrator's token", e2e.Start(t, server.Config{DataDir: home}).Config.BearerToken, rotated)
}

func TestWhatADatabaseHasLostDoesNotCountAsRevoked(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	e2e.Start(t, server.Config{DataDir: dir}).Stop()
	image := copyOfDirectory(t, dir)
	c := e2e.Start(t, server.Config{DataDir: dir})
	token := c.User("ann").Config.BearerToken
	e2e.MustRunOffline(t, "backup", dir, file)
	// The copy moves its revisions past those of the backup when it starts.
	e2e.Start(t, server.Config{DataDir: image, Logger: slog.New(slog.DiscardHandler)}).Stop()
	e2e.MustRunOffline(t, "restore", image, "--force", file)
	e2e.Equal(t, "the user", e2e.Start(t, server.Config{DataDir: image}).WithToken(token).WhoAmI(), "ann")
}

func TestADamagedLedgerRevivesNothingAndStopsNoBackup(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	c := e2e.Start(t, server.Config{DataDir: dir})
	c.WithJoinToken().Join("removed")
	c.Create(e2e.ServiceAccounts, e2e.Named("robot"))
	token := c.AccountToken("robot", "")
	e2e.MustRunOffline(t, "backup", dir, file)
	c.Delete(e2e.ServiceAccounts + "/robot")
	c.Delete(e2e.Nodes + "/removed")
	c.Stop()
	e2e.MustRunOffline(t, "restore", dir, "--force", file)
	spoiled := strings.NewReplacer(`"joinToken"`, `"joinTokem"`, `"deleted":`, `"dileted":`).
		Replace(string(e2e.Must(os.ReadFile(dir + "/coracle.db"))))
	e2e.Check(t, os.WriteFile(dir+"/coracle.db", []byte(spoiled), 0o600))
	wantRefusal(t, "checksum", "check", dir)

	c = e2e.Start(t, server.Config{DataDir: dir, Logger: slog.New(slog.DiscardHandler)})
	c.WithToken(token).ExpectGet(http.StatusUnauthorized, "/api")
	refusal := c.AsBoard("removed").Expect(http.StatusUnauthorized, http.MethodGet, e2e.AgentPath, "", "Coracle-Joined: true")
	e2e.Equal(t, "reason", refusal.Object().Reason, "Unauthorized")
	e2e.MustRunOffline(t, "backup", dir, file)
	e2e.Eventually(t, "a new token works", func() bool {
		return e2e.Must(c.WithToken(c.AccountToken("robot", "")).Try(http.MethodGet, "/api", "")).Code == http.StatusOK
	})
}
