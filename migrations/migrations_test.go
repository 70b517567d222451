package migrations

import (
	"strings"
	"testing"
	"testing/fstest"

	"github.com/jmoiron/sqlx"
	_ "modernc.org/sqlite"
)

func emptyDatabase(t *testing.T) *sqlx.Conn {
	t.Helper()
	db := sqlx.MustOpen("sqlite", ":memory:")
	conn, err := db.Connx(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = conn.Close(), db.Close() })
	return conn
}

func TestAFailedMigrationLeavesNoTraceAndIsRunAgain(t *testing.T) {
	db := emptyDatabase(t)
	scripts := fstest.MapFS{
		"0001.sql": {Data: []byte(`CREATE TABLE a (n); INSERT INTO a VALUES (1);`)},
		"0002.sql": {Data: []byte(`INSERT INTO a VALUES (10); NONSENSE;`)},
	}
	if err := applyFrom(t.Context(), db, scripts); err == nil || !strings.Contains(err.Error(), "0002.sql") {
		t.Fatalf("got %v, want an error that names the migration", err)
	}
	scripts["0002.sql"].Data = []byte(`INSERT INTO a VALUES (100);`)
	for range 2 {
		if err := applyFrom(t.Context(), db, scripts); err != nil {
			t.Fatal(err)
		}
	}
	var sum int
	if err := db.GetContext(t.Context(), &sum, `SELECT sum(n) FROM a`); err != nil || sum != 101 {
		t.Fatalf("got %d, %v; want 101, from each migration once", sum, err)
	}
}

func TestCheckAcceptsOnlyKnownFormats(t *testing.T) {
	db := emptyDatabase(t)
	if err := Check(t.Context(), db); err == nil {
		t.Error("accepted a database that is not Coracle's")
	}
	if err := Apply(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	if err := Check(t.Context(), db); err != nil {
		t.Error(err)
	}
	if _, err := db.ExecContext(t.Context(), `PRAGMA user_version = 9999`); err != nil {
		t.Fatal(err)
	}
	if err := Check(t.Context(), db); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("got %v, want a refusal of a newer format", err)
	}
}
