package storage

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

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func wantRefusal(t *testing.T, says, command, dir string, args ...string) {
	t.Helper()
	if _, err := e2e.RunOffline(t, command, dir, args...); err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("%s %q: got %v, want an error that says %q", command, args, err, says)
	}
}

func wantUnchanged(t *testing.T, dir string, before map[string]string) {
	t.Helper()
	if after := e2e.FilesUnder(t, dir); !maps.Equal(after, before) {
		t.Fatalf("the files %v changed; now there are %v", slices.Sorted(maps.Keys(before)), slices.Sorted(maps.Keys(after)))
	}
}

func TestAnInformerConvergesEachTimeThatOneBackupIsRestored(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config, file := server.Config{DataDir: t.TempDir()}, filepath.Join(t.TempDir(), "saved")
	c := e2e.Start(t, config)
	config.Listen = c.Address()
	saved := c.Create(e2e.ConfigMaps, e2e.WithData("a", "saved"))
	e2e.MustRunOffline(t, "backup", config.DataDir, file)
	e2e.Equal(t, "mode", e2e.Must(os.Stat(file)).Mode(), 0o600)

	for _, where := range []string{"in place", "blank"} {
		awaitCache, stopInformer := c.InformOnConfigMaps() // a new one, since each failure doubles an informer's pauses
		awaitCache("a=saved")
		c.Patch(e2e.ConfigMaps+"/a", `{"data":{"v":"lost"}}`)
		last := c.Create(e2e.ConfigMaps, e2e.WithData("b", "lost"))
		awaitCache("a=lost b=lost")
		c.Stop()
		args := []string{"--force", file}
		if where == "blank" {
			config.DataDir, args = filepath.Join(t.TempDir(), "new"), args[1:]
		}
		e2e.Equal(t, "the warning", strings.Contains(e2e.MustRunOffline(t, "restore", config.DataDir, args...), "revoked"), true)
		e2e.MustRunOffline(t, "check", config.DataDir)
		c = e2e.Start(t, config)
		e2e.Equal(t, "the object's version", c.Get(e2e.ConfigMaps+"/a").Version(), saved.Version())
		// Without a clock, nothing orders two restores to blank directories.
		if where == "in place" || time.Now().Year() >= 2025 {
			e2e.Equal(t, "a jump", c.Get(e2e.ConfigMaps).Revision() > last.Revision(), true)
			watch := e2e.Must(c.Try(http.MethodGet, e2e.ConfigMaps+"?watch=true&resourceVersion="+last.Version(), ""))
			e2e.Equal(t, "an older watch is gone", bytes.Contains(watch.Body, []byte(`"code":410`)), true)
		}
		awaitCache("a=saved")
		stopInformer()
	}
}

func TestARestoredServerHasTheSameSelectorsOwnersAndAddresses(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config, file := server.Config{DataDir: t.TempDir(), InMemoryResources: []string{"leases"}}, filepath.Join(t.TempDir(), "saved")
	const leases = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
	const service = `{"metadata":{"name":%q},"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}}`
	c := e2e.Start(t, config)
	owner := c.Create(e2e.ConfigMaps, `{"metadata":{"name":"owner","labels":{"a":"b"}}}`)
	c.Create(e2e.ConfigMaps,
		fmt.Sprintf(`{"metadata":{"name":"owned","ownerReferences":[{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":%q}]}}`,
			owner.Metadata.UID))
	c.Create(e2e.Services, fmt.Sprintf(service, "first"))
	lease := c.Create(leases, e2e.Named("beat"))
	e2e.MustRunOffline(t, "check", config.DataDir)
	e2e.MustRunOffline(t, "backup", config.DataDir, file)

	dir := t.TempDir()
	e2e.MustRunOffline(t, "restore", dir, file)
	restored := e2e.Start(t, server.Config{DataDir: dir})
	e2e.Equal(t, "token", restored.Config.BearerToken, c.Config.BearerToken)
	e2e.Equal(t, "authority", string(restored.Config.CAData), string(c.Config.CAData))
	e2e.Equal(t, "selected", len(restored.Get(e2e.ConfigMaps+"?labelSelector=a%3Db").Items), 1)
	e2e.Equal(t, "leases", len(restored.Get(leases).Items), 0)
	e2e.Equal(t, "past the revisions in memory", restored.Create(leases, e2e.Named("beat")).Revision() > lease.Revision(), true)
	restored.Expect(http.StatusUnprocessableEntity, http.MethodPost, e2e.Services, fmt.Sprintf(service, "second"))
	restored.Delete(e2e.ConfigMaps + "/owner")
	restored.AwaitCode(http.StatusNotFound, e2e.ConfigMaps+"/owned")
}

func TestTheBackupCommandsRefuseWhatWouldLoseData(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, other := t.TempDir(), t.TempDir()
	file, absent := filepath.Join(other, "saved"), filepath.Join(other, "absent")
	c := e2e.Start(t, server.Config{DataDir: dir})
	e2e.MustRunOffline(t, "backup", dir, file)
	c.Create(e2e.Nodes, e2e.Named("later"))
	c.Expect(http.StatusUnauthorized, http.MethodGet, "/coracle/export", "", "Authorization:")
	wantRefusal(t, "already in use", "restore", dir, "--force", file)
	wantRefusal(t, "holds no keys", "restore", absent, e2e.WriteFile(t, string(c.Read("/coracle/export").Body)))
	c.Stop()

	before := e2e.FilesUnder(t, dir)
	e2e.Check(t, os.Symlink(dir, other+"/link"))
	e2e.Check(t, os.Symlink(dir+"/ca.key", other+"/key"))
	for _, own := range []string{
		dir + "/coracle.db", dir + "/coracle.db-wal", other + "/link/admin.token", other + "/link/restore.ready", other + "/key",
	} {
		wantRefusal(t, "own files", "backup", dir, own)
	}
	e2e.Check(t, syscall.Mkfifo(other+"/pipe", 0o600))
	wantRefusal(t, "not a regular file", "backup", dir, other+"/pipe")
	wantRefusal(t, "not a regular file", "restore", dir, other+"/pipe")
	wantRefusal(t, "--force", "restore", dir, file)
	wantRefusal(t, "after the flags", "restore", dir, file, "--other")
	wantRefusal(t, "is not a backup", "backup", dir, e2e.WriteFile(t, "notes"))
	whole := e2e.Must(os.ReadFile(file))
	wantRefusal(t, "cut short", "restore", dir, "--force", e2e.WriteFile(t, string(whole[:len(whole)-1])))
	wantRefusal(t, "not a Coracle backup", "restore", absent, dir+"/coracle.db")
	wantRefusal(t, "no such file", "backup", absent, file)
	wantRefusal(t, "no such file", "check", absent)
	wantRefusal(t, "holds no database", "check", other)
	_, err := os.Stat(absent)
	e2e.Equal(t, "a directory was not made", os.IsNotExist(err), true)
	e2e.MustRunOffline(t, "check", dir)
	e2e.MustRunOffline(t, "backup", dir, other+"/second")
	wantUnchanged(t, dir, before)

	e2e.Equal(t, "the place is named", strings.Contains(e2e.MustRunOffline(t, "restore", dir, file, "--force"), dir+"/before-restore-1"),
		true)
	e2e.Start(t, server.Config{DataDir: dir}).Expect(http.StatusNotFound, http.MethodGet, e2e.Nodes+"/later", "")
	e2e.Start(t, server.Config{DataDir: dir + "/before-restore-1"}).Get(e2e.Nodes + "/later")
}

func TestRootLeavesNoFileOfItsOwnInAServiceUsersDirectory(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	const user = 54321
	source, dir := t.TempDir(), t.TempDir()
	e2e.Start(t, server.Config{DataDir: source}).Stop()
	e2e.MustRunOffline(t, "backup", source, source+"/saved")
	e2e.Check(t, os.Chown(dir, user, user))
	e2e.MustRunOffline(t, "restore", dir, source+"/saved")
	e2e.MustRunOffline(t, "restore", dir, "--force", source+"/saved")
	e2e.MustRunOffline(t, "check", dir)
	e2e.MustRunOffline(t, "backup", dir, dir+"/saved")
	e2e.Check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		e2e.Check(t, err)
		e2e.Equal(t, "owner of "+path, info.Sys().(*syscall.Stat_t).Uid, user)
		return nil
	}))
}
