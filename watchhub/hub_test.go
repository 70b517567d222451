package watchhub

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/sqlstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig is a store, a hub on it, and the record of every write.
type rig struct {
	t       *testing.T
	ctx     context.Context
	loops   sync.WaitGroup
	options sqlstore.Options
	store   *sqlstore.Store
	hub     *Hub

	live    map[sqlstore.Key]version
	history []change
}

type version struct {
	revision int64
	color    string // "" for none
}

type change struct {
	key      sqlstore.Key
	old, new version
}

// newRig uses PostgreSQL in the run that has one.
func newRig(t *testing.T, options sqlstore.Options) *rig {
	if options.URL = postgres.ForTest(t); options.URL != "" {
		options.Path = ""
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	r := &rig{t: t, ctx: ctx, options: options, store: must(sqlstore.Open(ctx, options)), live: map[sqlstore.Key]version{}}
	r.hub = New(r.store, Options{Logger: slog.Default(), RingBytes: 4 << 20, DirectReadBytes: 2 << 20, InitialEventsBytes: 4 << 20})
	r.run(r.store.Run)
	t.Cleanup(func() {
		cancel()
		r.loops.Wait()
		if err := r.store.Close(); err != nil {
			t.Error(err)
		}
	})
	r.set(sqlstore.Key{Resource: "first", Name: "x"}, "red") // so that revision 1 can be watched from
	return r
}

func (r *rig) run(loop func(context.Context) error) {
	r.loops.Go(func() {
		if err := loop(r.ctx); err != nil {
			r.t.Error(err)
		}
	})
}

// set writes a key, or with no color deletes it. The body is the revision that it gets.
func (r *rig) set(key sqlstore.Key, color string) int64 {
	old := r.live[key]
	write := sqlstore.Write{Operation: sqlstore.Update, Record: sqlstore.Record{
		Key: key, Revision: old.revision, Labels: sqlstore.NewAttributes(map[string]string{"color": color}),
		Body: fmt.Append(nil, len(r.history)+1),
	}}
	if old.color == "" {
		write.Operation = sqlstore.Create
	} else if color == "" {
		write.Operation = sqlstore.Delete
	}
	next := version{must(r.store.Commit(r.ctx, write)), color}
	if r.live[key], r.history = next, append(r.history, change{key, old, next}); color == "" {
		delete(r.live, key)
	}
	return next.revision
}

func (r *rig) watch(request Request) *Watcher {
	w := must(r.hub.Watch(r.ctx, request))
	r.t.Cleanup(w.Close)
	return w
}

func (r *rig) awaitCompacted(revision int64) {
	for oldest := int64(0); oldest <= revision; time.Sleep(time.Millisecond) {
		var err error
		if oldest, _, err = r.store.Bounds(r.ctx); err != nil {
			r.t.Fatal(err)
		}
	}
}

func describe(kind watch.EventType, key sqlstore.Key, revision int64, body string) string {
	return fmt.Sprintf("%s %s/%s at %d with the body of %s", kind, key.Namespace, key.Name, revision, body)
}

// expected works out from the record of writes what a watcher must be told.
func (r *rig) expected(s sqlstore.Selection) (events []string) {
	for _, c := range r.history {
		matches := func(v version) bool {
			return v.color != "" && c.key.Resource == s.Resource && (s.AllNamespaces || c.key.Namespace == s.Namespace) &&
				(s.Name == "" || c.key.Name == s.Name) && (s.Labels == nil || s.Labels.Matches(labels.Set{"color": v.color}))
		}
		switch was, is := matches(c.old), matches(c.new); {
		case was && is:
			events = append(events, describe(watch.Modified, c.key, c.new.revision, fmt.Sprint(c.new.revision)))
		case is:
			events = append(events, describe(watch.Added, c.key, c.new.revision, fmt.Sprint(c.new.revision)))
		case was:
			events = append(events, describe(watch.Deleted, c.key, c.new.revision, fmt.Sprint(c.old.revision)))
		}
	}
	return events
}

// follow watches up to a revision. At random it drops the watch, even within a batch, and resumes from what it saw last.
func (r *rig) follow(random *rand.Rand, s sqlstore.Selection, through int64) (events []string) {
	for cursor := int64(1); cursor < through; {
		w := must(r.hub.Watch(r.ctx, Request{Selection: s, After: cursor, BookmarkInterval: 2 * time.Millisecond}))
		for left := random.IntN(60); left > 0 && cursor < through; {
			batch := must(w.Next(r.ctx))
			for _, e := range batch[:min(left, len(batch))] {
				if e.Record.Revision < cursor {
					r.t.Errorf("%s at %d came after %d", e.Type, e.Record.Revision, cursor)
				}
				if cursor, left = e.Record.Revision, left-1; e.Type != watch.Bookmark {
					events = append(events, describe(e.Type, e.Record.Key, e.Record.Revision, string(e.Record.Body)))
				}
			}
		}
		w.Close()
	}
	return events
}

// Getting exactly the expected events means ordered, unique and reliable. Getting them across
// reconnects from events and from bookmarks means resumable and bookmarkable.
func TestWatchersGetExactlyTheirEventsAcrossReconnects(t *testing.T) {
	const writes = 600
	red := must(labels.Parse("color=red"))
	selections := []sqlstore.Selection{
		{Resource: "a", AllNamespaces: true},
		{Resource: "a", AllNamespaces: true, Labels: red},
		{Resource: "a", AllNamespaces: true, Name: "0"},
		{Resource: "a", Namespace: "0"},
		{Resource: "a", Namespace: "1", Name: "1", Labels: red},
		{Resource: "ab", AllNamespaces: true, Labels: must(labels.Parse("color!=red"))},
	}
	for seed, ringBytes := range []int{1, 2 << 10, 16 << 10, 4 << 20} {
		t.Run(fmt.Sprint("ring of ", ringBytes), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, sqlstore.Options{Path: filepath.Join(t.TempDir(), "db")})
			r.hub.ringBytes = ringBytes
			r.run(r.hub.Run)
			got := make([][]string, len(selections))
			var watchers sync.WaitGroup
			for i, s := range selections {
				watchers.Go(func() { got[i] = r.follow(rand.New(rand.NewPCG(uint64(seed), uint64(i))), s, writes) })
			}
			random := rand.New(rand.NewPCG(uint64(seed), 99))
			for len(r.history) < writes {
				resource := []string{"a", "a", "ab"}[random.IntN(3)]
				key := sqlstore.Key{Resource: resource, Namespace: fmt.Sprint(random.IntN(2)), Name: fmt.Sprint(random.IntN(3))}
				if color := []string{"red", "blue", ""}[random.IntN(3)]; color != "" || r.live[key].color != "" {
					r.set(key, color)
				}
			}
			watchers.Wait()
			for i, s := range selections {
				if want := r.expected(s); len(want) == 0 || !slices.Equal(got[i], want) {
					t.Errorf("%+v:\ngot  %q\nwant %q", s, got[i], want)
				}
			}
		})
	}
}

var (
	busy  = sqlstore.Key{Resource: "a", Name: "busy"}
	quiet = sqlstore.Key{Resource: "a", Name: "quiet"}
)

func only(key sqlstore.Key) Request {
	return Request{Selection: sqlstore.Selection{Resource: key.Resource, Name: key.Name}}
}

func TestCompactionEndsAStalledWatcherButNotAQuietOne(t *testing.T) {
	r := newRig(t, sqlstore.Options{HistoryBytes: 40})
	r.hub.ringBytes = 1
	r.run(r.hub.Run)
	stalled, keen, waiting := r.watch(only(busy)), r.watch(only(busy)), r.watch(only(quiet))
	heard := make(chan int64)
	r.set(quiet, "red")
	must(waiting.Next(r.ctx))
	r.loops.Go(func() { heard <- must(waiting.Next(r.ctx))[0].Record.Revision })

	for range 100 {
		if revision, got := r.set(busy, "red"), must(keen.Next(r.ctx)); got[0].Record.Revision != revision {
			t.Fatalf("got revision %d, want %d", got[0].Record.Revision, revision)
		}
	}
	r.awaitCompacted(50)
	if _, err := stalled.Next(r.ctx); !errors.Is(err, sqlstore.ErrCompacted) {
		t.Errorf("the stalled watcher got %v", err)
	}
	if revision, got := r.set(quiet, "blue"), <-heard; got != revision {
		t.Errorf("the quiet watcher got revision %d, want %d", got, revision)
	}
}

func TestAPollerOvertakenByCompactionFailsItsWatchersAndGoesOn(t *testing.T) {
	r := newRig(t, sqlstore.Options{HistoryBytes: 4})
	request := only(busy)
	request.BookmarkInterval = time.Millisecond
	w := r.watch(request)
	must(w.Next(r.ctx)) // now it relies on the poller
	for range 20 {
		r.set(busy, "red")
	}
	r.awaitCompacted(10)
	r.run(r.hub.Run)
	for {
		events, err := w.Next(r.ctx)
		if errors.Is(err, sqlstore.ErrCompacted) {
			break
		}
		if err != nil || events[0].Record.Revision != 1 {
			t.Fatalf("got %v, %v; want no progress past the gap", events, err)
		}
	}
	fresh := r.watch(only(quiet))
	if revision, got := r.set(quiet, "red"), must(fresh.Next(r.ctx)); got[0].Record.Revision != revision {
		t.Errorf("got revision %d, want %d", got[0].Record.Revision, revision)
	}
}

func TestTheTimerFindsACommitThatWokeNobody(t *testing.T) {
	t.Parallel()
	r := newRig(t, sqlstore.Options{Path: filepath.Join(t.TempDir(), "db")})
	r.run(r.hub.Run)
	w := r.watch(only(busy))
	other := must(sqlstore.Open(r.ctx, r.options))
	r.run(func(ctx context.Context) error { return errors.Join(other.Run(ctx), other.Close()) })
	revision := must(other.Commit(r.ctx, sqlstore.Write{Operation: sqlstore.Create, Record: sqlstore.Record{Key: busy, Body: []byte("x")}}))
	if got := must(w.Next(r.ctx)); got[0].Record.Revision != revision {
		t.Errorf("got revision %d, want %d", got[0].Record.Revision, revision)
	}
}

func TestAnEventIsEncodedOncePerFormat(t *testing.T) {
	r := newRig(t, sqlstore.Options{})
	r.run(r.hub.Run)
	watchers := []*Watcher{r.watch(only(busy)), r.watch(only(busy)), r.watch(only(busy))}
	r.set(busy, "red")
	var calls []string
	for i, format := range []string{"json", "protobuf", "json"} {
		got := must(Encoded(must(watchers[i].Next(r.ctx))[0], format, func(format string, _ *Event) (string, error) {
			calls = append(calls, format)
			return "in " + format, nil
		}))
		if got != "in "+format {
			t.Errorf("got %q for %s", got, format)
		}
	}
	if !slices.Equal(calls, []string{"json", "protobuf"}) {
		t.Errorf("encoded as %q", calls)
	}
}

func TestInitialEventsComeByRevisionAndShareABudget(t *testing.T) {
	const objects = 2 * minBatchBytes
	r := newRig(t, sqlstore.Options{})
	for i := range objects {
		r.set(sqlstore.Key{Resource: "a", Name: fmt.Sprint(i)}, "red")
	}
	r.hub.initialBytes.Store(objects * 3 / 2)
	request := Request{Selection: sqlstore.Selection{Resource: "a"}, InitialEvents: true, BookmarkInterval: time.Hour}
	w := r.watch(request)
	if _, err := r.hub.Watch(r.ctx, request); !errors.Is(err, ErrBusy) {
		t.Fatalf("a second watch got %v", err)
	}
	for seen := 0; seen <= objects; {
		for _, e := range must(w.Next(r.ctx)) {
			if e.EndsInitialEvents != (seen == objects) || seen < objects && e.Record.Name != fmt.Sprint(seen) {
				t.Fatalf("event %d is %s %s", seen, e.Type, e.Record.Name)
			}
			seen++
		}
	}
	r.watch(request)
}
