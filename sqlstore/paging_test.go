package sqlstore_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestKeysAndAttributesMayHoldAnyBytes(t *testing.T) {
	s, _ := Start(t, Either(pgtest.ForTest(t), Options{}))
	names := []string{"?1", "A", `\x41`, "a\x00b", "a'b", "b", "é", "\xfe"} // in the order of their bytes
	for _, name := range slices.Backward(names) {
		w := Put(Thing(name), 0, name)
		w.Record.Fields = NewAttributes(map[string]string{string(SharedTag(name)): name})
		Must(s.Commit(t.Context(), w))
	}
	for i, r := range Must(s.List(t.Context(), ListQuery{Selection: Selection{Resource: "things", Namespace: "ns"}})).Records {
		key, _, err := s.Tags().First(t.Context(), SharedTag(names[i]))
		Check(t, err)
		if r.Name != names[i] || key != r.Key || string(Must(s.Get(t.Context(), key)).Body) != r.Name {
			t.Errorf("got %q and %q, want %q", r.Name, key.Name, names[i])
		}
	}
}

func TestEveryPagedReadGetsAllOfAMixOfSizes(t *testing.T) {
	const count, pageBytes = 120, 4 << 10
	s, _ := Start(t, Either(pgtest.ForTest(t), Options{}))
	var want []int64
	bodyOf := func(revision int64) []byte { // a run of small ones, and then each size in turn
		return bytes.Repeat([]byte("1"), []int{1, 300, 3 * pageBytes, pageBytes}[max(revision-count*3/4, 0)%4])
	}
	for i := range int64(count) {
		want = append(want, Must(s.Commit(t.Context(), Put(Thing(fmt.Sprintf("%03d", i)), 0, string(bodyOf(i+1))))))
	}
	readers := map[string]func(got []int64) []Record{
		"list": func(got []int64) []Record {
			query := AllThings()
			query.From = Thing(fmt.Sprintf("%03d", len(got))).Path()
			query.MaxBytes = pageBytes
			page := Must(s.List(t.Context(), query))
			if next := len(got) + len(page.Records); next < count && page.Next != Thing(fmt.Sprintf("%03d", next)).Path() {
				t.Fatalf("after %d records the next is %q", next, page.Next)
			}
			return page.Records
		},
		"versions": func(got []int64) []Record { return Must(s.Versions(t.Context(), count, want[len(got):], pageBytes)) },
		"changes": func(got []int64) (records []Record) {
			query := ChangeQuery{After: int64(len(got)), Through: count, Resources: []string{"things"}, MaxBytes: pageBytes}
			changes, through, err := s.Changes(t.Context(), query)
			Check(t, err)
			if through != int64(len(got)+len(changes)) {
				t.Fatalf("%d changes after %d are said to reach %d", len(changes), len(got), through)
			}
			for _, c := range changes {
				records = append(records, c.New)
			}
			return records
		},
	}
	for name, read := range readers {
		var got []int64
		for len(got) < count {
			page, size := read(got), 0
			for _, r := range page {
				if size >= pageBytes || !bytes.Equal(r.Body, bodyOf(r.Revision)) {
					t.Fatalf("%s: revision %d is wrong, or comes after %d bytes", name, r.Revision, size)
				}
				got, size = append(got, r.Revision), size+len(r.Body)
			}
			if len(page) == 0 {
				t.Fatalf("%s: no progress after %d", name, len(got))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	Check(t, s.Check(t.Context()))
}
