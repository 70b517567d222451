package sqlite_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestNoWriteIsAcknowledgedIntoAFileThatTheNextStartWillNotOpen(t *testing.T) {
	replace := func(path string, content []byte) {
		Check(t, os.WriteFile(path+".copy", content, 0o600))
		Check(t, os.Rename(path+".copy", path))
	}
	moveDirectory := func(path string, _ []byte) { Check(t, os.Rename(filepath.Dir(path), t.TempDir()+"/d")) }
	for name, c := range map[string]struct {
		suffix string
		mishap func(path string, earlier []byte)
		// isKept says that the writes before the mishap are still there after a stop.
		isKept bool
	}{
		"database deleted":             {"", func(path string, _ []byte) { Check(t, os.Remove(path)) }, false},
		"database replaced by a copy":  {"", func(path string, _ []byte) { replace(path, Must(os.ReadFile(path))) }, true},
		"database overwritten":         {"", func(path string, earlier []byte) { Check(t, os.WriteFile(path, earlier, 0o600)) }, false},
		"directory moved":              {"", moveDirectory, false},
		"WAL deleted":                  {"-wal", func(path string, _ []byte) { Check(t, os.Remove(path)) }, true},
		"WAL replaced by an older one": {"-wal", replace, true},
		"WAL overwritten":              {"-wal", func(path string, earlier []byte) { Check(t, os.WriteFile(path, earlier, 0o600)) }, false},
		"WAL emptied":                  {"-wal", func(path string, _ []byte) { Check(t, os.Truncate(path, 0)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			path, ctx := TempPath(t), t.Context()
			s, log, stop := StartLogged(t, Options{Path: path})
			Must(s.Commit(ctx, Put(Thing("a"), 0, `1`)))
			earlier := Must(os.ReadFile(path + c.suffix))
			checkpoint(t, s)
			Must(s.Commit(ctx, Put(Thing("b"), 0, `2`)))
			c.mishap(path+c.suffix, earlier)

			_, err := s.Commit(ctx, Put(Thing("c"), 0, `3`))
			WantError(t, err, ErrFileLost)
			WantError(t, s.Health().Fault, ErrFileLost)
			if !strings.Contains(err.Error(), filepath.Base(path)+c.suffix+" was") || strings.Count(log.String(), "\n") != 1 {
				t.Errorf("got %v, and the log %q", err, log)
			}
			if !strings.Contains(err.Error(), "overwritten") {
				var held Collector
				Check(t, s.Export(ctx, &held))
				if len(held.Records) != 2 {
					t.Errorf("an export has %d records", len(held.Records))
				}
			}
			stop()
			if c.isKept {
				s, log, _ = StartLogged(t, Options{Path: path})
				Must(s.Get(ctx, Thing("b")))
				if log.String() != "" {
					t.Errorf("the next start logs %q", log)
				}
			}
		})
	}
}

func TestTouchingTheFilesStopsNoWrite(t *testing.T) {
	s, _ := Sample(t)
	checkpoint(t, s)
	Must(s.Commit(t.Context(), Put(Thing("d"), 0, `1`)))
	for _, suffix := range []string{"", "-wal"} {
		Check(t, os.Chtimes(PathOf(s)+suffix, time.Time{}, time.Unix(1, 0)))
	}
	Must(s.Commit(t.Context(), Put(Thing("e"), 0, `1`)))
}
