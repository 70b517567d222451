package integrity_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/integrity"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestADamagedVersionHarmsOnlyItsObject(t *testing.T) {
	for name, encryption := range map[string]Encryption{"plain": {}, "sealed": SealedWith(1)} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			s, log, _ := StartLogged(t, Either(pgtest.ForTest(t), Options{Path: TempPath(t), Encryption: encryption}))
			for i, name := range []string{"a", "b", "c"} {
				w := Put(Thing(name), 0, fmt.Sprint(i))
				w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag(name)): ""})
				Must(s.Commit(ctx, w))
			}
			Check(t, Writer(s).Transact(ctx, func(db backend.Conn) error {
				return db.Queue(`UPDATE log SET body = ? WHERE revision < 3`, []byte(`7`))
			}))

			_, err := s.Get(ctx, Thing("a"))
			damaged, ok := errors.AsType[*DamagedError](err)
			if !ok || damaged.Record.Revision != 1 || len(damaged.Record.Fields.Tags()) != 1 {
				t.Fatalf("got %v", err)
			}
			page := Must(s.List(ctx, AllThings()))
			if len(page.Records) != 1 || string(page.Records[0].Body) != "2" || len(page.Damaged) != 2 {
				t.Errorf("listed %+v", page)
			}
			if versions := Must(s.Versions(ctx, 3, []int64{2, 3}, 1<<20)); versions[0].Body != nil || string(versions[1].Body) != "2" {
				t.Errorf("got the versions %+v", versions)
			}
			Eventually(t, "the head has moved", func() bool { head, _ := s.Head(); return head == 3 })
			_, _, err = s.Changes(ctx, ChangeQuery{After: 1, Through: 3, Resources: []string{"things"}, MaxBytes: 1 << 20})
			WantError(t, err, ErrCompacted)
			if !IsDamage(s.Check(ctx)) || !slices.Equal(s.Integrity().KnownDamaged(), []Key{Thing("a"), Thing("b")}) ||
				s.Health().Fault != nil || strings.Count(log.String(), "things ns/a") != 1 {
				t.Errorf("known are %v, and the log is %q", s.Integrity().KnownDamaged(), log)
			}

			Must(s.Commit(ctx, Drop(Thing("a"), 1)))
			Must(s.Commit(ctx, Put(Thing("b"), 2, `"new"`)))
			Check(t, s.Check(ctx))
			if got := Must(s.Get(ctx, Thing("b"))); string(got.Body) != `"new"` || Must(s.Tags().Has(ctx, ExclusiveTag("a"))) {
				t.Errorf("got %s", got.Body)
			}
			Eventually(t, "no damage is known", func() bool { return len(s.Integrity().KnownDamaged()) == 0 })
		})
	}
}

// Each byte that is in use in the tables is changed in turn, in the file itself.
func TestNoChangedByteIsServedAsTrue(t *testing.T) {
	s, stop := Sample(t)
	ctx, path := t.Context(), PathOf(s)
	read := func(s *Store) (found []Record, isWhole bool) {
		selected := AllThings()
		selected.Labels = Must(labels.Parse("name"))
		isWhole = true
		for _, query := range []ListQuery{AllThings(), selected} {
			page, err := s.List(ctx, query)
			found, isWhole = append(found, page.Records...), isWhole && err == nil && len(page.Records) == 2
		}
		for _, name := range []string{"a", "b", "c"} {
			if record, err := s.Get(ctx, Thing(name)); err == nil {
				found = append(found, record)
			}
		}
		return found, isWhole && len(found) == 6
	}
	truth, _ := read(s)
	var roots []int
	for _, table := range []string{"log", "latest", "tags"} {
		var root int
		Must(fmt.Sscan(Scalar(t, Writer(s), `SELECT rootpage FROM sqlite_schema WHERE name = '`+table+`'`), &root))
		roots = append(roots, root)
	}
	stop()
	sound, outcomes := Must(os.ReadFile(path)), map[string]int{}
	for _, root := range roots {
		page := sound[(root-1)*backend.PageSize:][:backend.PageSize]
		for offset := int(page[5])<<8 | int(page[6]); offset < backend.PageSize; offset += 2 { // from the start of the cells
			changed := slices.Clone(sound)
			changed[(root-1)*backend.PageSize+offset] ^= 1 << (offset % 7)
			Check(t, errors.Join(os.RemoveAll(path+"-wal"), os.WriteFile(path, changed, 0o600)))
			log := new(Log)
			s, err := Open(ctx, Options{Path: path, Logger: slog.New(slog.NewTextHandler(log, nil))})
			if err != nil {
				outcomes["refused"]++
				if !IsDamage(err) {
					t.Errorf("page %d, byte %d: %v", root, offset, err)
				}
				continue
			}
			found, isWhole := read(s)
			for _, record := range found {
				if !slices.ContainsFunc(truth, func(r Record) bool { return reflect.DeepEqual(r, record) }) {
					t.Errorf("page %d, byte %d: served %+v", root, offset, record)
				}
			}
			switch verdict := s.Check(ctx); {
			case (!isWhole || verdict != nil) && log.String() == "":
				t.Errorf("page %d, byte %d: nothing is logged; Check says %v", root, offset, verdict)
			case s.Health().Fault != nil:
				outcomes["not ready"]++
			case !isWhole:
				outcomes["confined"]++
			case strings.Contains(log.String(), "rebuilt"):
				outcomes["rebuilt"]++
			}
			Check(t, s.Close())
		}
	}
	t.Log(outcomes)
	if outcomes["confined"] == 0 || outcomes["rebuilt"] == 0 {
		t.Errorf("got %v", outcomes)
	}
}

func TestADamagedIndexIsRebuiltWhileTheStoreRuns(t *testing.T) {
	ctx := t.Context()
	s, log, _ := StartLogged(t, Either(pgtest.ForTest(t), Options{Path: TempPath(t)}))
	w := Put(Thing("a"), 0, `1`)
	w.Record.Fields = NewAttributes(map[string]string{string(SharedTag("owner")): ""})
	Must(s.Commit(ctx, w))
	Must(s.Commit(ctx, Put(Thing("b"), 0, `2`)))
	Must(s.Commit(ctx, Drop(Thing("b"), 2)))
	Check(t, Writer(s).Transact(ctx, func(db backend.Conn) error {
		return errors.Join(db.Queue(`UPDATE latest SET live = NOT live`), db.Queue(`DELETE FROM tags`))
	}))
	var loaded []string
	follower := s.Follow("things", func() {})
	load := func() {
		loaded = nil
		page := Must(s.List(ctx, AllThings()))
		for _, record := range page.Records {
			loaded = append(loaded, record.Name)
		}
		follower.SkipTo(page.Revision)
	}
	refresh := func() {
		if err := follower.Read(ctx, func([]Change) {}); err != nil {
			WantError(t, err, ErrCompacted)
			load()
		}
	}
	load()
	Eventually(t, "the index is sound and read again", func() bool { refresh(); return slices.Equal(loaded, []string{"a"}) })
	Check(t, s.Check(ctx))
	_, err := s.Get(ctx, Thing("b"))
	WantError(t, err, ErrNotFound)
	if !Must(s.Tags().Has(ctx, SharedTag("owner"))) || Must(s.Commit(ctx, Put(Thing("b"), 0, `2`))) != 5 {
		t.Error("the tags or the revisions are wrong")
	}
	Eventually(t, "it is logged, and nothing is known to be damaged", func() bool {
		return strings.Contains(log.String(), "rebuilt") && len(s.Integrity().KnownDamaged()) == 0
	})
}

func TestALargeDatabaseThatHasLostRowsStopsAnswering(t *testing.T) {
	s, stop := Sample(t)
	Must(s.Commit(t.Context(), Put(Thing("large"), 0, `"`+strings.Repeat("x", integrity.MaxBytesCheckedAtOpen)+`"`)))
	Spoil(t, s, `DELETE FROM log WHERE key = 'ns/a'`)
	stop()
	s, log, _ := StartLogged(t, Options{Path: PathOf(s)})
	Eventually(t, "the store finds out", func() bool { return strings.Contains(log.String(), "not ready") })
	_, err := s.List(t.Context(), AllThings())
	WantError(t, err, ErrUnsound)
	_, err = s.Commit(t.Context(), Put(Thing("d"), 0, `1`))
	WantError(t, err, ErrUnsound)
}

func TestRowsFromBeforeChecksumsGetThemUnlessTheyAreDamaged(t *testing.T) {
	s, stop := Sample(t)
	Spoil(t, s, `UPDATE log SET checksum = 0; UPDATE latest SET checksum = 0; UPDATE log SET body = x'7b' WHERE revision = 2`)
	stop()
	s, _, _ = StartLogged(t, Options{Path: PathOf(s)})
	if got := Scalar(t, Writer(s), `SELECT group_concat(revision) FROM log WHERE checksum = 0`); got != "2" {
		t.Errorf("the revisions %s have no checksum", got)
	}
	if page := Must(s.List(t.Context(), AllThings())); len(page.Records) != 1 || len(page.Damaged) != 1 {
		t.Errorf("listed %+v", page)
	}
}

func TestANewKeyDoesNotMakeADamagedVersionSound(t *testing.T) {
	s, stop := Sample(t)
	Spoil(t, s, `UPDATE log SET body = CAST('"canary"' AS BLOB) WHERE revision = 2`)
	stop()
	s, _, _ = StartLogged(t, Options{Path: PathOf(s), Encryption: SealedWith(1)})
	if _, err := s.Get(t.Context(), Thing("a")); !IsDamage(err) || FilesHold(PathOf(s), []byte("canary")) {
		t.Errorf("got %v", err)
	}
	if got := Must(s.Get(t.Context(), Thing("b"))); !bytes.Equal(got.Body, []byte(`{"v":2}`)) {
		t.Errorf("got %s", got.Body)
	}
}
