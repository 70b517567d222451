package resources

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/sqlstore"
)

const (
	storedDefinitions = "customresourcedefinitions.apiextensions.k8s.io"
	// summaryField holds a definition without its schemas, beside its key. So a start reads none of their bodies.
	summaryField = "summary"
	// establishing is how long a request waits for a new definition to be judged, before it gets 404.
	establishing = 2 * time.Second
)

// definitions follows the CustomResourceDefinitions, and keeps the catalog in step with them.
type definitions struct {
	follower       *sqlstore.Follower
	changed        chan struct{} // wakes Run
	cache          custom.Cache
	converting     context.Context
	stopConverting context.CancelFunc
	isWhole        atomic.Bool
	view           atomic.Pointer[definitionsView]

	turn  chan struct{} // held while reading the log, and guards these two
	known map[string]*summary
	// mounted are those that are established.
	mounted map[string]*mounted
}

type summary struct {
	*apiextensionsv1.CustomResourceDefinition
	revision int64
}

type definitionsView struct {
	all []*apiextensionsv1.CustomResourceDefinition // by name
	// awaitedUntil is set while some have not been judged.
	awaitedUntil time.Time
	replaced     chan struct{}
}

func (d *definitions) follow(store *sqlstore.Store) {
	d.changed, d.turn = make(chan struct{}, 1), make(chan struct{}, 1)
	d.converting, d.stopConverting = context.WithCancel(context.Background())
	d.follower = store.Follow(storedDefinitions, func() {
		select {
		case d.changed <- struct{}{}:
		default:
		}
	})
}

// Definitions returns each CustomResourceDefinition as it is now, without its schemas and most of its metadata.
// The catalog is then up to date too. The result must not be changed.
func (r *Registry) Definitions(ctx context.Context) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if err := r.store.Sync(ctx); err != nil {
		return nil, err
	}
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	return r.definitions.view.Load().all, nil
}

// Resolve is the catalog's Lookup, as of every definition that has been acknowledged.
func (r *Registry) Resolve(ctx context.Context, name schema.GroupVersionResource) (*Resource, error) {
	found := r.catalog.Lookup(name)
	if found != nil && found.custom == nil {
		return found, nil
	}
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	if found = r.catalog.Lookup(name); found != nil {
		return found, nil
	}
	catalog, err := r.Settled(ctx)
	if err != nil {
		return nil, err
	}
	return catalog.Lookup(name), nil
}

// Settled returns a snapshot of the catalog, once the definitions that have just been made are in it.
func (r *Registry) Settled(ctx context.Context) (*Catalog, error) {
	for deadline := time.Now().Add(establishing); ; {
		if err := r.catchUp(ctx); err != nil {
			return nil, err
		}
		view := r.definitions.view.Load()
		left := min(time.Until(view.awaitedUntil), time.Until(deadline))
		if left <= 0 {
			return r.catalog.Snapshot(), nil
		}
		select {
		case <-view.replaced:
		case <-time.After(left):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// isCurrent asks in this order because catchUp clears the second before the first.
func (d *definitions) isCurrent() bool { return !d.follower.IsBehind() && d.isWhole.Load() }

func (r *Registry) catchUp(ctx context.Context) error {
	d := &r.definitions
	if d.isCurrent() {
		return nil
	}
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if d.isCurrent() {
		return nil
	}
	// Nobody may take the follower's word until the catalog has what it read.
	d.isWhole.Store(false)
	err := d.follower.Refresh(ctx, d.load, func(change *sqlstore.Change) error { return d.note(&change.New) })
	if err == nil {
		r.remount()
		d.isWhole.Store(true)
	}
	return err
}

func (d *definitions) load(ctx context.Context) error {
	d.known = map[string]*summary{}
	return d.follower.LoadAttributes(ctx, d.note)
}

func (d *definitions) note(record *sqlstore.Record) error {
	text, exists := record.Fields.Lookup(summaryField)
	if !exists {
		delete(d.known, record.Name)
		return nil
	}
	s := &summary{revision: record.Revision}
	if err := json.Unmarshal([]byte(text), &s.CustomResourceDefinition); err != nil {
		return fmt.Errorf("revision %d of %s: %w", record.Revision, record.Resource, err)
	}
	s.ResourceVersion, d.known[record.Name] = fmt.Sprint(record.Revision), s
	return nil
}

// remount keeps the resources of a definition whose spec and names are the same, and so the watches on them.
func (r *Registry) remount() {
	d := &r.definitions
	view, before := &definitionsView{replaced: make(chan struct{})}, d.mounted
	d.mounted = map[string]*mounted{}
	for _, name := range slices.Sorted(maps.Keys(d.known)) {
		s := d.known[name]
		view.all = append(view.all, s.CustomResourceDefinition)
		if len(s.Status.Conditions) == 0 {
			view.awaitedUntil = time.Now().Add(establishing)
		}
		if !apihelpers.IsCRDConditionTrue(s.CustomResourceDefinition, apiextensionsv1.Established) || !r.catalog.mayDefine(name) {
			continue
		}
		m := before[name]
		if m == nil || !isSameGeneration(m.Summary, s.CustomResourceDefinition) {
			m = r.mount(s)
		}
		m.state.Store(s)
		d.mounted[name] = m
	}
	if !maps.Equal(before, d.mounted) {
		r.catalog.define(slices.Collect(maps.Values(d.mounted)))
	}
	for name, m := range before {
		if d.mounted[name] != m {
			m.retire()
			d.cache.Forget(m.Definition)
		}
	}
	if old := d.view.Swap(view); old != nil {
		close(old.replaced)
	}
}

func isSameGeneration(a, b *apiextensionsv1.CustomResourceDefinition) bool {
	return a.UID == b.UID && a.Generation == b.Generation && equality.Semantic.DeepEqual(a.Status.AcceptedNames, b.Status.AcceptedNames)
}

// Run keeps the catalog in step with the definitions, and the selectable fields of their objects too, until ctx ends.
func (r *Registry) Run(ctx context.Context) error {
	var indexing sync.WaitGroup
	defer indexing.Wait()
	for indexed := map[*mounted]bool{}; ; {
		var retry <-chan time.Time
		if err := r.catchUp(ctx); err != nil && ctx.Err() == nil {
			if !sqlstore.IsTransient(err) {
				r.logger.Error("reading the definitions failed; it will be tried again", "error", err)
			}
			retry = time.After(5 * time.Second)
		}
		maps.DeleteFunc(indexed, func(m *mounted, _ bool) bool { return m.lifetime.Err() != nil })
		for _, resource := range r.catalog.Canonical() {
			if m := resource.mounted; m != nil && m.Index() != "" && !indexed[m] {
				indexed[m] = true
				indexing.Go(func() { r.keepIndexing(ctx, resource) })
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-r.definitions.changed:
		case <-retry:
		}
	}
}
