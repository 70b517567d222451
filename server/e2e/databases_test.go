package e2e

import (
	"flag"
	"sync"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
)

var onPostgres = flag.Bool("postgres", false, "run on the PostgreSQL in "+postgres.Variable+" in place of SQLite")

// schemas has the URL that stands for each data directory in that run, so that a restart finds the same cluster.
var schemas sync.Map

// aboutSQLite marks a test of what only a server on SQLite has, such as its files.
func aboutSQLite(t *testing.T) {
	t.Helper()
	if *onPostgres {
		t.Skip("it is about SQLite")
	}
}

// placed gives a config the database of this run.
func placed(t *testing.T, config server.Config) server.Config {
	t.Helper()
	if !*onPostgres || config.Datastore != "" {
		config.InMemory = config.DataDir == "" && config.Datastore == ""
		return config
	}
	if config.MaxDatabaseBytes > 0 || len(config.InMemoryResources) > 0 {
		aboutSQLite(t)
	}
	if known, isKnown := schemas.Load(config.DataDir); isKnown && config.DataDir != "" {
		config.Datastore = known.(string)
	} else {
		config.Datastore = postgres.Needed(t)
		schemas.Store(config.DataDir, config.Datastore)
	}
	return config
}
