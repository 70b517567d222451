// Package manifest keeps the objects in a directory of YAML and JSON files applied, and removes those that leave it.
//
// A Keeper works in rounds, one step at a time. Only the scan runs on another goroutine, while the Keeper waits,
// so that a stop can leave it behind on a disk that hangs.
package manifest

import (
	"bytes"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// These are counted in rounds, so time in which the disk hangs is never taken for time in which nothing changed.
const (
	quietRounds   = 8  // without a change, before anything is removed
	driftRounds   = 10 // between looks at what others have done to the objects
	longestPause  = 30 // between tries
	stalledRounds = 60 // before a scan is reported as stalled
)

// Options are what a Keeper works with.
type Options struct {
	Dir string
	// Server names this machine among those that share the store. It is empty if none does.
	Server string
	// Tick is the time between rounds.
	Tick time.Duration
	// Catalog returns the present catalog. Documents of unknown kinds are looked at again when it is another.
	Catalog  func() *resources.Catalog
	Registry *resources.Registry
	Store    *sqlstore.Store
	Logger   *slog.Logger
}

// Keeper makes the objects follow the directory.
type Keeper struct {
	Options
	dir     *directory
	scan    func() (changed, moved bool)
	catalog *resources.Catalog

	round, movedAt int
	// successors are the directories that have been seen to name an object from one that they replaced.
	successors map[directoryID]bool

	wanted  map[sqlstore.Key]*target
	ordered []*target // with those of unknown kinds
	// definesKinds is set if a document is a CustomResourceDefinition, which an unknown kind may be waiting for.
	definesKinds bool
	shadowed     []notice
	orphans      []*orphan
	search       attempt // for orphans
	reported     map[notice]bool
}

// attempt is the state of something that is tried until it is done, ever less often.
type attempt struct {
	done       bool
	due, pause int
	problem    string
}

func (a *attempt) isDue(round int) bool { return !a.done && round >= a.due }

// end takes "" for success.
func (a *attempt) end(round int, problem string) {
	if problem == "" {
		*a = attempt{done: true}
		return
	}
	a.pause = min(max(2*a.pause, 1), longestPause)
	a.due, a.problem = round+a.pause, problem
}

// hasLasted tells a problem from the short wait for another file or for a controller.
func (a *attempt) hasLasted() bool { return a.pause >= 4 }

// New returns a Keeper that has not yet looked at the directory.
func New(options Options) *Keeper {
	dir := newDirectory(options.Dir)
	return &Keeper{Options: options, dir: dir, scan: dir.scan, successors: map[directoryID]bool{}}
}

// Run works until ctx ends. No fault in the directory ends it.
func (k *Keeper) Run(ctx context.Context) error {
	for {
		k.step(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // a stop is no failure
		}
		const entriesPerTick = 500 // so that a large directory takes no larger share of the processor
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(k.Tick * time.Duration(1+k.dir.walked/entriesPerTick)):
		}
	}
}

func (k *Keeper) step(ctx context.Context) {
	changed, moved, finished := k.awaitScan(ctx)
	if !finished {
		return
	}
	k.round++
	if catalog := k.Catalog(); changed || catalog != k.catalog {
		k.catalog, changed = catalog, true
		k.plan()
	}
	if moved || changed {
		k.movedAt, k.search = k.round, attempt{}
	}
	if k.round%driftRounds == 0 {
		k.findDrift(ctx)
	}
	worked := k.applyDue(ctx)
	if k.round <= k.movedAt+quietRounds {
		k.noteSuccessors()
	}
	if k.round >= k.movedAt+quietRounds {
		worked = k.pruneDue(ctx) || worked
	}
	if (changed || worked) && ctx.Err() == nil {
		k.report()
	}
}

func (k *Keeper) awaitScan(ctx context.Context) (changed, moved, finished bool) {
	type result struct{ changed, moved bool }
	scanned := make(chan result, 1)
	go func() {
		changed, moved := k.scan()
		scanned <- result{changed, moved}
	}()
	stalled := time.NewTimer(stalledRounds * k.Tick)
	defer stalled.Stop()
	for {
		select {
		case r := <-scanned:
			return r.changed, r.moved, true
		case <-stalled.C:
			k.Logger.Warn("reading the manifests takes long; their disk may have stalled", "dir", k.Dir)
		case <-ctx.Done():
			return false, false, false
		}
	}
}

// plan works out the objects that the files ask for. Of two documents for one object, the later wins.
func (k *Keeper) plan() {
	before := k.wanted
	k.wanted, k.ordered, k.shadowed = map[sqlstore.Key]*target{}, nil, nil
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(k.dir.files))) {
		for _, d := range slices.Backward(k.dir.files[name].documents) {
			t := k.resolve(d)
			if winner := k.wanted[t.key]; winner != nil {
				k.shadowed = append(k.shadowed, k.shadowNotice(d, winner.document))
				continue
			}
			if old := before[t.key]; old != nil {
				t.applied = old.applied
				if d.file == old.file && bytes.Equal(d.json, old.json) {
					t.fight, t.hasDrifted, t.absentOwners = old.fight, old.hasDrifted, old.absentOwners
					if t.resource == old.resource {
						t.attempt, t.due, t.refusal = old.attempt, 0, old.refusal
					}
				}
			}
			if k.ordered = append(k.ordered, t); t.key.Resource != "" {
				k.wanted[t.key] = t
			}
		}
	}
	slices.Reverse(k.ordered)
	k.definesKinds = slices.ContainsFunc(k.ordered, func(t *target) bool { return t.key.Resource == storedDefinitions })
	// What has no namespace goes first, which spares most retries.
	slices.SortStableFunc(k.ordered, func(a, b *target) int { return cmp.Compare(min(len(a.key.Namespace), 1), min(len(b.key.Namespace), 1)) })
}

// resolve gives a document the key that all its equivalent names share, if its kind is known in any version.
func (k *Keeper) resolve(d *document) *target {
	t := &target{document: d}
	stored := k.catalog.OfKind(d.kind.GroupKind())
	if stored == nil {
		return t
	}
	t.resource = k.catalog.Lookup(d.kind.GroupVersion().WithResource(stored.Plural))
	t.key = sqlstore.Key{Resource: stored.StoredAs(), Name: d.name}
	if stored.Namespaced {
		t.key.Namespace = cmp.Or(d.namespace, metav1.NamespaceDefault)
	}
	return t
}
