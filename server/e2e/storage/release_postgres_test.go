//go:build interop

package storage

import (
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropThePostgreSQLDatabaseOfEachReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	e2e.EachRelease(t, "postgres", func(r e2e.ReleaseData) {
		url := postgres.Needed(r.T)
		e2e.Check(r.T, postgres.Exec(url, r.Read("dump.sql")))
		r.WantEverything(server.Config{Datastore: url})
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
			e2e.EachRelease(t, "postgres", func(r e2e.ReleaseData) {
				url := postgres.Needed(r.T)
				e2e.Check(r.T, postgres.Exec(url, r.Read("dump.sql")))
				relay := postgres.NewRelay(r.T, url)
				cut(relay)
				e2e.StartIgnoringLogs(r.T, server.Config{Datastore: relay.URL}).Stop()
				r.WantEverything(server.Config{Datastore: url})
			})
		})
	}
}

// During an upgrade, the servers of the release before go on writing with the statements that they know.
func TestInteropAWriteWithoutAChecksumIsNoDamage(t *testing.T) {
	t.Parallel()
	url := postgres.Needed(t)
	c := e2e.Start(t, server.Config{Datastore: url})
	c.Create(e2e.ConfigMaps, e2e.WithData("a", "old"))
	e2e.Check(t, postgres.Exec(url, `
		SELECT pg_advisory_xact_lock(oid::integer, 0) FROM pg_namespace WHERE nspname = current_schema();
		INSERT INTO log (revision, resource, key, operation, previous, uptime, garbage, labels, fields, encoding, body)
			SELECT (SELECT max(revision) + 1 FROM log), resource, key, 2, revision, uptime, garbage, labels, fields, 0,
				convert_to(replace(convert_from(body, 'UTF8'), 'old', 'new'), 'UTF8')
			FROM log WHERE resource = 'configmaps';
		UPDATE latest SET revision = (SELECT max(revision) FROM log) WHERE resource = 'configmaps'`))
	c.ExpectFields(e2e.ConfigMaps+"/a", "data.v", "new")
	c.Patch(e2e.ConfigMaps+"/a", `{"data":{"v":"newer"}}`)
}
