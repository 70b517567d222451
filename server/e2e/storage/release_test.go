package storage

import (
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestTheDirectoryOfAKilledServerOfEachReleaseOpensWhole(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	e2e.EachRelease(t, "sqlite", func(r e2e.ReleaseData) {
		e2e.MustRunOffline(r.T, "check", r.Path("data"))
		r.WantEverything(server.Config{DataDir: r.Path("data")})
		e2e.MustRunOffline(r.T, "check", r.Path("data"))
	})
}

func TestTheBackupsOfEachReleaseOpenWhole(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		e2e.EachRelease(t, database, func(r e2e.ReleaseData) {
			e2e.MustRunOffline(r.T, "restore", r.Path("restored"), r.Path("saved.backup"))
			r.WantEverything(server.Config{DataDir: r.Path("restored")})
		})
	}
}
