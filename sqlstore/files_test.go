package sqlstore

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestNoWriteIsAcknowledgedIntoAFileThatTheNextStartWillNotOpen(t *testing.T) {
	replace := func(path string, content []byte) {
		check(t, os.WriteFile(path+".copy", content, 0o600))
		check(t, os.Rename(path+".copy", path))
	}
	for name, c := range map[string]struct {
		suffix string
		mishap func(path string, earlier []byte)
		// isKept says that the writes before the mishap are still there after a stop.
		isKept bool
	}{
		"database deleted":             {"", func(path string, _ []byte) { check(t, os.Remove(path)) }, false},
		"database replaced by a copy":  {"", func(path string, _ []byte) { replace(path, must(os.ReadFile(path))) }, true},
		"database overwritten":         {"", func(path string, earlier []byte) { check(t, os.WriteFile(path, earlier, 0o600)) }, false},
		"directory moved":              {"", func(path string, _ []byte) { check(t, os.Rename(filepath.Dir(path), t.TempDir()+"/d")) }, false},
		"WAL deleted":                  {"-wal", func(path string, _ []byte) { check(t, os.Remove(path)) }, true},
		"WAL replaced by an older one": {"-wal", replace, true},
		"WAL overwritten":              {"-wal", func(path string, earlier []byte) { check(t, os.WriteFile(path, earlier, 0o600)) }, false},
		"WAL emptied":                  {"-wal", func(path string, _ []byte) { check(t, os.Truncate(path, 0)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			path, ctx := tempPath(t), t.Context()
			s, log, stop := openLogged(t, Options{Path: path})
			must(s.Commit(ctx, put(thing("a"), 0, `1`)))
			earlier := must(os.ReadFile(path + c.suffix))
			check(t, s.checkpoint(ctx))
			must(s.Commit(ctx, put(thing("b"), 0, `2`)))
			c.mishap(path+c.suffix, earlier)

			_, err := s.Commit(ctx, put(thing("c"), 0, `3`))
			wantError(t, err, ErrFileLost)
			wantError(t, s.Health().Fault, ErrFileLost)
			if !strings.Contains(err.Error(), filepath.Base(path)+c.suffix+" was") || strings.Count(log.String(), "\n") != 1 {
				t.Errorf("got %v, and the log %q", err, log)
			}
			if !s.files.lost.Load().isOverwritten {
				var held collector
				if check(t, s.Export(ctx, &held)); len(held.records) != 2 {
					t.Errorf("an export has %d records", len(held.records))
				}
			}
			if stop(); c.isKept {
				s, log, _ = openLogged(t, Options{Path: path})
				if must(s.Get(ctx, thing("b"))); log.String() != "" {
					t.Errorf("the next start logs %q", log)
				}
			}
		})
	}
}

func TestTouchingTheFilesStopsNoWrite(t *testing.T) {
	s, _ := sample(t)
	check(t, s.checkpoint(t.Context()))
	must(s.Commit(t.Context(), put(thing("d"), 0, `1`)))
	for _, suffix := range []string{"", "-wal"} {
		check(t, os.Chtimes(s.options.Path+suffix, time.Time{}, time.Unix(1, 0)))
	}
	must(s.Commit(t.Context(), put(thing("e"), 0, `1`)))
}
