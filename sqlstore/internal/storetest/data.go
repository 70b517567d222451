package storetest

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/sqlstore/internal/backend"
)

// Thing returns a key of the resource "things", in the namespace "ns".
func Thing(name string) sqlstore.Key {
	return sqlstore.Key{Resource: "things", Namespace: "ns", Name: name}
}

// AllThings lists that resource.
func AllThings() sqlstore.ListQuery {
	return sqlstore.ListQuery{Selection: sqlstore.Selection{Resource: "things", AllNamespaces: true}}
}

// Put returns an update of the version at a revision, or with zero a create.
func Put(key sqlstore.Key, replaces int64, body string) sqlstore.Write {
	w := sqlstore.Write{Operation: sqlstore.Update, Record: sqlstore.Record{Key: key, Revision: replaces, Body: []byte(body)}}
	if replaces == 0 {
		w.Operation = sqlstore.Create
	}
	return w
}

// Drop returns a delete.
func Drop(key sqlstore.Key, revision int64) sqlstore.Write {
	return sqlstore.Write{Operation: sqlstore.Delete, Record: sqlstore.Record{Key: key, Revision: revision}}
}

// Sample starts a store on a file with history, labels and tags. The things a and b are live, and c was deleted at revision 7.
func Sample(t testing.TB) (s *sqlstore.Store, stop func()) {
	s, stop = Start(t, sqlstore.Options{Path: TempPath(t)})
	// A test that searches the file could take a small uptime for a revision.
	sqlstore.InternalsOf(s).State.Clock.CatchUp(time.Minute.Milliseconds())
	for _, name := range []string{"a", "b", "c"} {
		w := Put(Thing(name), Must(s.Commit(t.Context(), Put(Thing(name), 0, `{}`))), `{"v":2}`)
		w.Record.Labels = sqlstore.NewAttributes(map[string]string{"name": name})
		w.Record.Fields = sqlstore.NewAttributes(map[string]string{
			string(sqlstore.ExclusiveTag(name)): "", string(sqlstore.SharedTag("owner")): "",
		})
		Must(s.Commit(t.Context(), w))
	}
	Must(s.Commit(t.Context(), Drop(Thing("c"), 6)))
	return s, stop
}

// SealedWith encrypts things under the first of some keys.
func SealedWith(keys ...byte) sqlstore.Encryption {
	e := sqlstore.Encryption{Resources: []string{"things"}}
	for _, key := range keys {
		e.Ciphers = append(e.Ciphers, Must(sqlstore.NewCipher([32]byte{key})))
	}
	return e
}

// FilesHold reports whether any file in a database's directory holds some text.
func FilesHold(path string, text []byte) bool {
	dir := filepath.Dir(path)
	return slices.ContainsFunc(Must(os.ReadDir(dir)), func(entry os.DirEntry) bool {
		return bytes.Contains(Must(os.ReadFile(filepath.Join(dir, entry.Name()))), text)
	})
}

// PathOf returns the file of a store.
func PathOf(s *sqlstore.Store) string { return sqlstore.InternalsOf(s).Database.Name() }

// Writer returns the pool that a store writes through.
func Writer(s *sqlstore.Store) *backend.Pool { return sqlstore.InternalsOf(s).Database.Writer() }

// Readers returns the pool that a store reads through.
func Readers(s *sqlstore.Store) *backend.Pool { return sqlstore.InternalsOf(s).Database.Readers() }

// Scalar returns the first value of a query, as text.
func Scalar(t testing.TB, pool *backend.Pool, query string) (value string) {
	t.Helper()
	Check(t, pool.Use(t.Context(), func(db backend.Conn) error { return db.Row(query).Scan(&value) }))
	return value
}

// Spoil runs some statements on a SQLite database, behind the store's back.
func Spoil(t testing.TB, s *sqlstore.Store, script string) {
	t.Helper()
	Check(t, Writer(s).Use(t.Context(), func(db backend.Conn) error { return db.Exec(script) }))
}

// Collector is a sqlstore.Sink that keeps everything.
type Collector struct {
	At      sqlstore.Position
	Records []sqlstore.Stored
	// Meanwhile, if set, runs once the export has begun.
	Meanwhile func()
}

// Begin implements sqlstore.Sink.
func (c *Collector) Begin(at sqlstore.Position, _ int64) error {
	c.At = at
	if c.Meanwhile != nil {
		c.Meanwhile()
	}
	return nil
}

// Add implements sqlstore.Sink.
func (c *Collector) Add(r *sqlstore.Stored) error {
	c.Records = append(c.Records, *r)
	return nil
}

// All yields the records for an import.
func (c *Collector) All(yield func(*sqlstore.Stored, error) bool) {
	for i := range c.Records {
		if !yield(&c.Records[i], nil) {
			return
		}
	}
}
