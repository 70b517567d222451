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
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
)

// holders have one credential of each kind that is kept, and one that is revoked.
type holders struct {
	authority     signer
	kept, revoked map[string]string
}

func (h *holders) issue(c *cluster) {
	const pod = `{"metadata":{"name":%q},"spec":{"containers":[{"name":"c","image":"app:1"}]}}`
	h.kept, h.revoked = map[string]string{}, map[string]string{}
	inviter := c.inviter()
	for name, tokens := range map[string]map[string]string{"kept": h.kept, "revoked": h.revoked} {
		boundTo := func(kind string) string {
			return c.accountToken("default", fmt.Sprintf(`"boundObjectRef":{"apiVersion":"v1","kind":%q,"name":%q}`, kind, name))
		}
		c.create(accounts, named(name))
		c.create(ownSecrets, named(name))
		c.create(pods, fmt.Sprintf(pod, name))
		tokens["a named token"], tokens["an account's token"] = c.user(name).config.BearerToken, c.accountToken(name, "")
		tokens["a token bound to a Secret"], tokens["a token bound to a Pod"] = boundTo("Secret"), boundTo("Pod")
		tokens["a board"] = inviter.enrol(name).config.BearerToken
	}
	c.create(roleBindings, bindingOf("lent", "view", "kept"))
}

func (h *holders) revoke(c *cluster) {
	for _, collection := range []string{namedTokens, accounts, ownSecrets, pods, nodes} {
		c.remove(collection + "/revoked")
	}
	c.create(ownSecrets, named("revoked")) // another of the same name
	c.patch(ownSecrets+"/kept", `{"data":{"v":"eA=="}}`)
	c.remove(roleBindings + "/lent")
	c.create(revocations, `{"metadata":{"name":"revoked"},"spec":{"user":"revoked"}}`)
}

// expect checks that the kept credentials work, and that the revoked ones get a code.
func (h *holders) expect(c *cluster, code int) {
	c.t.Helper()
	for kind := range h.kept {
		equal(c.t, kind+" that was kept", must(c.withToken(h.kept[kind]).try(http.MethodGet, "/api", "")).code, http.StatusOK)
		equal(c.t, kind+" that was revoked", must(c.withToken(h.revoked[kind]).try(http.MethodGet, "/api", "")).code, code)
	}
	c.withCertificate(h.authority.certify("kept")).read("/api")
	c.withCertificate(h.authority.certify("revoked")).expect(code, http.MethodGet, "/api", "")
}

func rotateAdminToken(t *testing.T, dataDir string) (token string) {
	dir := must(datadir.Open(dataDir))
	check(t, credentials.Rotate(t.Context(), dir, "https://127.0.0.1:1"))
	check(t, dir.Unlock())
	return string(must(os.ReadFile(dir.Path(datadir.AdminToken))))
}

func copyOfDirectory(t *testing.T, dir string) string {
	copied := t.TempDir()
	for name, content := range filesUnder(t, dir) {
		if !strings.HasSuffix(name, "-reserve") { // it is large, and holds nothing
			check(t, os.WriteFile(filepath.Join(copied, name), []byte(content), 0o600))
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
	aboutSQLite(t)
	t.Parallel()
	h, source := holders{authority: newSigner()}, t.TempDir()
	alone, accompanied := filepath.Join(t.TempDir(), "old"), filepath.Join(t.TempDir(), "old")
	newer := filepath.Join(filepath.Dir(accompanied), "newer")
	serve := func(t *testing.T, dir string) *cluster {
		return start(t, server.Config{DataDir: dir, ClientCAFile: h.authority.file(t)})
	}
	c := serve(t, source)
	h.issue(c)
	mustOperate(t, "backup", source, alone)
	check(t, os.Link(alone, accompanied))
	h.revoke(c)
	c.stop()
	oldAdmin, newAdmin := c.config.BearerToken, rotateAdminToken(t, source)
	mustOperate(t, "backup", source, newer)

	spoil := func(name string, change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, dir string) {
			path := filepath.Join(dir, name)
			check(t, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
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
			mustOperate(t, "restore", dir, "--force", alone)
			check(t, os.RemoveAll(dir+"/before-restore-1"))
		},
	} {
		t.Run("over a directory "+name, func(t *testing.T) {
			dir := copyOfDirectory(t, source)
			prepare(t, dir)
			out := mustOperate(t, "restore", dir, "--force", alone)
			wantListed(t, out, "stay so", `token "revoked"`, `board "revoked"`, `certificates of the user "revoked"`, "administrator's token")
			mustOperate(t, "check", dir)
			c := serve(t, dir)
			h.expect(c, http.StatusUnauthorized)
			equal(t, "the administrator's token", c.config.BearerToken, newAdmin)
			c.expect(http.StatusNotFound, http.MethodGet, nodes+"/revoked", "")
			c.withToken(c.accountToken("revoked", "")).read("/api") // the account is back
		})
	}
	t.Run("on a blank card, beside a newer backup", func(t *testing.T) {
		dir := t.TempDir()
		out := mustOperate(t, "restore", dir, accompanied)
		wantListed(t, out, "now valid", `token "kept"`)
		wantListed(t, out, "stay so", `RoleBinding "default/lent"`)
		c := serve(t, dir)
		h.expect(c, http.StatusUnauthorized)
		equal(t, "the administrator's token", c.config.BearerToken, newAdmin)
	})
	t.Run("but lists what it revives on a blank card, until it learns better", func(t *testing.T) {
		dir := t.TempDir()
		wantListed(t, mustOperate(t, "restore", dir, alone), "now valid", "administrator's token", "client certificate",
			`token "revoked"`, `board "revoked"`, `join token "invitation"`, `ServiceAccount "default/revoked"`)
		c := serve(t, dir)
		h.expect(c, http.StatusOK)
		equal(t, "the administrator's token", c.config.BearerToken, oldAdmin)
		c.stop()
		lone := filepath.Join(t.TempDir(), "newer")
		check(t, os.Link(newer, lone))
		mustOperate(t, "restore", dir, "--force", lone)
		equal(t, "the administrator's token", serve(t, dir).config.BearerToken, newAdmin)
	})
	t.Run("unless it is told to, which then holds", func(t *testing.T) {
		dir, again := copyOfDirectory(t, source), filepath.Join(t.TempDir(), "again")
		wantListed(t, mustOperate(t, "restore", dir, "--force", "--revive-revoked", alone), "now valid", `token "revoked"`)
		mustOperate(t, "backup", dir, again)
		mustOperate(t, "restore", dir, "--force", again)
		h.expect(serve(t, dir), http.StatusOK)
	})
	t.Run("and believes no file that another user has left beside the backup", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("needs root")
		}
		// It is of the same database, but with another CA, as anybody could make it.
		other, shared := copyOfDirectory(t, source), t.TempDir()
		for name, content := range must(credentials.NewFiles()) {
			check(t, os.WriteFile(filepath.Join(other, name), content, 0o600))
		}
		check(t, os.Link(alone, shared+"/old"))
		mustOperate(t, "backup", other, shared+"/other")
		wantListed(t, mustOperate(t, "restore", t.TempDir(), shared+"/old"), "stay so", "the CA in the backup")
		check(t, os.Chown(shared+"/other", 54321, 54321))
		equal(t, "it is believed", strings.Contains(mustOperate(t, "restore", t.TempDir(), shared+"/old"), "stay so"), false)
	})
}

func TestARestoreTakesNothingForRevokedThatWasOnlyUnknown(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, first, second := t.TempDir(), filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second")
	c := start(t, server.Config{DataDir: dir})
	c.create(revocations, `{"metadata":{"name":"lifted"},"spec":{"user":"ann"}}`)
	mustOperate(t, "backup", dir, first)
	c.remove(revocations + "/lifted")
	tokens := []string{c.user("ann").config.BearerToken, c.inviter().enrol("board").config.BearerToken, c.accountToken("default", "")}
	stolen := c.user("stolen").config.BearerToken
	mustOperate(t, "backup", dir, second)
	c.remove(namedTokens + "/stolen")
	c.stop()
	restoreSecond := func() {
		t.Helper()
		mustOperate(t, "restore", dir, "--force", second)
		c = start(t, server.Config{DataDir: dir})
		for _, token := range tokens {
			c.withToken(token).read("/api")
		}
		c.withToken(stolen).isRefused(http.StatusUnauthorized, "/api") // only the first directory that was set aside knows
		equal(t, "revocations", len(c.get(revocations).Items), 0)
		c.stop()
	}
	mustOperate(t, "restore", dir, "--force", first) // the wrong one
	restoreSecond()

	for _, name := range []string{"coracle.db", "served", "admin.kubeconfig"} {
		check(t, os.Remove(filepath.Join(dir, name)))
	}
	c = start(t, server.Config{DataDir: dir}) // empty, with the same keys
	for i := range 30 {
		c.create(configMaps, named(fmt.Sprint("past-the-backup-", i)))
	}
	c.stop()
	restoreSecond()
}

func TestARestoreOverAnOldCopyTrustsNeitherAdminToken(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	start(t, server.Config{DataDir: dir}).stop()
	image := copyOfDirectory(t, dir)
	old, rotated := string(must(os.ReadFile(dir+"/admin.token"))), rotateAdminToken(t, dir)
	c := start(t, server.Config{DataDir: dir})
	c.create(configMaps, named("later"))
	mustOperate(t, "backup", dir, file)
	equal(t, "it says so", strings.Contains(mustOperate(t, "restore", image, "--force", file), "there is a new one"), true)
	c = start(t, server.Config{DataDir: image})
	for _, token := range []string{old, rotated} {
		c.withToken(token).isRefused(http.StatusUnauthorized, "/api")
	}
}

func TestARevocationIsBackedUpAtOnce(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), BackupDir: t.TempDir()}
	c := start(t, config)
	c.user("ann")
	c.create(accounts, named("robot"))
	c.inviter().enrol("board")
	var last string
	awaitBackup := func(after string) {
		t.Helper()
		eventually(t, "there is one new backup after "+after, func() bool {
			files := must(filepath.Glob(config.BackupDir + "/*"))
			return len(files) == 1 && files[0] != last && strings.HasSuffix(files[0], ".backup")
		})
		last = must(filepath.Glob(config.BackupDir + "/*"))[0]
	}
	for _, path := range []string{namedTokens + "/ann", accounts + "/robot"} {
		c.remove(path)
		awaitBackup(path)
	}
	c.create(revocations, `{"metadata":{"name":"bob"},"spec":{"user":"bob"}}`)
	awaitBackup("a certificate's revocation")
	c.remove(nodes + "/board")
	c.stop()
	awaitBackup("a removal just before the stop")
	token := rotateAdminToken(t, config.DataDir)
	start(t, config)
	awaitBackup("a rotation")

	dir := t.TempDir()
	mustOperate(t, "restore", dir, last)
	c = start(t, server.Config{DataDir: dir})
	equal(t, "the administrator's token", c.config.BearerToken, token)
	equal(t, "Nodes", len(c.get(nodes).Items), 0)
}

func TestAClusterThatMovesBackKeepsTheTokenThatItGotElsewhere(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	home, away, file := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "saved")
	start(t, server.Config{DataDir: home}).stop()
	mustOperate(t, "backup", home, file)
	mustOperate(t, "restore", away, file)
	rotated := rotateAdminToken(t, away)
	mustOperate(t, "backup", away, file)
	mustOperate(t, "restore", home, "--force", file)
	equal(t, "the administrator's token", start(t, server.Config{DataDir: home}).config.BearerToken, rotated)
}

func TestWhatADatabaseHasLostDoesNotCountAsRevoked(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	start(t, server.Config{DataDir: dir}).stop()
	image := copyOfDirectory(t, dir)
	c := start(t, server.Config{DataDir: dir})
	token := c.user("ann").config.BearerToken
	mustOperate(t, "backup", dir, file)
	// The copy moves its revisions past those of the backup when it starts.
	start(t, server.Config{DataDir: image, Logger: slog.New(slog.DiscardHandler)}).stop()
	mustOperate(t, "restore", image, "--force", file)
	equal(t, "the user", start(t, server.Config{DataDir: image}).withToken(token).whoami(), "ann")
}

func TestADamagedLedgerRevivesNothingAndStopsNoBackup(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	c := start(t, server.Config{DataDir: dir})
	c.inviter().enrol("removed")
	c.create(accounts, named("robot"))
	token := c.accountToken("robot", "")
	mustOperate(t, "backup", dir, file)
	c.remove(accounts + "/robot")
	c.remove(nodes + "/removed")
	c.stop()
	mustOperate(t, "restore", dir, "--force", file)
	spoiled := strings.NewReplacer(`"joinToken"`, `"joinTokem"`, `"deleted":`, `"dileted":`).
		Replace(string(must(os.ReadFile(dir + "/coracle.db"))))
	check(t, os.WriteFile(dir+"/coracle.db", []byte(spoiled), 0o600))
	wantRefusal(t, "checksum", "check", dir)

	c = start(t, server.Config{DataDir: dir, Logger: slog.New(slog.DiscardHandler)})
	c.withToken(token).isRefused(http.StatusUnauthorized, "/api")
	refusal := c.asBoard("removed").expect(http.StatusUnauthorized, http.MethodGet, agentPath, "", "Coracle-Joined: true")
	equal(t, "reason", refusal.object().Reason, "Unauthorized")
	mustOperate(t, "backup", dir, file)
	eventually(t, "a new token works", func() bool {
		return must(c.withToken(c.accountToken("robot", "")).try(http.MethodGet, "/api", "")).code == http.StatusOK
	})
}
