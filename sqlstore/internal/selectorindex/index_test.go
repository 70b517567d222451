package selectorindex_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	. "github.com/coracle/coracle/sqlstore" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/selectorindex"
	. "github.com/coracle/coracle/sqlstore/internal/storetest" //nolint:revive // to keep the tests short
	"github.com/coracle/coracle/sqlstore/internal/tables"
)

func TestASparseSelectorIsAnsweredFromTheIndexAndStillSeesLaterWrites(t *testing.T) {
	s, _ := Start(t, Options{})
	var want []string
	create := func(name string, matches bool) {
		w := Put(Thing(name), 0, "x")
		w.Record.Labels = NewAttributes(map[string]string{"k": fmt.Sprint(matches)})
		Must(s.Commit(t.Context(), w))
		if matches {
			want = append(want, name)
		}
	}
	for i := range 3 * selectorindex.MaxCandidates * 8 {
		create(fmt.Sprint(i), i%8 == 0)
	}
	for round := range 4 {
		create(fmt.Sprint(round*3, "-later"), true)
		query := ListQuery{Selection: Selection{Resource: "things", Namespace: "ns", Labels: Must(labels.Parse("k=true"))}}
		var got []string
		pages := 0
		for ; pages == 0 || query.From != ""; pages++ {
			page := Must(s.List(t.Context(), query))
			for _, r := range page.Records {
				got = append(got, r.Name)
			}
			query.From = page.Next
		}
		// Only the index cuts this list into pages.
		slices.Sort(want)
		if !slices.Equal(got, want) || (pages > 1) != (round > 0) {
			t.Errorf("round %d: got %d objects in %d pages, want %d", round, len(got), pages, len(want))
		}
	}
}

func labelled(name string, replaces int64, app string) Write {
	w := Put(Thing(name), replaces, `"`+strings.Repeat("x", 500)+`"`)
	w.Record.Labels = NewAttributes(map[string]string{"app": app, "tier": "backend"})
	return w
}

// populate makes things that each have a label of their own, and returns their revisions.
func populate(t testing.TB, s *Store, count int) []int64 {
	revisions := make([]int64, count)
	var writing sync.WaitGroup
	for i := range revisions {
		writing.Go(func() { revisions[i] = Must(s.Commit(t.Context(), labelled(fmt.Sprint(i), 0, fmt.Sprint("app-", i)))) })
	}
	writing.Wait()
	return revisions
}

func byApp(app string) ListQuery {
	query := AllThings()
	query.Labels = labels.SelectorFromSet(labels.Set{"app": app})
	return query
}

// countingConn counts the rows that are read through Each.
type countingConn struct {
	backend.Conn
	rows *int
}

func (c countingConn) Each(visit func(backend.Row) error, query string, args ...any) error {
	return c.Conn.Each(func(row backend.Row) error {
		*c.rows++
		return visit(row)
	}, query, args...)
}

// find asks a cache of the test's own for the candidates at a revision, or with zero at the newest.
func find(t *testing.T, s *Store, cache *selectorindex.Cache, app string, revision int64) (found *selectorindex.Candidates, rowsRead int) {
	t.Helper()
	Check(t, Readers(s).Snapshot(t.Context(), func(db backend.Conn) (err error) {
		query := selectorindex.Query{Selection: new(byApp(app).Selection), History: Must(tables.ReadHistory(db))}
		query.Revision = cmp.Or(revision, query.History.Head)
		found, err = cache.Find(countingConn{db, &rowsRead}, query)
		return err
	}))
	return found, rowsRead
}

func TestEachChangeIsReadOnceAndOnlyMatchingKeysAreCandidates(t *testing.T) {
	const count, writesPerList = 400, 19
	s, _ := Start(t, Options{})
	revisions := populate(t, s, count)
	var cache selectorindex.Cache
	defer cache.Clear()
	for _, want := range []int{0, count, 0} {
		_, rowsRead := find(t, s, &cache, "app-0", 0)
		Equal(t, "rows read before any change", rowsRead, want)
	}
	for round := range 10 { // more changes in all than one list would read
		for i := round * writesPerList; i < (round+1)*writesPerList; i++ {
			revisions[i] = Must(s.Commit(t.Context(), labelled(fmt.Sprint(i), revisions[i], fmt.Sprint("app-", i))))
		}
		found, rowsRead := find(t, s, &cache, "app-7", 0)
		Equal(t, "rows read", rowsRead, writesPerList)
		Equal(t, "candidates", fmt.Sprint(found.Paths), "[ns/7]")
	}

	// A key stays a candidate for each label that it has had, since a later page may be of an older revision.
	moved := Must(s.Commit(t.Context(), labelled("8", revisions[8], "app-7")))
	Must(s.Commit(t.Context(), labelled("8", moved, "other")))
	found, _ := find(t, s, &cache, "app-7", moved)
	Equal(t, "candidates after a change of label", fmt.Sprint(found.Paths), "[ns/7 ns/8]")
	found, _ = find(t, s, &cache, "app-7", 1)
	Equal(t, "the answer for a revision before the index", found, nil)
}

func TestListsAmongConcurrentChangesOfLabelsMissNothing(t *testing.T) {
	const count, movers = 400, 4
	s, _ := Start(t, Options{Path: TempPath(t)})
	revisions := populate(t, s, count)
	var running sync.WaitGroup
	for mover := range movers {
		running.Go(func() {
			for round := range 60 {
				i, app := round*movers+mover, fmt.Sprint("moved-", mover)
				revisions[i] = Must(s.Commit(t.Context(), labelled(fmt.Sprint(i), revisions[i], app)))
				listed := 0
				Must(s.EachPage(t.Context(), byApp(app), func(page *Page) error {
					listed += len(page.Records)
					return nil
				}))
				if listed != round+1 {
					t.Errorf("listed %d objects of %s, want %d", listed, app, round+1)
				}
			}
		})
	}
	running.Wait()
}

func TestAKeyThatTheIndexCannotHoldIsStillListed(t *testing.T) {
	for _, name := range []string{"a\x00b", "\xfe"} {
		s, _ := Start(t, Options{})
		populate(t, s, 40)
		listed := func() int { return len(Must(s.List(t.Context(), byApp("odd"))).Records) }
		Equal(t, "matches while the index is built", listed()+listed(), 0)
		Must(s.Commit(t.Context(), labelled(name, 0, "odd")))
		Equal(t, "matches", listed(), 1)
	}
}

// cpuTime is that of the process. Unlike the elapsed time, it hardly depends on what else the machine is doing.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkListByLabel lists one of 10,000 objects by its label. With writes, 14 updates and 5 creates come before each list,
// as in the mixed load of scripts/bench. Only the lists are timed.
func BenchmarkListByLabel(b *testing.B) {
	const count, stride, updates, creates = 10_000, 7919, 14, 5
	for _, load := range []string{"lists only", "with writes"} {
		b.Run(load, func(b *testing.B) {
			s, _ := Start(b, Options{Path: TempPath(b)})
			revisions := populate(b, s, count)
			var used time.Duration
			for turn := 0; b.Loop(); turn++ {
				if load == "with writes" {
					b.StopTimer()
					var writing sync.WaitGroup
					for n := range updates {
						i := (turn*updates + n) * stride % count
						writing.Go(func() {
							revisions[i] = Must(s.Commit(b.Context(), labelled(fmt.Sprint(i), revisions[i], fmt.Sprint("app-", i))))
						})
					}
					for n := range creates {
						name := fmt.Sprint(count + turn*creates + n)
						writing.Go(func() { Must(s.Commit(b.Context(), labelled(name, 0, "app-"+name))) })
					}
					writing.Wait()
					b.StartTimer()
				}
				before := cpuTime(b)
				page := Must(s.List(b.Context(), byApp(fmt.Sprint("app-", turn*stride%count))))
				used += cpuTime(b) - before
				Equal(b, "matches", len(page.Records), 1)
			}
			b.ReportMetric(float64(used.Microseconds())/float64(b.N), "cpu-µs/list")
		})
	}
}

func TestKeysThatDoNotFitTheLimitAreScanned(t *testing.T) {
	s, _ := Start(t, Options{})
	populate(t, s, 400)
	for maxBytes, isIndexed := range map[int]bool{1 << 10: false, 1 << 20: true} {
		cache := &selectorindex.Cache{MaxBytes: maxBytes}
		find(t, s, cache, "app-0", 0) // the second list builds the index
		found, _ := find(t, s, cache, "app-0", 0)
		Equal(t, "it is answered from the index", found != nil, isIndexed)
		cache.Clear()
	}
}
