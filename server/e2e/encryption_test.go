package e2e

import (
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

const (
	secrets = "/api/v1/namespaces/default/secrets"
	// canary has a length that keeps its base64 the same wherever it is repeated.
	canary  = "tweety-canary-bird"
	keyName = "encryption.key"
	keyFlag = "--encryption-key-file"
)

func (c *cluster) createCanary() {
	c.create(secrets, fmt.Sprintf(`{"metadata":{"name":"kept","annotations":{"copy":%q}},"stringData":{"v":%[1]q}}`, canary))
}

func (c *cluster) wantCanary() {
	c.t.Helper()
	equal(c.t, "the Secret", string(must(base64.StdEncoding.DecodeString(c.get(secrets + "/kept").Data["v"]))), canary)
}

func holdsCanary(files map[string]string) (found bool) {
	for _, content := range files {
		found = found || strings.Contains(content, canary) || strings.Contains(content, base64.StdEncoding.EncodeToString([]byte(canary)))
	}
	return found
}

func newKeyText() string {
	return base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32])) + "\n"
}

func wantSaid(t *testing.T, output, says string) {
	t.Helper()
	if !strings.Contains(output, says) {
		t.Fatalf("got %q, want it to say %q", output, says)
	}
}

func TestSecretsAreEncryptedUnderAKeyThatBackupsHold(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, shelf := t.TempDir(), t.TempDir()
	c := start(t, server.Config{DataDir: dir, BackupDir: shelf, BackupInterval: 50 * time.Millisecond, BackupsKept: 1000})
	watch := c.watchHTTP(secrets + "?watch=true")
	c.createCanary()
	equal(t, "the event has the value", must(watch.next()).Object.Metadata.Annotations["copy"], canary)
	equal(t, "plain text in the database or its WAL", holdsCanary(filesUnder(t, dir)), false)
	equal(t, "mode", must(os.Stat(filepath.Join(dir, keyName))).Mode(), 0o600)
	online := filepath.Join(t.TempDir(), "saved")
	mustOperate(t, "backup", dir, online)
	var scheduled []string
	eventually(t, "there is a scheduled backup", func() bool {
		scheduled = must(filepath.Glob(shelf + "/*.backup"))
		return len(scheduled) > 0
	})
	c.stop()
	for _, file := range []string{scheduled[0], online} {
		dir = t.TempDir()
		mustOperate(t, "restore", dir, file)
		equal(t, "plain text after a restore", holdsCanary(filesUnder(t, dir)), false)
		c = start(t, server.Config{DataDir: dir})
	}
	c.wantCanary()
	c.stop()
	check(t, os.Remove(filepath.Join(dir, keyName)))
	wantRefusal(t, keyName+" is missing", "check", dir)
	wantRefusal(t, keyName+" is missing", "backup", dir, online)
}

func TestABadEncryptionKeyIsNamedAndNothingChanges(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "saved")
	c := start(t, server.Config{DataDir: dir})
	c.createCanary()
	c.create(configMaps, named("other"))
	c.stop()
	path := filepath.Join(dir, keyName)
	for _, fault := range []struct{ content, says string }{{newKeyText(), "is not the one"}, {"torn", "is damaged"}, {"", "is missing"}} {
		if check(t, os.Remove(path)); fault.content != "" {
			check(t, os.WriteFile(path, []byte(fault.content), 0o600))
		}
		before := filesUnder(t, dir)
		wantStartError(t, server.Config{DataDir: dir, Listen: "127.0.0.1:0"}, path+" "+fault.says)
		wantRefusal(t, path+" "+fault.says, "check", dir)
		wantRefusal(t, "coracle restore", "backup", dir, file)
		wantUnchanged(t, dir, before)
	}
	mustOperate(t, "backup", dir, "--without-encryption-key", file)
	mustOperate(t, "restore", dir, "--force", "--without-secrets", file)
	c = start(t, server.Config{DataDir: dir})
	c.get(configMaps + "/other")
	c.expect(http.StatusNotFound, http.MethodGet, secrets+"/kept", "")
}

func TestAKeyOutsideStaysOutOfTheDirectoryAndItsBackups(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	stick, file := filepath.Join(t.TempDir(), "stick"), filepath.Join(t.TempDir(), "saved")
	config := server.Config{DataDir: t.TempDir(), Listen: "127.0.0.1:0", EncryptionKeyFile: stick + "/key"}
	wantStartError(t, config, "mount its disk")
	check(t, os.Mkdir(stick, 0o700))
	c := start(t, config)
	c.createCanary()
	key := string(must(os.ReadFile(config.EncryptionKeyFile)))
	wantSaid(t, mustOperate(t, "backup", config.DataDir, keyFlag, config.EncryptionKeyFile, file), "does not hold the encryption key")
	wantRefusal(t, "is not the one", "check", config.DataDir, keyFlag, writeFile(t, newKeyText()))
	c.stop()

	check(t, os.Remove(config.EncryptionKeyFile)) // as when only the mount point is there
	wantStartError(t, config, config.EncryptionKeyFile+" is missing")
	equal(t, "files at the mount point", len(filesUnder(t, stick)), 0)
	wantStartError(t, server.Config{DataDir: config.DataDir, Listen: config.Listen}, config.EncryptionKeyFile)
	wantSaid(t, mustOperate(t, "check", config.DataDir), "key is not found")
	mustOperate(t, "backup", config.DataDir, file+"2")

	restored := server.Config{DataDir: t.TempDir(), EncryptionKeyFile: writeFile(t, key)}
	wantRefusal(t, "is not the one", "restore", restored.DataDir, keyFlag, writeFile(t, newKeyText()), file)
	wantSaid(t, mustOperate(t, "restore", restored.DataDir, file), keyFlag)
	start(t, restored).wantCanary()
	for _, dir := range []string{config.DataDir, restored.DataDir} {
		for name, content := range filesUnder(t, dir) {
			equal(t, name+" has a key", name == keyName || strings.Contains(content, key[:40]), false)
		}
	}
}

func TestTheKeyMovesOffTheCardAndIsRotated(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir := t.TempDir()
	c := start(t, server.Config{DataDir: dir})
	c.createCanary()
	c.stop()
	own, second, third := filesUnder(t, dir), newKeyText(), newKeyText()
	config := server.Config{DataDir: dir, Listen: "127.0.0.1:0", EncryptionKeyFile: filepath.Join(t.TempDir(), "key"), Logger: slog.New(slog.DiscardHandler)}
	wantStartError(t, config, "is missing")
	wantUnchanged(t, dir, own)
	run := func(dir, content string) {
		config.DataDir = dir
		check(t, os.WriteFile(config.EncryptionKeyFile, []byte(content), 0o600))
		c := start(t, config)
		c.wantCanary()
		c.stop()
		equal(t, "the key in the directory", filesUnder(t, dir)[keyName], "")
	}
	run(directoryWith(t, own), own[keyName])
	for _, content := range []string{second, third + second, third} {
		run(dir, content)
	}
	config.EncryptionKeyFile = writeFile(t, own[keyName]+second)
	wantStartError(t, config, "is not the one")

	// A link is another way of keeping the key outside.
	linked := directoryWith(t, own)
	check(t, os.Remove(filepath.Join(linked, keyName)))
	check(t, os.Symlink(writeFile(t, own[keyName]), filepath.Join(linked, keyName)))
	wantSaid(t, mustOperate(t, "backup", linked, linked+"/saved"), "does not hold the encryption key")

	// The flag may name the directory's own file, which must then stay.
	config.DataDir = directoryWith(t, own)
	config.EncryptionKeyFile = filepath.Join(config.DataDir, keyName)
	start(t, config).stop()
	equal(t, "the key in the directory", filesUnder(t, config.DataDir)[keyName], own[keyName])
}

// testdata/unencrypted.backup has the Secret of createCanary, and is from a release without encryption.
func TestSecretsFromBeforeEncryptionAreEncryptedAtTheFirstStart(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir := t.TempDir()
	mustOperate(t, "restore", dir, "testdata/unencrypted.backup")
	equal(t, "plain text before", holdsCanary(filesUnder(t, dir)), true)
	mustOperate(t, "check", dir)
	start(t, server.Config{DataDir: dir}).wantCanary()
	equal(t, "plain text after", holdsCanary(filesUnder(t, dir)), false)
}

func TestADamagedSecretFailsCheckAndBackup(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), EncryptionKeyFile: writeFile(t, newKeyText())}
	c := start(t, config)
	c.createCanary()
	c.stop()
	db := must(sql.Open("sqlite", filepath.Join(config.DataDir, "coracle.db")))
	must(db.ExecContext(t.Context(), `UPDATE log SET body = substr(body, 2) WHERE resource = 'secrets'`))
	check(t, db.Close())
	wantRefusal(t, "does not decrypt", "check", config.DataDir)
	wantRefusal(t, `"secrets default/kept" at revision`, "backup", config.DataDir, config.DataDir+"/saved")
}
