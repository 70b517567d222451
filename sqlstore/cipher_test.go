package sqlstore

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func sealedWith(keys ...byte) Encryption {
	e := Encryption{Resources: []string{"things"}}
	for _, key := range keys {
		e.Ciphers = append(e.Ciphers, must(NewCipher([32]byte{key})))
	}
	return e
}

func filesHold(path string, text []byte) (found bool) {
	for _, entry := range must(os.ReadDir(filepath.Dir(path))) {
		found = found || bytes.Contains(must(os.ReadFile(filepath.Join(filepath.Dir(path), entry.Name()))), text)
	}
	return found
}

func TestEveryReadOpensHistoryThatWasWrittenUnderAnyEarlierKey(t *testing.T) {
	path, ctx := tempPath(t), t.Context()
	body := func(i int) string { return fmt.Sprintf(`"%d %s"`, i, strings.Repeat("canary ", 500)) }
	var revisions []int64
	var last int64
	var former []byte
	for round, encryption := range []Encryption{{}, sealedWith(1), sealedWith(1), sealedWith(2, 1), sealedWith(2)} {
		s, stop := open(t, Options{Path: path, Encryption: encryption})
		last = must(s.Commit(ctx, put(thing("a"), last, body(round))))
		revisions = append(revisions, last)
		gone := must(s.Commit(ctx, put(thing("gone"), 0, body(round))))
		head := must(s.Commit(ctx, drop(thing("gone"), gone)))
		changes, _, err := s.Changes(ctx, ChangeQuery{After: last, Through: head, Resources: []string{"things"}, MaxBytes: 1 << 20})
		check(t, err)
		got := [][]byte{must(s.Get(ctx, thing("a"))).Body, changes[0].New.Body, changes[1].Old.Body}
		want := [][]byte{[]byte(body(round)), []byte(body(round)), []byte(body(round))}
		for i, revision := range revisions {
			page := must(s.List(ctx, ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}, Revision: revision}))
			got = append(got, page.Records[0].Body, must(s.Versions(ctx, head, []int64{revision}, 1<<20))[0].Body)
			want = append(want, []byte(body(i)), []byte(body(i)))
		}
		if !bytes.Equal(bytes.Join(got, nil), bytes.Join(want, nil)) {
			t.Fatalf("round %d: got %.20q", round, got)
		}
		check(t, s.Check(ctx))
		if filesHold(path, []byte("canary")) != (round == 0) || round == 3 && filesHold(path, former) {
			t.Fatalf("round %d: the files hold the wrong form of the bodies", round)
		}
		former = []byte(scalar(t, s.writer, `SELECT body FROM log WHERE revision = 1`))[2000:2016]
		if got := scalar(t, s.writer, `SELECT journal_mode || auto_vacuum || page_size || has_remnants
			FROM pragma_journal_mode, pragma_auto_vacuum, pragma_page_size, state`); got != "wal210240" {
			t.Fatalf("round %d: the layout is %s", round, got)
		}
		if round == 0 { // free pages that still have their content
			spoil(t, s, `CREATE TABLE scratch AS SELECT body FROM log; DROP TABLE scratch`)
		}
		stop()
	}
	for _, wrong := range []Encryption{{}, sealedWith(1)} {
		if _, err := Open(ctx, Options{Path: path, Encryption: wrong}); err == nil || !strings.Contains(err.Error(), "not given") {
			t.Fatalf("opening without the key: %v", err)
		}
	}
	s, _ := open(t, Options{Path: path, Encryption: sealedWith(2), InMemory: []string{"things"}})
	if got := must(s.Hidden().Get(ctx, thing("a"))); string(got.Body) != body(4) {
		t.Fatalf("the hidden body is %.20q", got.Body)
	}
}

func TestABodyDoesNotOpenUnderAnotherName(t *testing.T) {
	s, _ := open(t, onEither(t, Options{Path: tempPath(t), Encryption: sealedWith(1)}))
	must(s.Commit(t.Context(), put(thing("a"), 0, `"a"`)))
	must(s.Commit(t.Context(), put(thing("b"), 0, `"b"`)))
	scalar(t, s.writer, `UPDATE log SET body = (SELECT body FROM log WHERE revision = 1) WHERE revision = 2 RETURNING 1`)
	if _, err := s.Get(t.Context(), thing("b")); !IsDamage(err) || !IsDamage(s.Check(t.Context())) {
		t.Fatalf("got %v", err)
	}
}

func TestAStartGoesOnWithoutTheCopyAndTheNextMakesUpForIt(t *testing.T) {
	path := tempPath(t)
	s, stop := open(t, Options{Path: path})
	must(s.Commit(t.Context(), put(thing("a"), 0, `"`+strings.Repeat("canary ", 5000)+`"`)))
	spoil(t, s, `UPDATE log SET body = CAST('1' AS BLOB), checksum = 0; UPDATE latest SET checksum = 0`)
	stop()
	check(t, os.Mkdir(path+".new", 0o700))
	for _, hasRemnants := range []bool{true, false} {
		s, stop = open(t, Options{Path: path, Encryption: sealedWith(1)})
		must(s.Get(t.Context(), thing("a")))
		if filesHold(path, []byte("canary")) != hasRemnants {
			t.Fatalf("remnants: want %v", hasRemnants)
		}
		stop()
	}
}
