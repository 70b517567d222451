package sqlstore

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
)

// collector is a sink that keeps everything.
type collector struct {
	at        Position
	records   []Stored
	meanwhile func()
}

func (c *collector) Begin(at Position, _ int64) error {
	if c.at = at; c.meanwhile != nil {
		c.meanwhile()
	}
	return nil
}

func (c *collector) Add(r *Stored) error {
	c.records = append(c.records, *r)
	return nil
}

func (c *collector) all(yield func(*Stored, error) bool) {
	for i := 0; i < len(c.records) && yield(&c.records[i], nil); i++ {
		continue
	}
}

func TestAnExportIsOfOneRevisionWhateverHappensMeanwhile(t *testing.T) {
	s, _ := open(t, onEither(t, Options{HistoryAge: time.Nanosecond}))
	const count = 2*maxBatchWrites + 1
	var revisions []int64
	for i := range count {
		revisions = append(revisions, must(s.Commit(t.Context(), put(thing(fmt.Sprintf("%03d", i)), 0, `"before"`))))
	}
	must(s.Commit(t.Context(), drop(thing("gone"), must(s.Commit(t.Context(), put(thing("gone"), 0, `"before"`))))))
	sink := &collector{meanwhile: func() {
		for i, revision := range revisions {
			key := thing(fmt.Sprintf("%03d", i))
			if must(s.Commit(t.Context(), []Write{drop(key, revision), put(key, revision, `"after"`), drop(key, revision)}[i%3])); i%3 == 2 {
				must(s.Commit(t.Context(), put(key, 0, `"after"`)))
			}
		}
		must(s.Commit(t.Context(), put(thing("new"), 0, `"after"`)))
		eventually(t, "the changes are old enough", func() bool {
			watermark, target, _ := s.compactionTarget(t.Context(), (s.Uptime() - s.options.HistoryAge).Milliseconds(), -1)
			return watermark+target > 0
		})
		check(t, s.compact(t.Context()))
	}}
	check(t, s.Export(t.Context(), sink))
	if len(sink.records) != count || sink.at.Revision != count+2 {
		t.Fatalf("got %d records at revision %d", len(sink.records), sink.at.Revision)
	}
	for i, r := range sink.records {
		if r.Revision != revisions[i] || string(r.Body) != `"before"` {
			t.Fatalf("got %s at revision %d for %s", r.Body, r.Revision, r.Name)
		}
	}
	eventually(t, "compaction goes on", func() bool { oldest, _, _ := s.Bounds(t.Context()); return oldest > sink.at.Revision })
}

// sample makes a database with history, labels and tags.
func sample(t *testing.T) (s *Store, stop func()) {
	s, stop = open(t, Options{Path: tempPath(t)})
	s.keepUpWith(time.Minute.Milliseconds()) // a test that searches the file could take a small uptime for a revision
	for _, name := range []string{"a", "b", "c"} {
		w := put(thing(name), must(s.Commit(t.Context(), put(thing(name), 0, `{}`))), `{"v":2}`)
		w.Record.Labels = NewAttributes(map[string]string{"name": name})
		w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag(name)): "", string(SharedTag("owner")): ""})
		must(s.Commit(t.Context(), w))
	}
	must(s.Commit(t.Context(), drop(thing("c"), 6)))
	return s, stop
}

func TestAnImportHasTheRecordsAndNoHistory(t *testing.T) {
	source, _ := sample(t)
	var before, after collector
	check(t, source.Export(t.Context(), &before))
	path := tempPath(t)
	check(t, Import(t.Context(), path, Position{Revision: 1 << 50, Uptime: time.Hour}, before.all))
	s, _ := open(t, Options{Path: path})
	check(t, s.Check(t.Context()))
	check(t, s.Export(t.Context(), &after))
	if !reflect.DeepEqual(after.records, before.records) || after.at.Uptime < time.Hour {
		t.Errorf("got %v, want %v", after, before)
	}
	for _, pragma := range []string{"PRAGMA journal_mode", "PRAGMA auto_vacuum", "PRAGMA page_size", "PRAGMA user_version"} {
		if got, want := scalar(t, s.writer, pragma), scalar(t, source.writer, pragma); got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
	_, err := s.List(t.Context(), ListQuery{Selection: Selection{Resource: "things"}, Revision: 1<<50 - 1})
	wantError(t, err, ErrCompacted)
	if next := must(s.Commit(t.Context(), put(thing("d"), 0, `{}`))); next != 1<<50+1 {
		t.Errorf("got revision %d", next)
	}
	if err := Import(t.Context(), path, Position{}, before.all); !os.IsExist(err) {
		t.Errorf("an import over a database: %v", err)
	}
}

func spoil(t *testing.T, s *Store, script string) {
	check(t, s.writer.use(t.Context(), func(db session) error {
		_, err := db.conn.ExecContext(t.Context(), script)
		return err
	}))
}

func TestCheckFindsEachBrokenInvariant(t *testing.T) {
	for script, says := range map[string]string{
		`INSERT INTO state SELECT * FROM state`:            "one row",
		`UPDATE state SET watermark = 99`:                  "watermark",
		`UPDATE sqlite_sequence SET seq = 3`:               "past the counter",
		`UPDATE log SET body = NULL WHERE revision = 1`:    "no create, update or delete",
		`DELETE FROM log WHERE revision = 1`:               "version before it",
		`DELETE FROM latest WHERE key = 'ns/a'`:            "missing from the index",
		`DELETE FROM log WHERE revision = 2`:               "disagrees",
		`UPDATE latest SET labels = ''`:                    "disagrees",
		`INSERT INTO tags VALUES ('#x', 'things', 'ns/a')`: "belongs to no object",
		`DELETE FROM tags WHERE tag = '!a'`:                "lacks 1",
		`UPDATE log SET body = x'7b' WHERE revision = 1`:   "not JSON",
		`UPDATE log SET encoding = 99 WHERE revision = 2`:  "unknown encoding",
		`PRAGMA writable_schema = ON; DELETE FROM sqlite_schema WHERE name = 'tags'; PRAGMA schema_version = 99`: "SQLite finds",
		`UPDATE log SET fields = replace(fields, '!b', '!a'); UPDATE latest SET fields = replace(fields, '!b', '!a');
		 UPDATE tags SET tag = '!a' WHERE tag = '!b'`: "same exclusive tag",
	} {
		s, stop := sample(t)
		check(t, s.Check(t.Context()))
		spoil(t, s, script)
		if err := s.Check(t.Context()); !IsDamage(err) || !strings.Contains(err.Error(), says) {
			t.Errorf("%s: got %v, want damage that says %q", script, err, says)
		}
		stop()
	}
}

func TestAnExportFailsRatherThanPassOnDamage(t *testing.T) {
	for _, script := range []string{`DELETE FROM log WHERE revision = 2`, `UPDATE log SET body = x'7b' WHERE revision = 2`} {
		s, _ := sample(t)
		spoil(t, s, script)
		if err := s.Export(t.Context(), new(collector)); !IsDamage(err) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}

func TestReadingADatabaseChangesNoFile(t *testing.T) {
	s, stop := sample(t)
	crashed, wal := string(must(os.ReadFile(s.options.Path))), string(must(os.ReadFile(s.options.Path+"-wal")))
	stop()
	stopped := string(must(os.ReadFile(s.options.Path)))
	s, stop = sample(t)
	spoil(t, s, `DROP TABLE tags; ALTER TABLE state DROP COLUMN reserved; ALTER TABLE state DROP COLUMN in_memory; PRAGMA user_version = 1`)
	stop()
	for name, files := range map[string]map[string]string{
		"stopped":             {"db": stopped},
		"crashed":             {"db": crashed, "db-wal": wal},
		"with an empty WAL":   {"db": stopped, "db-wal": ""},
		"with a torn WAL":     {"db": stopped, "db-wal": wal[:100]},
		"in the first format": {"db": string(must(os.ReadFile(s.options.Path)))},
	} {
		dir, after := t.TempDir(), map[string]string{}
		for file, content := range files {
			check(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
		}
		db := must(OpenReadOnly(t.Context(), filepath.Join(dir, "db")))
		var sink collector
		check(t, db.Check(t.Context()))
		check(t, db.Export(t.Context(), &sink))
		check(t, db.Close())
		for _, entry := range must(os.ReadDir(dir)) {
			after[entry.Name()] = string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
		}
		if len(sink.records) != 2 || sink.at.Revision != 7 || !maps.Equal(after, files) {
			t.Errorf("%s: got %d records at revision %d; files unchanged: %v", name, len(sink.records), sink.at.Revision, maps.Equal(after, files))
		}
	}
}

func TestANewerDatabaseIsNotCalledDamaged(t *testing.T) {
	s, stop := sample(t)
	spoil(t, s, `PRAGMA user_version = 9999`)
	stop()
	if _, err := OpenReadOnly(t.Context(), s.options.Path); err == nil || IsDamage(err) {
		t.Errorf("got %v", err)
	}
}
