package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server"
	servercli "github.com/coracle/coracle/server/cli"
)

// operate runs backup, restore or check on a directory, and returns all that it printed.
func operate(t *testing.T, command, dir string, args ...string) (string, error) {
	var out bytes.Buffer
	app := &cli.App{Writer: &out, ErrWriter: &out, HideHelp: true, HideVersion: true, Commands: []*cli.Command{servercli.Backup(), servercli.Restore(), servercli.Check()}}
	for _, c := range app.Commands {
		c.HideHelp = true // the library shares its help flag between parallel tests
	}
	err := app.RunContext(t.Context(), append([]string{"coracle", command, "--data-dir", dir}, args...))
	return out.String(), err
}

func mustOperate(t *testing.T, command, dir string, args ...string) string {
	t.Helper()
	out, err := operate(t, command, dir, args...)
	check(t, err)
	equal(t, "progress without a terminal", strings.ContainsAny(out, "\r\x1b"), false)
	return out
}

func wantRefusal(t *testing.T, says, command, dir string, args ...string) {
	t.Helper()
	if _, err := operate(t, command, dir, args...); err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("%s %q: got %v, want an error that says %q", command, args, err, says)
	}
}

func filesUnder(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = string(must(os.ReadFile(filepath.Join(dir, name))))
		}
		return err
	}))
	return files
}

func wantUnchanged(t *testing.T, dir string, before map[string]string) {
	t.Helper()
	if after := filesUnder(t, dir); !maps.Equal(after, before) {
		t.Fatalf("the files %v changed; now there are %v", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
}

func TestAnInformerConvergesEachTimeThatOneBackupIsRestored(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config, file := server.Config{DataDir: t.TempDir()}, filepath.Join(t.TempDir(), "saved")
	c := start(t, config)
	config.Listen = c.address()
	saved := c.create(configMaps, withData("a", "saved"))
	mustOperate(t, "backup", config.DataDir, file)
	equal(t, "mode", must(os.Stat(file)).Mode(), 0o600)

	for _, where := range []string{"in place", "blank"} {
		awaitCache, stopInformer := c.informOnConfigMaps() // a new one, since each failure doubles an informer's pauses
		awaitCache("a=saved")
		c.patch(configMaps+"/a", `{"data":{"v":"lost"}}`)
		last := c.create(configMaps, withData("b", "lost"))
		awaitCache("a=lost b=lost")
		c.stop()
		args := []string{"--force", file}
		if where == "blank" {
			config.DataDir, args = filepath.Join(t.TempDir(), "new"), args[1:]
		}
		equal(t, "the warning", strings.Contains(mustOperate(t, "restore", config.DataDir, args...), "revoked"), true)
		mustOperate(t, "check", config.DataDir)
		c = start(t, config)
		equal(t, "the object's version", c.get(configMaps+"/a").version(), saved.version())
		// Without a clock, nothing orders two restores to blank directories.
		if where == "in place" || time.Now().Year() >= 2025 {
			equal(t, "a jump", c.get(configMaps).revision() > last.revision(), true)
			watch := must(c.try(http.MethodGet, configMaps+"?watch=true&resourceVersion="+last.version(), ""))
			equal(t, "an older watch is gone", bytes.Contains(watch.body, []byte(`"code":410`)), true)
		}
		awaitCache("a=saved")
		stopInformer()
	}
}

func TestARestoredServerHasTheSameSelectorsOwnersAndAddresses(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config, file := server.Config{DataDir: t.TempDir(), InMemoryResources: []string{"leases"}}, filepath.Join(t.TempDir(), "saved")
	const leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	const service = `{"metadata":{"name":%q},"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}}`
	c := start(t, config)
	owner := c.create(configMaps, `{"metadata":{"name":"owner","labels":{"a":"b"}}}`)
	c.create(configMaps, fmt.Sprintf(`{"metadata":{"name":"owned","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":%q}]}}`, owner.Metadata.UID))
	c.create(services, fmt.Sprintf(service, "first"))
	lease := c.create(leases, named("beat"))
	mustOperate(t, "check", config.DataDir)
	mustOperate(t, "backup", config.DataDir, file)

	dir := t.TempDir()
	mustOperate(t, "restore", dir, file)
	restored := start(t, server.Config{DataDir: dir})
	equal(t, "token", restored.config.BearerToken, c.config.BearerToken)
	equal(t, "authority", string(restored.config.CAData), string(c.config.CAData))
	equal(t, "selected", len(restored.get(configMaps+"?labelSelector=a%3Db").Items), 1)
	equal(t, "leases", len(restored.get(leases).Items), 0)
	equal(t, "past the revisions in memory", restored.create(leases, named("beat")).revision() > lease.revision(), true)
	restored.expect(http.StatusUnprocessableEntity, http.MethodPost, services, fmt.Sprintf(service, "second"))
	restored.remove(configMaps + "/owner")
	restored.awaitCode(http.StatusNotFound, configMaps+"/owned")
}

func TestTheBackupCommandsRefuseWhatWouldLoseData(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, other := t.TempDir(), t.TempDir()
	file, absent := filepath.Join(other, "saved"), filepath.Join(other, "absent")
	c := start(t, server.Config{DataDir: dir})
	mustOperate(t, "backup", dir, file)
	c.create(nodes, named("later"))
	c.expect(http.StatusUnauthorized, http.MethodGet, "/coracle/export", "", "Authorization:")
	wantRefusal(t, "already in use", "restore", dir, "--force", file)
	wantRefusal(t, "holds no keys", "restore", absent, writeFile(t, string(c.read("/coracle/export").body)))
	c.stop()

	before := filesUnder(t, dir)
	check(t, os.Symlink(dir, other+"/link"))
	check(t, os.Symlink(dir+"/ca.key", other+"/key"))
	for _, own := range []string{dir + "/coracle.db", dir + "/coracle.db-wal", other + "/link/admin.token", other + "/link/restore.ready", other + "/key"} {
		wantRefusal(t, "own files", "backup", dir, own)
	}
	check(t, syscall.Mkfifo(other+"/pipe", 0o600))
	wantRefusal(t, "not a regular file", "backup", dir, other+"/pipe")
	wantRefusal(t, "not a regular file", "restore", dir, other+"/pipe")
	wantRefusal(t, "--force", "restore", dir, file)
	wantRefusal(t, "after the flags", "restore", dir, file, "--other")
	wantRefusal(t, "is not a backup", "backup", dir, writeFile(t, "notes"))
	whole := must(os.ReadFile(file))
	wantRefusal(t, "cut short", "restore", dir, "--force", writeFile(t, string(whole[:len(whole)-1])))
	wantRefusal(t, "not a Coracle backup", "restore", absent, dir+"/coracle.db")
	wantRefusal(t, "no such file", "backup", absent, file)
	wantRefusal(t, "no such file", "check", absent)
	wantRefusal(t, "holds no database", "check", other)
	_, err := os.Stat(absent)
	equal(t, "a directory was not made", os.IsNotExist(err), true)
	mustOperate(t, "check", dir)
	mustOperate(t, "backup", dir, other+"/second")
	wantUnchanged(t, dir, before)

	equal(t, "the place is named", strings.Contains(mustOperate(t, "restore", dir, file, "--force"), dir+"/before-restore-1"), true)
	start(t, server.Config{DataDir: dir}).expect(http.StatusNotFound, http.MethodGet, nodes+"/later", "")
	start(t, server.Config{DataDir: dir + "/before-restore-1"}).get(nodes + "/later")
}

func TestRootLeavesNoFileOfItsOwnInAServiceUsersDirectory(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	const user = 54321
	source, dir := t.TempDir(), t.TempDir()
	start(t, server.Config{DataDir: source}).stop()
	mustOperate(t, "backup", source, source+"/saved")
	check(t, os.Chown(dir, user, user))
	mustOperate(t, "restore", dir, source+"/saved")
	mustOperate(t, "restore", dir, "--force", source+"/saved")
	mustOperate(t, "check", dir)
	mustOperate(t, "backup", dir, dir+"/saved")
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		check(t, err)
		equal(t, "owner of "+path, info.Sys().(*syscall.Stat_t).Uid, user)
		return nil
	}))
}
