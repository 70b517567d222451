package sqlstore_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestEveryReadOpensHistoryThatWasWrittenUnderAnyEarlierKey(t *testing.T) {
	path, ctx := TempPath(t), t.Context()
	body := func(i int) string { return fmt.Sprintf(`"%d %s"`, i, strings.Repeat("canary ", 500)) }
	var revisions []int64
	var last int64
	var former []byte
	for round, encryption := range []Encryption{{}, SealedWith(1), SealedWith(1), SealedWith(2, 1), SealedWith(2)} {
		s, stop := Start(t, Options{Path: path, Encryption: encryption})
		last = Must(s.Commit(ctx, Put(Thing("a"), last, body(round))))
		revisions = append(revisions, last)
		gone := Must(s.Commit(ctx, Put(Thing("gone"), 0, body(round))))
		head := Must(s.Commit(ctx, Drop(Thing("gone"), gone)))
		changes, _, err := s.Changes(ctx, ChangeQuery{After: last, Through: head, Resources: []string{"things"}, MaxBytes: 1 << 20})
		Check(t, err)
		got := [][]byte{Must(s.Get(ctx, Thing("a"))).Body, changes[0].New.Body, changes[1].Old.Body}
		want := [][]byte{[]byte(body(round)), []byte(body(round)), []byte(body(round))}
		for i, revision := range revisions {
			page := Must(s.List(ctx, ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}, Revision: revision}))
			got = append(got, page.Records[0].Body, Must(s.Versions(ctx, head, []int64{revision}, 1<<20))[0].Body)
			want = append(want, []byte(body(i)), []byte(body(i)))
		}
		if !bytes.Equal(bytes.Join(got, nil), bytes.Join(want, nil)) {
			t.Fatalf("round %d: got %.20q", round, got)
		}
		Check(t, s.Check(ctx))
		if FilesHold(path, []byte("canary")) != (round == 0) || round == 3 && FilesHold(path, former) {
			t.Fatalf("round %d: the files hold the wrong form of the bodies", round)
		}
		former = []byte(Scalar(t, Writer(s), `SELECT body FROM log WHERE revision = 1`))[2000:2016]
		if got := Scalar(t, Writer(s), `SELECT journal_mode || auto_vacuum || page_size || has_remnants
			FROM pragma_journal_mode, pragma_auto_vacuum, pragma_page_size, state`); got != "wal210240" {
			t.Fatalf("round %d: the layout is %s", round, got)
		}
		if round == 0 { // free pages that still have their content
			Spoil(t, s, `CREATE TABLE scratch AS SELECT body FROM log; DROP TABLE scratch`)
		}
		stop()
	}
	for _, wrong := range []Encryption{{}, SealedWith(1)} {
		if _, err := Open(ctx, Options{Path: path, Encryption: wrong}); err == nil || !strings.Contains(err.Error(), "not given") {
			t.Fatalf("opening without the key: %v", err)
		}
	}
	s, _ := Start(t, Options{Path: path, Encryption: SealedWith(2), InMemory: []string{"things"}})
	if got := Must(s.Hidden().Get(ctx, Thing("a"))); string(got.Body) != body(4) {
		t.Fatalf("the hidden body is %.20q", got.Body)
	}
}

func TestABodyDoesNotOpenUnderAnotherName(t *testing.T) {
	s, _ := Start(t, Either(pgtest.ForTest(t), Options{Path: TempPath(t), Encryption: SealedWith(1)}))
	Must(s.Commit(t.Context(), Put(Thing("a"), 0, `"a"`)))
	Must(s.Commit(t.Context(), Put(Thing("b"), 0, `"b"`)))
	Scalar(t, Writer(s), `UPDATE log SET body = (SELECT body FROM log WHERE revision = 1) WHERE revision = 2 RETURNING 1`)
	if _, err := s.Get(t.Context(), Thing("b")); !IsDamage(err) || !IsDamage(s.Check(t.Context())) {
		t.Fatalf("got %v", err)
	}
}
