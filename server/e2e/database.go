package e2e

import (
	"flag"
	"net"
	"sync"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
)

// OnPostgres is the flag -postgres.
var OnPostgres = flag.Bool("postgres", false, "run on the PostgreSQL in "+postgres.Variable+" in place of SQLite")

// schemas has the datastore URL for each data directory under -postgres, so that a restart finds the same cluster.
var schemas sync.Map

// SQLiteOnly marks a test of what only a server on SQLite has, such as its files.
func SQLiteOnly(t *testing.T) {
	t.Helper()
	if *OnPostgres {
		t.Skip("it is about SQLite")
	}
}

// withDatabase points a config at SQLite or, under -postgres, at a schema of its own.
func withDatabase(t *testing.T, config server.Config) server.Config {
	t.Helper()
	if !*OnPostgres || config.Datastore != "" {
		config.InMemory = config.DataDir == "" && config.Datastore == ""
		return config
	}
	if config.MaxDatabaseBytes > 0 || len(config.InMemoryResources) > 0 {
		SQLiteOnly(t)
	}
	if known, isKnown := schemas.Load(config.DataDir); isKnown && config.DataDir != "" {
		config.Datastore = known.(string)
	} else {
		config.Datastore = postgres.Needed(t)
		schemas.Store(config.DataDir, config.Datastore)
	}
	return config
}

// DatastoreFlag is the flag that names a PostgreSQL database.
const DatastoreFlag = "--datastore"

// MockDatabase returns the address of a listener that gives each connection to answer.
func MockDatabase(t *testing.T, answer func(net.Conn)) string {
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			answer(conn)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}
