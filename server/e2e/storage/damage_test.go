package storage

import (
	"bytes"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func directoryWith(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		e2e.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func TestADamagedDatabaseIsNamedAndLeftAloneUntilItIsRestored(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	const name = "coracle.db"
	source, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	c := e2e.Start(t, server.Config{DataDir: source})
	c.Create(e2e.ConfigMaps, e2e.WithData("a", strings.Repeat("x", 20_000)))
	e2e.MustRunOffline(t, "backup", source, file)
	crashed := e2e.FilesUnder(t, source)
	c.Stop()
	stopped := e2e.FilesUnder(t, source)
	whole := stopped[name]
	with := func(files map[string]string, content string, without ...string) map[string]string {
		files = maps.Clone(files)
		files[name] = content
		for _, gone := range append(without, name+"-reserve") {
			delete(files, gone)
		}
		return files
	}
	for damage, files := range map[string]map[string]string{
		"empty":                      with(stopped, ""),
		"empty beside its WAL":       with(crashed, ""),
		"cut at a page":              with(stopped, whole[:4096]),
		"cut within the last page":   with(stopped, whole[:len(whole)-100]),
		"garbage at the start":       with(stopped, strings.Repeat("?", 100)+whole[100:]),
		"zeros beside its WAL":       with(crashed, string(make([]byte, 4096))),
		"another program's":          with(stopped, whole[:68]+"else"+whole[72:]),
		"without a table":            with(stopped, strings.ReplaceAll(whole, "state", "stale")),
		"gone":                       with(stopped, "", name),
		"gone with the kubeconfig":   with(stopped, "", name, "admin.kubeconfig"),
		"gone from an older release": with(stopped, "", name, "served"),
		"gone but for its WAL":       with(crashed, "", name, "served", "admin.kubeconfig"),
	} {
		t.Run(damage, func(t *testing.T) {
			dir := directoryWith(t, files)
			for _, says := range []string{filepath.Join(dir, name), "coracle restore --data-dir " + dir} {
				e2e.WantStartError(t, server.Config{DataDir: dir, Listen: "127.0.0.1:0"}, says)
				wantRefusal(t, says, "check", dir)
				wantRefusal(t, says, "backup", dir, dir+"/saved")
			}
			wantUnchanged(t, dir, files)
			e2e.MustRunOffline(t, "restore", dir, "--force", file)
			e2e.Start(t, server.Config{DataDir: dir}).Get(e2e.ConfigMaps + "/a")
		})
	}
}

func TestAFirstStartThatWasCutShortStartsAgain(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	source := t.TempDir()
	e2e.Start(t, server.Config{DataDir: source}).Stop()
	whole, made := e2e.FilesUnder(t, source), map[string]string{}
	for _, next := range []string{"ca.key", "ca.crt", "admin.token", e2e.EncryptionKeyFile, "coracle.db", "served", "admin.kubeconfig"} {
		dir := directoryWith(t, made)
		e2e.Check(t, os.WriteFile(filepath.Join(dir, next+".new"), []byte("torn"), 0o600))
		e2e.Start(t, server.Config{DataDir: dir}).Stop()
		made[next] = whole[next]
	}
}

func TestABadPageThatIsFoundLateIsReportedWithTheWayBack(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	source := t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: source})
	c.Create(e2e.ConfigMaps, e2e.WithData("a", strings.Repeat("x", 20_000)))
	c.Create(e2e.Nodes, e2e.Named("last"))
	c.Stop()
	files := e2e.FilesUnder(t, source)
	page := strings.Index(files["coracle.db"], strings.Repeat("x", 1020)) / 1024 * 1024
	files["coracle.db"] = files["coracle.db"][:page] + strings.Repeat("\xff", 1024) + files["coracle.db"][page+1024:]
	dir := directoryWith(t, files)
	says := "coracle restore --data-dir " + dir
	wantRefusal(t, says, "check", dir)

	var log bytes.Buffer
	running := e2e.Must(server.Start(t.Context(), server.Config{
		DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(&log, nil)),
	}))
	defer running.Close()
	c = e2e.Connect(t, running.Kubeconfig())
	c.Expect(http.StatusInternalServerError, http.MethodGet, e2e.ConfigMaps+"/a", "")
	c.Get(e2e.Nodes + "/last")
	wantRefusal(t, says, "check", dir)
	wantRefusal(t, says, "backup", dir, filepath.Join(t.TempDir(), "saved"))
	c.HTTP.CloseIdleConnections()
	e2e.Check(t, running.Close())
	if first, _, _ := strings.Cut(log.String(), "\n"); !strings.Contains(first, says) || !strings.Contains(first, dir+"/coracle.db") {
		t.Errorf("the failed request logged %q", first)
	}
}
