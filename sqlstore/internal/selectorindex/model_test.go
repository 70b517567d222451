package selectorindex_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/selectorindex"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
)

// The labels are rare enough, and the lists frequent enough, for the index to answer most pages.
func TestPagesOfOlderRevisionsMatchAModelAmongCreatesDeletesAndChangesOfLabel(t *testing.T) {
	const names, apps, rounds = 200, 20, 150
	random := rand.New(rand.NewPCG(1, 2))
	s, _ := Start(t, Options{})
	revisions := map[string]int64{}
	appOf := map[string]string{}
	write := func(name string) {
		if revisions[name] != 0 && random.IntN(3) == 0 {
			Must(s.Commit(t.Context(), Drop(Thing(name), revisions[name])))
			delete(revisions, name)
			delete(appOf, name)
			return
		}
		appOf[name] = fmt.Sprint("app-", random.IntN(apps))
		revisions[name] = Must(s.Commit(t.Context(), labelled(name, revisions[name], appOf[name])))
	}
	for i := range names {
		write(fmt.Sprint(i))
	}

	var probe selectorindex.Cache // it gets the same lists as the store's own, and shows whether that can answer them
	defer probe.Clear()
	pages, indexedPages := 0, 0
	for round := range rounds {
		app := fmt.Sprint("app-", random.IntN(apps))
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(appOf)), func(name string) bool { return appOf[name] != app })
		query := byApp(app)
		query.MaxRecords = 3
		var got []string
		for query.Revision == 0 || query.From != "" {
			pages++
			if found, _ := find(t, s, &probe, app, query.Revision); found != nil {
				indexedPages++
			}
			page := Must(s.List(t.Context(), query))
			for _, r := range page.Records {
				got = append(got, r.Name)
			}
			query.Revision, query.From = page.Revision, page.Next
			for range 3 {
				write(fmt.Sprint(random.IntN(names)))
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("round %d: got %v for %s, want %v", round, got, app, want)
		}
	}
	if 2*indexedPages < pages {
		t.Errorf("the index could answer only %d of %d pages", indexedPages, pages)
	}
}
