package cache_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	apiruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/sqlstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// thing is a projection of a record whose body is its node.
type thing struct {
	node   string
	labels sqlstore.Attributes
}

func projectThing(record *cache.Record) (*thing, error) {
	switch node := string(record.Body); node {
	case "unreadable":
		return nil, errors.New("it is unreadable")
	case "unwanted":
		return nil, nil
	default:
		return &thing{node, record.Labels}, nil
	}
}

var allThings = sqlstore.Selection{Resource: "things", AllNamespaces: true}

type fixture struct {
	t     *testing.T
	store *sqlstore.Store
	cache *cache.Cache
}

// newFixture runs a store, but not the cache's own loop.
func newFixture(t *testing.T, historyAge time.Duration) *fixture {
	t.Parallel()
	logger := slog.New(slog.DiscardHandler)
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{HistoryAge: historyAge, Logger: logger}))
	f := &fixture{t, store, cache.New(store, logger)}
	f.run(func(ctx context.Context) error { return errors.Join(store.Run(ctx), store.Close()) })
	return f
}

func (f *fixture) run(loop func(context.Context) error) {
	done := make(chan error, 1)
	go func() { done <- loop(f.t.Context()) }()
	f.t.Cleanup(func() {
		if err := <-done; err != nil {
			f.t.Error(err)
		}
	})
}

func (f *fixture) newTable() *cache.Table[thing] {
	return cache.NewTable(f.cache, cache.Projection[thing]{Selection: allThings, Project: projectThing})
}

// put creates or updates a thing, or with an empty body deletes it. It returns the revision, or 0 if there was nothing to delete.
func (f *fixture) put(key cache.Key, body string, set labels.Set) int64 {
	write := sqlstore.Write{Operation: sqlstore.Create, Record: sqlstore.Record{
		Key:    sqlstore.Key{Resource: "things", Namespace: key.Namespace, Name: key.Name},
		Labels: sqlstore.NewAttributes(set), Body: []byte(body),
	}}
	if old, err := f.store.Get(f.t.Context(), write.Record.Key); err == nil {
		write.Operation, write.Record.Revision = sqlstore.Update, old.Revision
	}
	if body == "" {
		if write.Operation == sqlstore.Create {
			return 0
		}
		write.Operation = sqlstore.Delete
	}
	return must(f.store.Commit(f.t.Context(), write))
}

func (f *fixture) awaitCompaction(revision int64) {
	err := wait.PollUntilContextTimeout(f.t.Context(), time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		oldest, _, err := f.store.Bounds(ctx)
		return oldest >= revision, err
	})
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) expect(table *cache.Table[thing], key cache.Key, node string) {
	f.t.Helper()
	if got := ptr.Deref(must(table.Get(f.t.Context(), key)), thing{}).node; got != node {
		f.t.Fatalf("%s is on %q, want %q", key, got, node)
	}
}

func keysOf[T any](items []cache.Item[T]) sets.Set[cache.Key] {
	keys := sets.New[cache.Key]()
	for _, item := range items {
		keys.Insert(item.Key)
	}
	return keys
}

var a, b = cache.Key{Namespace: "ns", Name: "a"}, cache.Key{Namespace: "ns", Name: "b"}

func TestEveryReadAgreesWithAModel(t *testing.T) {
	f, ctx, random := newFixture(t, time.Millisecond), t.Context(), rand.New(rand.NewPCG(1, 2))
	f.run(f.cache.Run)
	table := f.newTable()
	byNamespace := cache.ByNamespace(table)
	byNode := cache.ByNode(table, func(v *thing) string { return v.node })
	byOwner := cache.ByOwner(table, func(v *thing) types.UID { return types.UID(v.node) })
	byLabel := cache.ByLabel(table, func(v *thing) sqlstore.Attributes { return v.labels })
	bySelector := cache.BySelector(table, func(v *thing) labels.Selector { return labels.SelectorFromSet(v.labels.Map()) })
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	pickLabels := func() labels.Set {
		return labels.Set{pick("app", "tier"): pick("x", "y"), pick("tier", "zone"): pick("x", "")}
	}

	model := map[cache.Key]thing{}
	for step := range 600 {
		key := cache.Key{Namespace: pick("ns", "other"), Name: pick("a", "b", "c", "d", "e")}
		node, set := pick("n1", "n2", "n3", "unwanted", ""), pickLabels()
		f.put(key, node, set)
		delete(model, key)
		if node != "" && node != "unwanted" {
			model[key] = thing{node, sqlstore.NewAttributes(set)}
		}
		if random.IntN(20) == 0 {
			table.Unload()
		}
		check := func(what string, got sets.Set[cache.Key], wanted func(cache.Key, thing) bool) {
			want := sets.New[cache.Key]()
			for key, value := range model {
				if wanted(key, value) {
					want.Insert(key)
				}
			}
			if !got.Equal(want) {
				t.Fatalf("step %d, %s: got %v, want %v", step, what, got, want)
			}
		}
		selector := must(labels.Parse(pick("app=x", "app=x,tier=y", "tier in (x,y)", "zone=,app!=y", "!zone", "")))
		check("list", keysOf(must(table.List(ctx))), func(cache.Key, thing) bool { return true })
		check("namespace", keysOf(must(byNamespace.Get(ctx, "ns"))), func(k cache.Key, _ thing) bool { return k.Namespace == "ns" })
		check("node", keysOf(must(byNode.Get(ctx, "n1"))), func(_ cache.Key, v thing) bool { return v.node == "n1" })
		check("owner", keysOf(must(byOwner.Get(ctx, cache.Owner{Namespace: "ns", UID: "n2"}))), func(k cache.Key, v thing) bool {
			return k.Namespace == "ns" && v.node == "n2"
		})
		check(selector.String(), keysOf(must(byLabel.Select(ctx, "ns", selector))), func(k cache.Key, v thing) bool {
			return k.Namespace == "ns" && selector.Matches(v.labels)
		})
		check("selectors", sets.New(bySelector.PeekMatching("ns", sqlstore.NewAttributes(set))...), func(k cache.Key, v thing) bool {
			return k.Namespace == "ns" && labels.SelectorFromSet(v.labels.Map()).Matches(set)
		})
	}
}

func TestConcurrentReadersSeeEveryAcknowledgedWrite(t *testing.T) {
	f := newFixture(t, time.Millisecond)
	f.run(f.cache.Run)
	table := cache.NewTable(f.cache, cache.Revisions(allThings))
	var acknowledged atomic.Int64
	acknowledged.Store(f.put(a, "n1", nil))
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	for reader := range 4 {
		readers.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				want := acknowledged.Load()
				if got := ptr.Deref(must(table.Get(t.Context(), a)), 0); got < want {
					t.Errorf("a read saw revision %d after %d was acknowledged", got, want)
				}
				if reader == 0 && i%64 == 0 {
					table.Unload()
				}
				runtime.Gosched()
			}
		})
	}
	for range 300 {
		acknowledged.Store(f.put(a, "n1", nil))
	}
	stop()
	readers.Wait()
}

func TestNoReadGetsOldContentDuringAReload(t *testing.T) {
	f := newFixture(t, time.Millisecond)
	reloading, resume := make(chan struct{}), make(chan struct{})
	table := f.newTable()
	slow := cache.NewTable(f.cache, cache.Projection[thing]{Selection: allThings, Project: func(record *cache.Record) (*thing, error) {
		if string(record.Body) == "n2" {
			close(reloading)
			<-resume
		}
		return projectThing(record)
	}})
	f.put(a, "n1", nil)
	f.expect(table, a, "n1")
	f.expect(slow, a, "n1")
	f.awaitCompaction(f.put(a, "n2", nil))

	var first sync.WaitGroup
	first.Go(func() { must(table.Get(t.Context(), a)) })
	<-reloading
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if value, err := slow.Get(impatient, a); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v and %v, and not a wait for the reload", value, err)
	}
	close(resume)
	first.Wait()
	f.expect(slow, a, "n2")
}

func TestSubscribersHearOfTheOldAndTheNewValue(t *testing.T) {
	f := newFixture(t, time.Millisecond)
	table := f.newTable()
	var heard []string
	table.Subscribe(func(changes []cache.Change[thing]) {
		for _, c := range changes {
			heard = append(heard, c.Name+":"+ptr.Deref(c.Old, thing{}).node+">"+ptr.Deref(c.New, thing{}).node)
		}
	})
	expect := func(want ...string) {
		t.Helper()
		must(table.List(t.Context()))
		slices.Sort(heard)
		if !slices.Equal(heard, want) {
			t.Fatalf("heard %v, want %v", heard, want)
		}
		heard = nil
	}
	f.put(a, "n1", nil)
	f.put(b, "n1", nil)
	expect("a:>n1", "b:>n1")
	f.put(a, "n1", nil)
	f.put(b, "n2", nil)
	expect("b:n1>n2")
	f.awaitCompaction(f.put(a, "", nil)) // a reload tells only of the difference
	expect("a:n1>")
	f.put(b, "unwanted", nil)
	expect("b:n2>")
}

// A controller that has just created an object must hear that it has gone, however soon that happens.
func TestSubscribersHearOfAnObjectThatCameAndWentBetweenTwoReads(t *testing.T) {
	for name, lastBody := range map[string]string{"deleted": "", "left out": "unwanted"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, time.Hour)
			table := f.newTable()
			var heard []string
			table.Subscribe(func(changes []cache.Change[thing]) {
				for _, c := range changes {
					heard = append(heard, ptr.Deref(c.Old, thing{}).node+">"+ptr.Deref(c.New, thing{}).node)
				}
			})
			f.expect(table, a, "")
			f.put(a, "n1", nil)
			f.put(a, "n2", nil)
			f.put(a, lastBody, nil)
			f.expect(table, a, "")
			if want := []string{">n1", "n1>"}; !slices.Equal(heard, want) {
				t.Fatalf("heard %v, want %v", heard, want)
			}
		})
	}
}

func TestATableCostsNothingUntilItIsReadOrAfterItsLastSubscriber(t *testing.T) {
	f := newFixture(t, time.Hour)
	f.run(f.cache.Run)
	var projected atomic.Int32
	lazy := cache.NewTable(f.cache, cache.Projection[thing]{Selection: allThings, Project: func(record *cache.Record) (*thing, error) {
		projected.Add(1)
		return projectThing(record)
	}})
	heard := make(chan struct{}, 2)
	stop := lazy.Subscribe(func([]cache.Change[thing]) { heard <- struct{}{} })
	other := f.newTable() // which proves that the feed has passed a write
	expect := func(node string, projections int32) {
		t.Helper()
		f.put(a, node, nil)
		f.expect(other, a, node)
		if projected.Load() != projections {
			t.Fatalf("%d projections, want %d", projected.Load(), projections)
		}
	}
	expect("n1", 0)
	f.expect(lazy, a, "n1")
	<-heard
	f.put(a, "n2", nil)
	<-heard // with no read
	stop()
	expect("n3", 2)
}

func TestTablesShareTheDecodingOfAChange(t *testing.T) {
	f := newFixture(t, time.Hour)
	decoded := 0
	projection := cache.Projection[thing]{Selection: allThings, Project: func(record *cache.Record) (*thing, error) {
		must(record.Decode(func(*sqlstore.Record) (apiruntime.Object, error) {
			decoded++
			return new(apiruntime.Unknown), nil
		}))
		return projectThing(record)
	}}
	first, second := cache.NewTable(f.cache, projection), cache.NewTable(f.cache, projection)
	f.expect(first, a, "")
	f.expect(second, a, "")
	f.put(a, "n1", nil)
	f.expect(first, a, "n1")
	f.expect(second, a, "n1")
	if decoded != 1 {
		t.Errorf("it was decoded %d times", decoded)
	}
}

func TestAnUnreadableObjectHarmsNoOther(t *testing.T) {
	f := newFixture(t, time.Millisecond)
	plain := f.newTable()
	guarded := cache.NewTable(f.cache, cache.Projection[thing]{
		Selection: allThings, Project: projectThing, Damaged: func(*sqlstore.Record) *thing { return &thing{node: "stand-in"} },
	})
	for range 2 { // in a load, and in a change
		f.put(a, "unreadable", nil)
		f.put(b, "n1", nil)
		f.expect(plain, a, "")
		f.expect(guarded, a, "stand-in")
		f.expect(plain, b, "n1")
		f.put(a, "mended", nil)
		f.expect(plain, a, "mended")
		f.expect(guarded, a, "mended")
	}
}
