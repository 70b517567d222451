package sqlstore

import (
	"bytes"
	"fmt"
	"slices"
	"testing"
)

func TestKeysAndAttributesMayHoldAnyBytes(t *testing.T) {
	s, _ := open(t, onEither(t, Options{}))
	names := []string{"?1", "A", `\x41`, "a\x00b", "a'b", "b", "é", "\xfe"} // in the order of their bytes
	for _, name := range slices.Backward(names) {
		w := put(thing(name), 0, name)
		w.Record.Fields = NewAttributes(map[string]string{string(SharedTag(name)): name})
		must(s.Commit(t.Context(), w))
	}
	for i, r := range must(s.List(t.Context(), ListQuery{Selection: Selection{Resource: "things", Namespace: "ns"}})).Records {
		key, _, err := s.Tags().First(t.Context(), SharedTag(names[i]))
		if check(t, err); r.Name != names[i] || key != r.Key || string(must(s.Get(t.Context(), key)).Body) != r.Name {
			t.Errorf("got %q and %q, want %q", r.Name, key.Name, names[i])
		}
	}
}

func TestEveryPagedReadGetsAllOfAMixOfSizes(t *testing.T) {
	const count, pageBytes = 120, 4 << 10
	s, _ := open(t, onEither(t, Options{}))
	var want []int64
	bodyOf := func(revision int64) []byte { // a run of small ones, and then each size in turn
		return bytes.Repeat([]byte("1"), []int{1, 300, 3 * pageBytes, pageBytes}[max(revision-count*3/4, 0)%4])
	}
	for i := range int64(count) {
		want = append(want, must(s.Commit(t.Context(), put(thing(fmt.Sprintf("%03d", i)), 0, string(bodyOf(i+1))))))
	}
	readers := map[string]func(got []int64) []Record{
		"list": func(got []int64) []Record {
			query := ListQuery{Selection: Selection{Resource: "things", AllNamespaces: true}, From: thing(fmt.Sprintf("%03d", len(got))).path(), MaxBytes: pageBytes}
			page := must(s.List(t.Context(), query))
			if next := len(got) + len(page.Records); next < count && page.Next != thing(fmt.Sprintf("%03d", next)).path() {
				t.Fatalf("after %d records the next is %q", next, page.Next)
			}
			return page.Records
		},
		"versions": func(got []int64) []Record { return must(s.Versions(t.Context(), count, want[len(got):], pageBytes)) },
		"changes": func(got []int64) (records []Record) {
			changes, through, err := s.Changes(t.Context(), ChangeQuery{After: int64(len(got)), Through: count, Resources: []string{"things"}, MaxBytes: pageBytes})
			if check(t, err); through != int64(len(got)+len(changes)) {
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
	check(t, s.Check(t.Context()))
}
