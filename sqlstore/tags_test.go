package sqlstore_test

import (
	"strings"
	"testing"

	pgtest "github.com/coracle/coracle/scripts/postgres"
	. "github.com/coracle/coracle/sqlstore"                    //nolint:revive // to keep the tests short
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

func TestTagsFollowTheirRecords(t *testing.T) {
	s, _ := Start(t, Either(pgtest.ForTest(t), Options{}))
	address, owner := ExclusiveTag("ip/::1"), SharedTag("owner/a, b=c")
	tagged := func(name string, revision int64, tags ...Tag) Write {
		fields := map[string]string{"plain": "#!"}
		for _, tag := range tags {
			fields[string(tag)] = ""
		}
		w := Put(Thing(name), revision, "x")
		w.Record.Fields = NewAttributes(fields)
		return w
	}
	holders := func(q TagQuery) string {
		var names []string
		Check(t, s.Tags().EachPage(t.Context(), q, func(page []Tagged) error {
			for _, one := range page {
				names = append(names, one.Name)
			}
			return nil
		}))
		return strings.Join(names, " ")
	}
	a := Must(s.Commit(t.Context(), tagged("a", 0, address, owner)))
	_, err := s.Commit(t.Context(), tagged("b", 0, address, owner))
	WantError(t, err, ErrTaken)
	Equal(t, "owned after the refusal", holders(TagQuery{Tag: owner}), "a")

	a = Must(s.Commit(t.Context(), tagged("a", a, owner)))
	Must(s.Commit(t.Context(), tagged("b", 0, address, SharedTag("owner/a"))))
	Equal(t, "by prefix", holders(TagQuery{Tag: SharedTag("owner/"), AsPrefix: true}), "b a")
	Equal(t, "by a name that is a prefix", holders(TagQuery{Tag: SharedTag("owner/a")}), "b")
	Must(s.Commit(t.Context(), Drop(Thing("a"), a)))
	Equal(t, "owned after the delete", holders(TagQuery{Tag: owner}), "")
}
