package sqlstore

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
)

func allThings() ListQuery {
	return ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}}
}

func TestADamagedVersionHarmsOnlyItsObject(t *testing.T) {
	for name, encryption := range map[string]Encryption{"plain": {}, "sealed": sealedWith(1)} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			s, log, _ := openLogged(t, onEither(t, Options{Path: tempPath(t), Encryption: encryption}))
			for i, name := range []string{"a", "b", "c"} {
				w := put(thing(name), 0, fmt.Sprint(i))
				w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag(name)): ""})
				must(s.Commit(ctx, w))
			}
			check(t, s.writer.transact(ctx, func(db session) error { return db.send(`UPDATE log SET body = ? WHERE revision < 3`, []byte(`7`)) }))

			_, err := s.Get(ctx, thing("a"))
			if damaged, ok := errors.AsType[*DamagedError](err); !ok || damaged.Record.Revision != 1 || len(damaged.Record.Fields.Tags()) != 1 {
				t.Fatalf("got %v", err)
			}
			page := must(s.List(ctx, allThings()))
			if len(page.Records) != 1 || string(page.Records[0].Body) != "2" || len(page.Damaged) != 2 {
				t.Errorf("listed %+v", page)
			}
			if versions := must(s.Versions(ctx, 3, []int64{2, 3}, 1<<20)); versions[0].Body != nil || string(versions[1].Body) != "2" {
				t.Errorf("got the versions %+v", versions)
			}
			eventually(t, "the head has moved", func() bool { head, _ := s.Head(); return head == 3 })
			_, _, err = s.Changes(ctx, ChangeQuery{After: 1, Through: 3, Resources: []string{"things"}, MaxBytes: 1 << 20})
			wantError(t, err, ErrCompacted)
			if !IsDamage(s.Check(ctx)) || !slices.Equal(s.Integrity().KnownDamaged(), []Key{thing("a"), thing("b")}) || s.Health().Fault != nil ||
				strings.Count(log.String(), "things ns/a") != 1 {
				t.Errorf("known are %v, and the log is %q", s.Integrity().KnownDamaged(), log)
			}

			must(s.Commit(ctx, drop(thing("a"), 1)))
			must(s.Commit(ctx, put(thing("b"), 2, `"new"`)))
			check(t, s.Check(ctx))
			if got := must(s.Get(ctx, thing("b"))); string(got.Body) != `"new"` || must(s.Tags().Has(ctx, ExclusiveTag("a"))) {
				t.Errorf("got %s", got.Body)
			}
			eventually(t, "no damage is known", func() bool { return len(s.Integrity().KnownDamaged()) == 0 })
		})
	}
}

// Each byte that is in use in the tables is changed in turn, in the file itself.
func TestNoChangedByteIsServedAsTrue(t *testing.T) {
	s, stop := sample(t)
	ctx, path := t.Context(), s.options.Path
	read := func(s *Store) (found []Record, isWhole bool) {
		selected := allThings()
		selected.Labels = must(labels.Parse("name"))
		isWhole = true
		for _, query := range []ListQuery{allThings(), selected} {
			page, err := s.List(ctx, query)
			found, isWhole = append(found, page.Records...), isWhole && err == nil && len(page.Records) == 2
		}
		for _, name := range []string{"a", "b", "c"} {
			if record, err := s.Get(ctx, thing(name)); err == nil {
				found = append(found, record)
			}
		}
		return found, isWhole && len(found) == 6
	}
	truth, _ := read(s)
	var roots []int
	for _, table := range []string{"log", "latest", "tags"} {
		var root int
		must(fmt.Sscan(scalar(t, s.writer, `SELECT rootpage FROM sqlite_schema WHERE name = '`+table+`'`), &root))
		roots = append(roots, root)
	}
	stop()
	sound, outcomes := must(os.ReadFile(path)), map[string]int{}
	for _, root := range roots {
		page := sound[(root-1)*pageSize:][:pageSize]
		for offset := int(page[5])<<8 | int(page[6]); offset < pageSize; offset += 2 { // from the start of the cells
			changed := slices.Clone(sound)
			changed[(root-1)*pageSize+offset] ^= 1 << (offset % 7)
			check(t, errors.Join(os.RemoveAll(path+"-wal"), os.WriteFile(path, changed, 0o600)))
			log := new(testLog)
			s, err := Open(ctx, Options{Path: path, Logger: slog.New(slog.NewTextHandler(log, nil))})
			if err != nil {
				if outcomes["refused"]++; !IsDamage(err) {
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
			check(t, s.Close())
		}
	}
	if t.Log(outcomes); outcomes["confined"] == 0 || outcomes["rebuilt"] == 0 {
		t.Errorf("got %v", outcomes)
	}
}

func TestADamagedIndexIsRebuiltWhileTheStoreRuns(t *testing.T) {
	ctx := t.Context()
	s, log, _ := openLogged(t, onEither(t, Options{Path: tempPath(t)}))
	w := put(thing("a"), 0, `1`)
	w.Record.Fields = NewAttributes(map[string]string{string(SharedTag("owner")): ""})
	must(s.Commit(ctx, w))
	must(s.Commit(ctx, put(thing("b"), 0, `2`)))
	must(s.Commit(ctx, drop(thing("b"), 2)))
	check(t, s.writer.transact(ctx, func(db session) error {
		return errors.Join(db.send(`UPDATE latest SET live = NOT live`), db.send(`DELETE FROM tags`))
	}))
	var loaded []string
	follower := s.Follow("things", func() {})
	load := func() {
		loaded = nil
		page := must(s.List(ctx, allThings()))
		for _, record := range page.Records {
			loaded = append(loaded, record.Name)
		}
		follower.SkipTo(page.Revision)
	}
	refresh := func() {
		if err := follower.Read(ctx, func([]Change) {}); err != nil {
			wantError(t, err, ErrCompacted)
			load()
		}
	}
	load()
	eventually(t, "the index is sound and read again", func() bool { refresh(); return slices.Equal(loaded, []string{"a"}) })
	check(t, s.Check(ctx))
	_, err := s.Get(ctx, thing("b"))
	wantError(t, err, ErrNotFound)
	if !must(s.Tags().Has(ctx, SharedTag("owner"))) || must(s.Commit(ctx, put(thing("b"), 0, `2`))) != 5 {
		t.Error("the tags or the revisions are wrong")
	}
	eventually(t, "it is logged, and nothing is known to be damaged", func() bool {
		return strings.Contains(log.String(), "rebuilt") && len(s.Integrity().KnownDamaged()) == 0
	})
}

func TestALargeDatabaseThatHasLostRowsStopsAnswering(t *testing.T) {
	s, stop := sample(t)
	must(s.Commit(t.Context(), put(thing("large"), 0, `"`+strings.Repeat("x", checkAtOpenBytes)+`"`)))
	spoil(t, s, `DELETE FROM log WHERE key = 'ns/a'`)
	stop()
	s, log, _ := openLogged(t, Options{Path: s.options.Path})
	eventually(t, "the store finds out", func() bool { return strings.Contains(log.String(), "not ready") })
	_, err := s.List(t.Context(), allThings())
	wantError(t, err, ErrUnsound)
	_, err = s.Commit(t.Context(), put(thing("d"), 0, `1`))
	wantError(t, err, ErrUnsound)
}

func TestRowsFromBeforeChecksumsGetThemUnlessTheyAreDamaged(t *testing.T) {
	s, stop := sample(t)
	spoil(t, s, `UPDATE log SET checksum = 0; UPDATE latest SET checksum = 0; UPDATE log SET body = x'7b' WHERE revision = 2`)
	stop()
	s, _, _ = openLogged(t, Options{Path: s.options.Path})
	if got := scalar(t, s.writer, `SELECT group_concat(revision) FROM log WHERE checksum = 0`); got != "2" {
		t.Errorf("the revisions %s have no checksum", got)
	}
	if page := must(s.List(t.Context(), allThings())); len(page.Records) != 1 || len(page.Damaged) != 1 {
		t.Errorf("listed %+v", page)
	}
}

func TestANewKeyDoesNotMakeADamagedVersionSound(t *testing.T) {
	s, stop := sample(t)
	spoil(t, s, `UPDATE log SET body = CAST('"canary"' AS BLOB) WHERE revision = 2`)
	stop()
	s, _, _ = openLogged(t, Options{Path: s.options.Path, Encryption: sealedWith(1)})
	if _, err := s.Get(t.Context(), thing("a")); !IsDamage(err) || filesHold(s.options.Path, []byte("canary")) {
		t.Errorf("got %v", err)
	}
	if got := must(s.Get(t.Context(), thing("b"))); !bytes.Equal(got.Body, []byte(`{"v":2}`)) {
		t.Errorf("got %s", got.Body)
	}
}
