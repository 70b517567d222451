//go:build interop

package storage

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropWhatPostgreSQLHasLostCountsNeitherAsRevokedNorAsLiftedNorAsItsOwn(t *testing.T) {
	t.Parallel()
	b, database, dir, authority := e2e.Build(t), postgres.Own(t), t.TempDir(), e2e.NewSigner()
	config := server.Config{Datastore: database.URL, ClientCAFile: authority.File(t), BackupDir: t.TempDir()}
	// Each revocation causes a backup, which replaces the one before if that is an earlier state of the same database.
	revoke := func(c *e2e.Cluster, user string) []string {
		c.Create(e2e.Revocations, `{"metadata":{"name":"`+user+`"},"spec":{"user":"`+user+`"}}`)
		c.Stop()
		return e2e.Must(filepath.Glob(config.BackupDir + "/*"))
	}
	c := e2e.Start(t, config)
	e2e.Must(database.Client("pg_dump", "--format=custom", "--file="+dir+"/dump"))
	token := c.User("ann").Config.BearerToken
	succeeds(t, b, "backup", e2e.DatastoreFlag, database.URL, dir+"/old")
	lost := revoke(c, "thief")[0]

	e2e.Must(database.Client("pg_restore", "--clean", "--single-transaction", dir+"/dump"))
	revoke(e2e.Start(t, config), "other")
	e2e.Equal(t, "the backups", len(revoke(e2e.Start(t, config), "another")), 2)

	e2e.Check(t, os.Link(lost, dir+"/lost"))
	succeeds(t, b, "restore", e2e.DatastoreFlag, database.URL, "--force", dir+"/old")
	c = e2e.Start(t, config)
	e2e.Equal(t, "the user", c.WithToken(token).WhoAmI(), "ann")
	for _, user := range []string{"thief", "other", "another"} {
		c.WithCertificate(authority.Certify(user)).ExpectGet(http.StatusUnauthorized, "/api")
	}
}
