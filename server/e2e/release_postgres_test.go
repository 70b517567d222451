//go:build interop

package e2e

import (
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
)

func TestInteropThePostgreSQLDatabaseOfEachReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	eachRelease(t, "postgres", func(r releaseData) {
		url := postgres.Needed(r.t)
		check(r.t, postgres.Exec(url, r.read("dump.sql")))
		r.wantWhole(server.Config{Datastore: url})
	})
}

// All migrations share one transaction, so each cut leaves either the old format or the new.
func TestInteropAMigrationOfPostgreSQLThatIsCutOffIsMadeAgain(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]func(*postgres.Relay){
		"in the middle":     func(relay *postgres.Relay) { relay.LoseAnswer("ADD COLUMN checksum") },
		"before the commit": func(relay *postgres.Relay) { relay.LoseRequest("commit") },
		"after the commit":  func(relay *postgres.Relay) { relay.LoseAnswer("commit") },
	} {
		t.Run(name, func(t *testing.T) {
			eachRelease(t, "postgres", func(r releaseData) {
				url := postgres.Needed(r.t)
				check(r.t, postgres.Exec(url, r.read("dump.sql")))
				relay := postgres.NewRelay(r.t, url)
				cut(relay)
				startNoisy(r.t, server.Config{Datastore: relay.URL}).stop()
				r.wantWhole(server.Config{Datastore: url})
			})
		})
	}
}

// During an upgrade, the servers of the release before go on writing with the statements that they know.
func TestInteropAWriteWithoutAChecksumIsNoDamage(t *testing.T) {
	t.Parallel()
	url := postgres.Needed(t)
	c := start(t, server.Config{Datastore: url})
	c.create(configMaps, withData("a", "old"))
	check(t, postgres.Exec(url, `
		SELECT pg_advisory_xact_lock(oid::integer, 0) FROM pg_namespace WHERE nspname = current_schema();
		INSERT INTO log (revision, resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body)
			SELECT (SELECT max(revision) + 1 FROM log), resource, key, 2, revision, uptime, garbage, labels, fields, 0,
				convert_to(replace(convert_from(body, 'UTF8'), 'old', 'new'), 'UTF8')
			FROM log WHERE resource = 'configmaps';
		UPDATE latest SET revision = (SELECT max(revision) FROM log) WHERE resource = 'configmaps'`))
	c.has(configMaps+"/a", "data.v", "new")
	c.patch(configMaps+"/a", `{"data":{"v":"newer"}}`)
}
