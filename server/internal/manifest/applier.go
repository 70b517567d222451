package manifest

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// These delays are counted in rounds.
const (
	quietRounds      = 8  // without a change, before anything is pruned
	driftRounds      = 10 // between checks for drift
	maxBackoffRounds = 30 // between retries
	stalledRounds    = 60 // before a scan is reported as stalled
)

// Options say which directory to apply.
type Options struct {
	Dir string
	// Server names this machine among those that share the store. It is empty if none does.
	Server string
	// Tick is the time between rounds.
	Tick time.Duration
}

// Applier makes the objects follow the directory. It has the state of one term as leader.
type Applier struct {
	Options
	*reconcile.Runtime
	dir *directory
	// scan is dir.scan, unless a test has replaced it.
	scan func() (changed, active bool)
	// catalog is the one that the plan was made with. Documents of unknown kinds are resolved again when it changes.
	catalog *resources.Catalog

	round           int
	lastActiveRound int // the last in which anything in the directory was changing
	// replacements are the directories that have been seen to name an object from a directory that they replaced.
	replacements map[directoryID]bool

	desired map[sqlstore.Key]*target
	ordered []*target // the desired objects and those of unknown kinds, in the order in which they are applied
	// definesKinds is set if a document is a CustomResourceDefinition, which an unknown kind may be waiting for.
	definesKinds bool
	shadowed     []warning
	orphans      []*orphan
	orphanSearch retryState
	reported     map[warning]bool
}

// NewController returns the controller of a directory. No fault in the directory stops it.
//
// Of the servers that have manifests, one leads, since two would undo each other's work whenever their files differed.
func NewController(rt *reconcile.Runtime, options Options) reconcile.Runner {
	var applier *Applier
	// Another server may have applied other files between two terms, so each term starts from nothing.
	startTerm := func(queue reconcile.Queue[reconcile.Singleton]) (stop func()) {
		applier = newApplier(rt, options)
		queue.Add(reconcile.Singleton{})
		return func() { applier = nil }
	}
	return reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name:     "manifests",
		Election: "manifests",
		Sources:  []reconcile.Source[reconcile.Singleton]{{Subscribe: startTerm}},
		Reconcile: func(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
			return applier.reconcile(ctx), nil
		},
	})
}

func newApplier(rt *reconcile.Runtime, options Options) *Applier {
	dir := newDirectory(options.Dir)
	return &Applier{Options: options, Runtime: rt, dir: dir, scan: dir.scan, replacements: map[directoryID]bool{}}
}

// reconcile runs one round. It returns no error, because each object is retried and reported on its own.
func (a *Applier) reconcile(ctx context.Context) reconcile.Result {
	changed, active, finished := a.awaitScan(ctx)
	if !finished {
		return reconcile.Result{}
	}
	a.round++
	if catalog := a.Registry.Catalog().Snapshot(); changed || catalog != a.catalog {
		a.catalog = catalog
		a.plan()
		changed = true
	}
	if active || changed {
		a.lastActiveRound = a.round
		a.orphanSearch = retryState{}
	}
	if a.round%driftRounds == 0 {
		a.findDrift(ctx)
	}
	worked := a.applyDue(ctx)
	if a.round <= a.lastActiveRound+quietRounds {
		a.recordReplacements()
	}
	if a.round >= a.lastActiveRound+quietRounds {
		worked = a.pruneDue(ctx) || worked
	}
	if (changed || worked) && ctx.Err() == nil {
		a.report()
	}
	const entriesPerTick = 500 // so that a large directory takes no larger share of the processor
	return reconcile.Result{After: a.Tick * time.Duration(1+a.dir.walked/entriesPerTick)}
}

// awaitScan does not finish if ctx ends first. The scan may then still be running, so the Applier must not be used again.
func (a *Applier) awaitScan(ctx context.Context) (changed, active, finished bool) {
	type result struct{ changed, active bool }
	scanned := make(chan result, 1)
	go func() {
		changed, active := a.scan()
		scanned <- result{changed, active}
	}()
	stalled := time.NewTimer(stalledRounds * a.Tick)
	defer stalled.Stop()
	for {
		select {
		case r := <-scanned:
			return r.changed, r.active, true
		case <-stalled.C:
			a.Logger.Warn("reading the manifests takes long; their disk may have stalled", "dir", a.Dir)
		case <-ctx.Done():
			return false, false, false
		}
	}
}

// plan works out the objects that the files ask for. Of two documents for one object, the later wins.
func (a *Applier) plan() {
	before := a.desired
	a.desired = map[sqlstore.Key]*target{}
	a.ordered, a.shadowed = nil, nil
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(a.dir.files))) {
		for _, d := range slices.Backward(a.dir.files[name].documents) {
			t := a.resolve(d)
			if winner := a.desired[t.key]; winner != nil {
				a.shadowed = append(a.shadowed, a.shadowWarning(d, winner.document))
				continue
			}
			if old := before[t.key]; old != nil {
				t.inherit(old)
			}
			a.ordered = append(a.ordered, t)
			if t.key.Resource != "" {
				a.desired[t.key] = t
			}
		}
	}
	slices.Reverse(a.ordered)
	a.definesKinds = slices.ContainsFunc(a.ordered, func(t *target) bool { return t.key.Resource == storedDefinitions })
	// Cluster-scoped objects, such as namespaces and definitions, go first. That spares most retries.
	slices.SortStableFunc(a.ordered, func(x, y *target) int {
		return cmp.Compare(min(len(x.key.Namespace), 1), min(len(y.key.Namespace), 1))
	})
}

// inherit takes over what is still true of the same object's target in the last plan.
func (t *target) inherit(old *target) {
	t.applied = old.applied
	if t.file != old.file || !bytes.Equal(t.json, old.json) {
		return
	}
	t.repairBackoff = old.repairBackoff
	t.hasDrifted = old.hasDrifted
	t.absentOwners = old.absentOwners
	if t.resource == old.resource {
		t.retryState = old.retryState
		t.nextRound = 0 // the new plan may have what it was waiting for
		t.refusal = old.refusal
	}
}

// resolve gives a document the key that all its equivalent names share, if its kind is known in any version.
func (a *Applier) resolve(d *document) *target {
	t := &target{document: d}
	stored := a.catalog.OfKind(d.kind.GroupKind())
	if stored == nil {
		return t
	}
	t.resource = a.catalog.Lookup(d.kind.GroupVersion().WithResource(stored.Plural))
	t.key = sqlstore.Key{Resource: stored.StoredAs(), Name: d.name}
	if stored.Namespaced {
		t.key.Namespace = cmp.Or(d.namespace, metav1.NamespaceDefault)
	}
	return t
}
