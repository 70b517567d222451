//go:build interop

package storage

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropARestoreSavesTheDatastoreAndKeepsItsRevocations(t *testing.T) {
	t.Parallel()
	b := e2e.Build(t)
	for name, damage := range map[string]string{
		"that is sound":         `SELECT 1`,
		"with a damaged object": `UPDATE log SET body = body || 'x' WHERE key = 'default/spoiled'`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h, datastore, dir := credentialSet{authority: e2e.NewSigner()}, postgres.Needed(t), t.TempDir()
			config := server.Config{Datastore: datastore, ClientCAFile: h.authority.File(t)}
			c := e2e.Start(t, config)
			h.issue(c)
			succeeds(t, b, "backup", e2e.DatastoreFlag, datastore, dir+"/old")
			h.revoke(c)
			c.Create(e2e.ConfigMaps, e2e.Named("later"))
			c.Create(e2e.ConfigMaps, e2e.Named("spoiled"))
			c.Stop()
			succeeds(t, b, "admin", "rotate", e2e.DatastoreFlag, datastore)
			e2e.Check(t, postgres.Exec(datastore, damage))

			refuses(t, b, "--save-old", "restore", e2e.DatastoreFlag, datastore, "--force", "--save-old", dir+"/absent/file", dir+"/old")
			refuses(t, b, "is there already", "restore", e2e.DatastoreFlag, datastore, "--force", "--save-old", dir+"/old", dir+"/old")
			wantOutput(t, succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, "--force", dir+"/old"), dir+"/before-restore-1.backup")
			restored := e2e.Start(t, config)
			h.expect(restored, http.StatusUnauthorized)
			restored.WithToken(c.Config.BearerToken).ExpectGet(http.StatusUnauthorized, "/api")
			restored.Expect(http.StatusNotFound, http.MethodGet, e2e.ConfigMaps+"/later", "")
			restored.Stop()

			succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, "--force", dir+"/before-restore-1.backup")
			undone := e2e.Start(t, config)
			undone.Read(e2e.ConfigMaps + "/later")
			h.expect(undone, http.StatusUnauthorized)
		})
	}
}

func TestInteropADatastoreIsSavedWholeWhileItsKeyFileIsAway(t *testing.T) {
	t.Parallel()
	b, datastore, key, other, dir := e2e.Build(t), postgres.Needed(t), e2e.WriteFile(t, e2e.NewEncryptionKey()), t.TempDir(), t.TempDir()
	c := e2e.Start(t, server.Config{Datastore: datastore, EncryptionKeyFile: key})
	createCanary(c)
	c.Stop()
	e2e.Start(t, server.Config{DataDir: other}).Stop()
	succeeds(t, b, "backup", "--data-dir", other, dir+"/other")
	away := filepath.Join(t.TempDir(), "key")
	e2e.Check(t, os.Rename(key, away))
	succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, "--force", dir+"/other")

	succeeds(t, b, "restore", e2e.DatastoreFlag, datastore, "--force", e2e.EncryptionKeyFlag, away, dir+"/before-restore-1.backup")
	back := e2e.Start(t, server.Config{Datastore: datastore, EncryptionKeyFile: away})
	back.WantCanary()
	e2e.Equal(t, "the credentials", back.Config.BearerToken+string(back.Config.CAData), c.Config.BearerToken+string(c.Config.CAData))
}

func TestInteropABoardThatPostgreSQLHasLostDoesNotCountAsRemoved(t *testing.T) {
	t.Parallel()
	b, config, file := e2e.Build(t), server.Config{Datastore: postgres.Needed(t)}, filepath.Join(t.TempDir(), "saved")
	c := e2e.Start(t, config)
	before := c.HeadRevision()
	c.WithJoinToken().Join("a")
	succeeds(t, b, "backup", e2e.DatastoreFlag, config.Datastore, file)
	c.Stop()
	e2e.Check(t, postgres.Exec(config.Datastore,
		fmt.Sprintf(`DELETE FROM tags; DELETE FROM latest WHERE revision > %d; DELETE FROM log WHERE revision > %[1]d`, before)))
	config.Logger = slog.New(slog.DiscardHandler)
	c = e2e.Start(t, config)
	for i := range 10 {
		c.Create(e2e.ConfigMaps, e2e.Named(fmt.Sprint("past-the-backup-", i)))
	}
	c.Stop()
	succeeds(t, b, "restore", e2e.DatastoreFlag, config.Datastore, "--force", file)
	e2e.Equal(t, "the board", e2e.Start(t, config).AsBoard("a").WhoAmI(), "system:node:a")
}
