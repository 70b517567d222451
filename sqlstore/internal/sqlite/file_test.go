package sqlite_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/sqlite"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestTheWriterSyncsEveryCommitToAWAL(t *testing.T) {
	s, _ := Start(t, Options{Path: TempPath(t)})
	wanted := map[string]string{"synchronous": "2", "journal_mode": "wal", "auto_vacuum": "2", "page_size": fmt.Sprint(backend.PageSize)}
	for pragma, want := range wanted {
		if got := Scalar(t, Writer(s), "PRAGMA "+pragma); got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
}

func TestAFileThatCannotBeOpenedIsLeftUntouched(t *testing.T) {
	source := TempPath(t)
	s, _ := Start(t, Options{Path: source})
	Check(t, Writer(s).Use(t.Context(), func(db backend.Conn) error {
		return db.Exec("PRAGMA user_version = 9999")
	}))
	database, wal := Must(os.ReadFile(source)), Must(os.ReadFile(source+"-wal"))
	for name, c := range map[string]struct {
		files map[string][]byte
		says  string
	}{
		"from a newer release that crashed": {map[string][]byte{"": database, "-wal": wal}, "newer release"},
		"empty":                             {map[string][]byte{"": {}}, "damaged"},
		"not SQLite":                        {map[string][]byte{"": bytes.Repeat([]byte("text"), 1000)}, "damaged"},
		"missing beside its WAL":            {map[string][]byte{"-wal": wal}, "is missing"},
	} {
		path := TempPath(t)
		for suffix, content := range c.files {
			Check(t, os.WriteFile(path+suffix, content, 0o600))
		}
		_, err := Open(t.Context(), Options{Path: path})
		if err == nil || !strings.Contains(err.Error(), c.says) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: got %v, want the path and %q", name, err, c.says)
		}
		for suffix, content := range c.files {
			if !bytes.Equal(Must(os.ReadFile(path+suffix)), content) {
				t.Errorf("%s: the file %q changed", name, suffix)
			}
		}
	}
}

func TestAHalfMadeDatabaseIsMadeAgain(t *testing.T) {
	path := TempPath(t)
	for _, suffix := range []string{".new", ".new-wal", ".new-journal"} {
		Check(t, os.WriteFile(path+suffix, []byte("torn"), 0o600))
	}
	s, _ := Start(t, Options{Path: path})
	Must(s.Commit(t.Context(), Put(Thing("a"), 0, "x")))
}

func TestReadingADatabaseChangesNoFile(t *testing.T) {
	s, stop := Sample(t)
	crashed, wal := string(Must(os.ReadFile(PathOf(s)))), string(Must(os.ReadFile(PathOf(s)+"-wal")))
	stop()
	stopped := string(Must(os.ReadFile(PathOf(s))))
	s, stop = Sample(t)
	Spoil(t, s, `DROP TABLE tags; ALTER TABLE state DROP COLUMN reserved; ALTER TABLE state DROP COLUMN in_memory; PRAGMA user_version = 1`)
	stop()
	for name, files := range map[string]map[string]string{
		"stopped":             {"db": stopped},
		"crashed":             {"db": crashed, "db-wal": wal},
		"with an empty WAL":   {"db": stopped, "db-wal": ""},
		"with a torn WAL":     {"db": stopped, "db-wal": wal[:100]},
		"in the first format": {"db": string(Must(os.ReadFile(PathOf(s))))},
	} {
		dir, after := t.TempDir(), map[string]string{}
		for file, content := range files {
			Check(t, os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600))
		}
		db := Must(OpenReadOnly(t.Context(), filepath.Join(dir, "db")))
		var sink Collector
		Check(t, db.Check(t.Context()))
		Check(t, db.Export(t.Context(), &sink))
		Check(t, db.Close())
		for _, entry := range Must(os.ReadDir(dir)) {
			after[entry.Name()] = string(Must(os.ReadFile(filepath.Join(dir, entry.Name()))))
		}
		if len(sink.Records) != 2 || sink.At.Revision != 7 || !maps.Equal(after, files) {
			t.Errorf("%s: got %d records at revision %d; files unchanged: %v",
				name, len(sink.Records), sink.At.Revision, maps.Equal(after, files))
		}
	}
}

func TestANewerDatabaseIsNotCalledDamaged(t *testing.T) {
	s, stop := Sample(t)
	Spoil(t, s, `PRAGMA user_version = 9999`)
	stop()
	if _, err := OpenReadOnly(t.Context(), PathOf(s)); err == nil || IsDamage(err) {
		t.Errorf("got %v", err)
	}
}

func TestAStartGoesOnWithoutTheCopyAndTheNextMakesUpForIt(t *testing.T) {
	path := TempPath(t)
	s, stop := Start(t, Options{Path: path})
	Must(s.Commit(t.Context(), Put(Thing("a"), 0, `"`+strings.Repeat("canary ", 5000)+`"`)))
	Spoil(t, s, `UPDATE log SET body = CAST('1' AS BLOB), checksum = 0; UPDATE latest SET checksum = 0`)
	stop()
	Check(t, os.Mkdir(path+".new", 0o700))
	for _, hasRemnants := range []bool{true, false} {
		s, stop = Start(t, Options{Path: path, Encryption: SealedWith(1)})
		Must(s.Get(t.Context(), Thing("a")))
		if FilesHold(path, []byte("canary")) != hasRemnants {
			t.Fatalf("remnants: want %v", hasRemnants)
		}
		stop()
	}
}

func TestACopyThatIsPutBackOverTheOriginalMovesTheRevisionsAhead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows it")
	}
	s, stop := Sample(t)
	stop()
	path := PathOf(s)
	saved, marked := Must(os.ReadFile(path)), sqlite.DatabaseID(path)
	s, stop = Start(t, Options{Path: PathOf(s)})
	used := Must(s.Commit(t.Context(), Put(Thing("d"), 0, `1`)))
	stop()
	Check(t, os.WriteFile(path, saved, 0o600))
	Eventually(t, "the file system's clock has moved", func() bool {
		Check(t, os.WriteFile(path+sqlite.MarkerSuffix, nil, 0o600))
		return sqlite.DatabaseID(path) != marked
	})
	s, _ = Start(t, Options{Path: PathOf(s)})
	if again := Must(s.Commit(t.Context(), Put(Thing("e"), 0, `1`))); again <= used {
		t.Errorf("revision %d was given out again", again)
	}
}
