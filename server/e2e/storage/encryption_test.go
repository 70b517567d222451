package storage

import (
	"database/sql"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func createCanary(c *e2e.Cluster) {
	c.Create(e2e.Secrets, fmt.Sprintf(`{"metadata":{"name":"kept","annotations":{"copy":%q}},"stringData":{"v":%[1]q}}`, e2e.Canary))
}

func wantOutput(t *testing.T, output, says string) {
	t.Helper()
	if !strings.Contains(output, says) {
		t.Fatalf("got %q, want it to say %q", output, says)
	}
}

func TestSecretsAreEncryptedUnderAKeyThatBackupsHold(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, shelf := t.TempDir(), t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir, BackupDir: shelf, BackupInterval: 50 * time.Millisecond, BackupsKept: 1000})
	watch := c.WatchHTTP(e2e.Secrets + "?watch=true")
	createCanary(c)
	e2e.Equal(t, "the event has the value", e2e.Must(watch.Next()).Object.Metadata.Annotations["copy"], e2e.Canary)
	e2e.Equal(t, "plain text in the database or its WAL", e2e.HoldsCanary(e2e.FilesUnder(t, dir)), false)
	e2e.Equal(t, "mode", e2e.Must(os.Stat(filepath.Join(dir, e2e.EncryptionKeyFile))).Mode(), 0o600)
	online := filepath.Join(t.TempDir(), "saved")
	e2e.MustRunOffline(t, "backup", dir, online)
	var scheduled []string
	e2e.Eventually(t, "there is a scheduled backup", func() bool {
		scheduled = e2e.Must(filepath.Glob(shelf + "/*.backup"))
		return len(scheduled) > 0
	})
	c.Stop()
	for _, file := range []string{scheduled[0], online} {
		dir = t.TempDir()
		e2e.MustRunOffline(t, "restore", dir, file)
		e2e.Equal(t, "plain text after a restore", e2e.HoldsCanary(e2e.FilesUnder(t, dir)), false)
		c = e2e.Start(t, server.Config{DataDir: dir})
	}
	c.WantCanary()
	c.Stop()
	e2e.Check(t, os.Remove(filepath.Join(dir, e2e.EncryptionKeyFile)))
	wantRefusal(t, e2e.EncryptionKeyFile+" is missing", "check", dir)
	wantRefusal(t, e2e.EncryptionKeyFile+" is missing", "backup", dir, online)
}

func TestABadEncryptionKeyIsNamedAndNothingChanges(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	c := e2e.Start(t, server.Config{DataDir: dir})
	createCanary(c)
	c.Create(e2e.ConfigMaps, e2e.Named("other"))
	c.Stop()
	path := filepath.Join(dir, e2e.EncryptionKeyFile)
	for _, fault := range []struct{ content, says string }{
		{e2e.NewEncryptionKey(), "is not the one"}, {"torn", "is damaged"}, {"", "is missing"},
	} {
		e2e.Check(t, os.Remove(path))
		if fault.content != "" {
			e2e.Check(t, os.WriteFile(path, []byte(fault.content), 0o600))
		}
		before := e2e.FilesUnder(t, dir)
		e2e.WantStartError(t, server.Config{DataDir: dir, Listen: "127.0.0.1:0"}, path+" "+fault.says)
		wantRefusal(t, path+" "+fault.says, "check", dir)
		wantRefusal(t, "coracle restore", "backup", dir, file)
		wantUnchanged(t, dir, before)
	}
	e2e.MustRunOffline(t, "backup", dir, "--without-encryption-key", file)
	e2e.MustRunOffline(t, "restore", dir, "--force", "--without-secrets", file)
	c = e2e.Start(t, server.Config{DataDir: dir})
	c.Get(e2e.ConfigMaps + "/other")
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.Secrets+"/kept", "")
}

func TestAKeyOutsideStaysOutOfTheDirectoryAndItsBackups(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	stick, file := filepath.Join(t.TempDir(), "stick"), filepath.Join(t.TempDir(), "saved")
	config := server.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", EncryptionKeyFile: stick + "/key"}
	e2e.WantStartError(t, config, "mount its disk")
	e2e.Check(t, os.Mkdir(stick, 0o700))
	c := e2e.Start(t, config)
	createCanary(c)
	key := string(e2e.Must(os.ReadFile(config.EncryptionKeyFile)))
	wantOutput(t, e2e.MustRunOffline(t, "backup", config.DataDir, e2e.EncryptionKeyFlag, config.EncryptionKeyFile, file),
		"does not hold the encryption key")
	wantRefusal(t, "is not the one", "check", config.DataDir, e2e.EncryptionKeyFlag, e2e.WriteFile(t, e2e.NewEncryptionKey()))
	c.Stop()

	e2e.Check(t, os.Remove(config.EncryptionKeyFile)) // as when only the mount point is there
	e2e.WantStartError(t, config, config.EncryptionKeyFile+" is missing")
	e2e.Equal(t, "files at the mount point", len(e2e.FilesUnder(t, stick)), 0)
	e2e.WantStartError(t, server.Config{DataDir: config.DataDir, Listen: config.Listen}, config.EncryptionKeyFile)
	wantOutput(t, e2e.MustRunOffline(t, "check", config.DataDir), "key is not found")
	e2e.MustRunOffline(t, "backup", config.DataDir, file+"2")

	restored := server.Config{DataDir: t.TempDir(), EncryptionKeyFile: e2e.WriteFile(t, key)}
	wantRefusal(t, "is not the one", "restore", restored.DataDir, e2e.EncryptionKeyFlag, e2e.WriteFile(t, e2e.NewEncryptionKey()), file)
	wantOutput(t, e2e.MustRunOffline(t, "restore", restored.DataDir, file), e2e.EncryptionKeyFlag)
	e2e.Start(t, restored).WantCanary()
	for _, dir := range []string{config.DataDir, restored.DataDir} {
		for name, content := range e2e.FilesUnder(t, dir) {
			e2e.Equal(t, name+" has a key", name == e2e.EncryptionKeyFile || strings.Contains(content, key[:40]), false)
		}
	}
}

func TestTheKeyMovesOffTheCardAndIsRotated(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir := t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir})
	createCanary(c)
	c.Stop()
	own, second, third := e2e.FilesUnder(t, dir), e2e.NewEncryptionKey(), e2e.NewEncryptionKey()
	config := server.Config{
		DataDir: dir, Listen: "127.0.0.1:0", EncryptionKeyFile: filepath.Join(t.TempDir(), "key"), Logger: slog.New(slog.DiscardHandler),
	}
	e2e.WantStartError(t, config, "is missing")
	wantUnchanged(t, dir, own)
	run := func(dir, content string) {
		config.DataDir = dir
		e2e.Check(t, os.WriteFile(config.EncryptionKeyFile, []byte(content), 0o600))
		c := e2e.Start(t, config)
		c.WantCanary()
		c.Stop()
		e2e.Equal(t, "the key in the directory", e2e.FilesUnder(t, dir)[e2e.EncryptionKeyFile], "")
	}
	run(directoryWith(t, own), own[e2e.EncryptionKeyFile])
	for _, content := range []string{second, third + second, third} {
		run(dir, content)
	}
	config.EncryptionKeyFile = e2e.WriteFile(t, own[e2e.EncryptionKeyFile]+second)
	e2e.WantStartError(t, config, "is not the one")

	// A link is another way of keeping the key outside.
	linked := directoryWith(t, own)
	e2e.Check(t, os.Remove(filepath.Join(linked, e2e.EncryptionKeyFile)))
	e2e.Check(t, os.Symlink(e2e.WriteFile(t, own[e2e.EncryptionKeyFile]), filepath.Join(linked, e2e.EncryptionKeyFile)))
	wantOutput(t, e2e.MustRunOffline(t, "backup", linked, linked+"/saved"), "does not hold the encryption key")

	// The flag may name the directory's own file, which must then stay.
	config.DataDir = directoryWith(t, own)
	config.EncryptionKeyFile = filepath.Join(config.DataDir, e2e.EncryptionKeyFile)
	e2e.Start(t, config).Stop()
	e2e.Equal(t, "the key in the directory", e2e.FilesUnder(t, config.DataDir)[e2e.EncryptionKeyFile], own[e2e.EncryptionKeyFile])
}

// testdata/unencrypted.backup has the Secret of createCanary, and is from a release without encryption.
func TestSecretsFromBeforeEncryptionAreEncryptedAtTheFirstStart(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir := t.TempDir()
	e2e.MustRunOffline(t, "restore", dir, "../testdata/unencrypted.backup")
	e2e.Equal(t, "plain text before", e2e.HoldsCanary(e2e.FilesUnder(t, dir)), true)
	e2e.MustRunOffline(t, "check", dir)
	e2e.Start(t, server.Config{DataDir: dir}).WantCanary()
	e2e.Equal(t, "plain text after", e2e.HoldsCanary(e2e.FilesUnder(t, dir)), false)
}

func TestADamagedSecretFailsCheckAndBackup(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), EncryptionKeyFile: e2e.WriteFile(t, e2e.NewEncryptionKey())}
	c := e2e.Start(t, config)
	createCanary(c)
	c.Stop()
	db := e2e.Must(sql.Open("sqlite", filepath.Join(config.DataDir, "coracle.db")))
	e2e.Must(db.ExecContext(t.Context(), `UPDATE log SET body = substr(body, 2) WHERE resource = 'secrets'`))
	e2e.Check(t, db.Close())
	wantRefusal(t, "does not decrypt", "check", config.DataDir)
	wantRefusal(t, `"secrets default/kept" at revision`, "backup", config.DataDir, config.DataDir+"/saved")
}
