//go:build interop

package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
)

func TestInteropARestoreSavesTheDatastoreAndKeepsItsRevocations(t *testing.T) {
	t.Parallel()
	b := build(t)
	for name, damage := range map[string]string{
		"that is sound":         `SELECT 1`,
		"with a damaged object": `UPDATE log SET body = body || 'x' WHERE key = 'default/spoiled'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, datastore, dir := holders{authority: newSigner()}, postgres.Needed(t), t.TempDir()
			config := server.Config{Datastore: datastore, ClientCAFile: h.authority.file(t)}
			c := start(t, config)
			h.issue(c)
			b.succeeds(t, "backup", datastoreFlag, datastore, dir+"/old")
			h.revoke(c)
			c.create(configMaps, named("later"))
			c.create(configMaps, named("spoiled"))
			c.stop()
			b.succeeds(t, "admin", "rotate", datastoreFlag, datastore)
			check(t, postgres.Exec(datastore, damage))

			b.refuses(t, "--save-old", "restore", datastoreFlag, datastore, "--force", "--save-old", dir+"/absent/file", dir+"/old")
			b.refuses(t, "is there already", "restore", datastoreFlag, datastore, "--force", "--save-old", dir+"/old", dir+"/old")
			wantSaid(t, b.succeeds(t, "restore", datastoreFlag, datastore, "--force", dir+"/old"), dir+"/before-restore-1.backup")
			restored := start(t, config)
			h.expect(restored, http.StatusUnauthorized)
			restored.withToken(c.config.BearerToken).isRefused(http.StatusUnauthorized, "/api")
			restored.expect(http.StatusNotFound, http.MethodGet, configMaps+"/later", "")
			restored.stop()

			b.succeeds(t, "restore", datastoreFlag, datastore, "--force", dir+"/before-restore-1.backup")
			undone := start(t, config)
			undone.read(configMaps + "/later")
			h.expect(undone, http.StatusUnauthorized)
		})
	}
}

func TestInteropADatastoreIsSavedWholeWhileItsKeyFileIsAway(t *testing.T) {
	t.Parallel()
	b, datastore, key, other, dir := build(t), postgres.Needed(t), writeFile(t, newKeyText()), t.TempDir(), t.TempDir()
	c := start(t, server.Config{Datastore: datastore, EncryptionKeyFile: key})
	c.createCanary()
	c.stop()
	start(t, server.Config{DataDir: other}).stop()
	b.succeeds(t, "backup", "--data-dir", other, dir+"/other")
	away := filepath.Join(t.TempDir(), "key")
	check(t, os.Rename(key, away))
	b.succeeds(t, "restore", datastoreFlag, datastore, "--force", dir+"/other")

	b.succeeds(t, "restore", datastoreFlag, datastore, "--force", keyFlag, away, dir+"/before-restore-1.backup")
	back := start(t, server.Config{Datastore: datastore, EncryptionKeyFile: away})
	back.wantCanary()
	equal(t, "the credentials", back.config.BearerToken+string(back.config.CAData), c.config.BearerToken+string(c.config.CAData))
}

func TestInteropABoardThatPostgreSQLHasLostDoesNotCountAsRemoved(t *testing.T) {
	t.Parallel()
	b, config, file := build(t), server.Config{Datastore: postgres.Needed(t)}, filepath.Join(t.TempDir(), "saved")
	c := start(t, config)
	before := c.headRevision()
	c.inviter().enrol("a")
	b.succeeds(t, "backup", datastoreFlag, config.Datastore, file)
	c.stop()
	check(t, postgres.Exec(config.Datastore,
		fmt.Sprintf(`DELETE FROM tags; DELETE FROM latest WHERE revision > %d; DELETE FROM log WHERE revision > %[1]d`, before)))
	config.Logger = slog.New(slog.DiscardHandler)
	c = start(t, config)
	for i := range 10 {
		c.create(configMaps, named(fmt.Sprint("past-the-backup-", i)))
	}
	c.stop()
	b.succeeds(t, "restore", datastoreFlag, config.Datastore, "--force", file)
	equal(t, "the board", start(t, config).asBoard("a").whoami(), "system:node:a")
}
