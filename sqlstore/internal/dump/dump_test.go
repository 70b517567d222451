package dump_test

import (
	"os"
	"reflect"
	"testing"
	"time"

	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestAnImportHasTheRecordsAndNoHistory(t *testing.T) {
	source, _ := Sample(t)
	var before, after Collector
	Check(t, source.Export(t.Context(), &before))
	path := TempPath(t)
	Check(t, Import(t.Context(), path, Position{Revision: 1 << 50, Uptime: time.Hour}, before.All))
	s, _ := Start(t, Options{Path: path})
	Check(t, s.Check(t.Context()))
	Check(t, s.Export(t.Context(), &after))
	if !reflect.DeepEqual(after.Records, before.Records) || after.At.Uptime < time.Hour {
		t.Errorf("got %v, want %v", after, before)
	}
	for _, pragma := range []string{"PRAGMA journal_mode", "PRAGMA auto_vacuum", "PRAGMA page_size", "PRAGMA user_version"} {
		if got, want := Scalar(t, Writer(s), pragma), Scalar(t, Writer(source), pragma); got != want {
			t.Errorf("%s is %s, want %s", pragma, got, want)
		}
	}
	_, err := s.List(t.Context(), ListQuery{Selection: Selection{Resource: "things"}, Revision: 1<<50 - 1})
	WantError(t, err, ErrCompacted)
	if next := Must(s.Commit(t.Context(), Put(Thing("d"), 0, `{}`))); next != 1<<50+1 {
		t.Errorf("got revision %d", next)
	}
	if err := Import(t.Context(), path, Position{}, before.All); !os.IsExist(err) {
		t.Errorf("an import over a database: %v", err)
	}
}

func TestAnExportFailsRatherThanPassOnDamage(t *testing.T) {
	for _, script := range []string{`DELETE FROM log WHERE revision = 2`, `UPDATE log SET body = x'7b' WHERE revision = 2`} {
		s, _ := Sample(t)
		Spoil(t, s, script)
		if err := s.Export(t.Context(), new(Collector)); !IsDamage(err) {
			t.Errorf("%s: got %v", script, err)
		}
	}
}
