package sqlstore

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
)

// openUnchecked opens a store that is too large to be checked at once, and does not run it.
func openUnchecked(t *testing.T, spoilWith func(path string)) *Store {
	s, stop := sample(t)
	must(s.Commit(t.Context(), put(thing("large"), 0, `"`+strings.Repeat("x", checkAtOpenBytes)+`"`)))
	stop()
	spoilWith(s.options.Path)
	s = must(Open(t.Context(), s.options))
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func TestAKeyThatDamageHidesIsNotTakenToBeGone(t *testing.T) {
	const entry = "thingsns/b" // in the index, its revision follows
	for _, changed := range []string{"thingsns/c", "thingsns/A", "thingsns/z", "zhingsns/b", "ahingsns/b"} {
		s := openUnchecked(t, func(path string) {
			content := string(must(os.ReadFile(path)))
			if strings.Count(content, entry+"\x04") != 1 {
				t.Fatal("the entry is not in the file")
			}
			check(t, os.WriteFile(path, []byte(strings.Replace(content, entry+"\x04", changed+"\x04", 1)), 0o600))
		})
		ctx := t.Context()
		_, err := s.Get(ctx, thing("b"))
		wantError(t, err, ErrUnsound)
		wantError(t, s.Integrity().ConfirmAbsent(ctx, thing("b")), ErrUnsound)

		check(t, s.selfCheck(ctx))
		must(s.Get(ctx, thing("b")))
		wantError(t, s.Integrity().ConfirmAbsent(ctx, thing("b")), ErrConflict)
		check(t, s.Integrity().ConfirmAbsent(ctx, thing("bb")))
	}
}

func TestAKeyThatIsGoneIsNotFoundBeforeTheFirstCheck(t *testing.T) {
	s := openUnchecked(t, func(string) {})
	for _, key := range []Key{thing("c"), thing("aa"), {Resource: "a"}, {Resource: "z"}} {
		_, err := s.Get(t.Context(), key)
		wantError(t, err, ErrNotFound)
	}
	spoil(t, s, `UPDATE latest SET live = 0 WHERE key = 'ns/a'`)
	_, err := s.Get(t.Context(), thing("a"))
	wantError(t, err, ErrUnsound)
}

func TestCompactionFollowsNoChangedLink(t *testing.T) {
	for _, script := range []string{
		`UPDATE log SET previous = 2 WHERE revision = 4`, // another object's only row
		`UPDATE log SET previous = 4 WHERE revision = 1`,
		`UPDATE log SET previous = 5 WHERE revision = 7`, // an older version of its own
		`UPDATE log SET previous = 0 WHERE revision = 7`,
		`UPDATE log SET operation = 3 WHERE revision = 2`,
		`UPDATE log SET operation = 2 WHERE revision = 7`,
	} {
		s, _ := sample(t)
		ctx := t.Context()
		spoil(t, s, script)
		if !IsDamage(s.readers.check(ctx, nil)) {
			t.Errorf("%s: a check finds nothing", script)
		}
		check(t, s.dropHistory(ctx, s.Uptime().Milliseconds(), -1))
		if rows := scalar(t, s.writer, `SELECT group_concat(revision) FROM log`); rows != "2,4" {
			t.Errorf("%s: the rows %s are left", script, rows)
		}
		check(t, s.selfCheck(ctx))
		if page := must(s.List(ctx, allThings())); len(page.Records) != 2 || s.Check(ctx) != nil {
			t.Errorf("%s: listed %+v, and Check says %v", script, page, s.Check(ctx))
		}
	}
}

func TestAnObjectThatIsDamagedInTheLogAndTheIndexStaysUntilItIsDeleted(t *testing.T) {
	for column, changed := range map[string]string{"labels": ",name=x,", "fields": ",!a=,#ownes=,"} {
		s, _, _ := openLogged(t, onEither(t, Options{Path: tempPath(t)}))
		ctx := t.Context()
		w := put(thing("a"), must(s.Commit(ctx, put(thing("a"), 0, `1`))), `2`)
		w.Record.Fields = NewAttributes(map[string]string{string(ExclusiveTag("a")): "", string(SharedTag("owner")): ""})
		revision := must(s.Commit(ctx, w))
		for _, table := range []string{"log", "latest"} {
			check(t, s.writer.transact(ctx, func(db session) error {
				return db.send(fmt.Sprintf(`UPDATE %s SET %s = ? WHERE revision = ?`, table, column), changed, revision)
			}))
		}
		check(t, s.selfCheck(ctx))
		if got, err := s.Get(ctx, thing("a")); !IsDamage(err) {
			t.Fatalf("%s: got %s, %v", column, got.Body, err)
		}
		must(s.Commit(ctx, drop(thing("a"), revision)))
		if check(t, s.Check(ctx)); must(s.Tags().Has(ctx, ExclusiveTag("a"))) {
			t.Errorf("%s: its tag is left", column)
		}
	}
}

func TestACopyThatIsPutBackOverTheOriginalMovesTheRevisionsAhead(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows it")
	}
	s, stop := sample(t)
	stop()
	path := s.options.Path
	saved, marked := must(os.ReadFile(path)), databaseID(path)
	s, stop = open(t, s.options)
	used := must(s.Commit(t.Context(), put(thing("d"), 0, `1`)))
	stop()
	check(t, os.WriteFile(path, saved, 0o600))
	eventually(t, "the file system's clock has moved", func() bool {
		check(t, os.WriteFile(path+markerSuffix, nil, 0o600))
		return databaseID(path) != marked
	})
	s, _ = open(t, s.options)
	if again := must(s.Commit(t.Context(), put(thing("e"), 0, `1`))); again <= used {
		t.Errorf("revision %d was given out again", again)
	}
}
