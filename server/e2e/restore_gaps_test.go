//go:build interop

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
)

func TestInteropWhatPostgreSQLHasLostCountsNeitherAsRevokedNorAsLiftedNorAsItsOwn(t *testing.T) {
	t.Parallel()
	b, database, dir, authority := build(t), postgres.Own(t), t.TempDir(), newSigner()
	config := server.Config{Datastore: database.URL, ClientCAFile: authority.file(t), BackupDir: t.TempDir()}
	// Each revocation causes a backup, which replaces the one before if that is of the database's own past.
	revoke := func(c *cluster, user string) []string {
		c.create(revocations, `{"metadata":{"name":"`+user+`"},"spec":{"user":"`+user+`"}}`)
		c.stop()
		return must(filepath.Glob(config.BackupDir + "/*"))
	}
	c := start(t, config)
	must(database.Client("pg_dump", "--format=custom", "--file="+dir+"/dump"))
	token := c.user("ann").config.BearerToken
	b.succeeds(t, "backup", datastoreFlag, database.URL, dir+"/old")
	lost := revoke(c, "thief")[0]

	must(database.Client("pg_restore", "--clean", "--single-transaction", dir+"/dump"))
	revoke(start(t, config), "other")
	equal(t, "the backups", len(revoke(start(t, config), "another")), 2)

	check(t, os.Link(lost, dir+"/lost"))
	b.succeeds(t, "restore", datastoreFlag, database.URL, "--force", dir+"/old")
	c = start(t, config)
	equal(t, "the user", c.withToken(token).whoami(), "ann")
	for _, user := range []string{"thief", "other", "another"} {
		c.withCertificate(authority.certify(user)).isRefused(http.StatusUnauthorized, "/api")
	}
}
