package resources

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/cache"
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

// definitions keeps the catalog in step with the CustomResourceDefinitions.
type definitions struct {
	table          *cache.Table[summary]
	cache          custom.Cache
	converting     context.Context
	stopConverting context.CancelFunc
	view           atomic.Pointer[definitionsView]
	// mounted has those that are established. Only the table's subscriber uses it.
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

func (r *Registry) followDefinitions() {
	d := &r.definitions
	d.converting, d.stopConverting = context.WithCancel(context.Background())
	d.table = cache.NewTable(r.cache, cache.Projection[summary]{
		Selection: sqlstore.Selection{Resource: storedDefinitions}, OmitBodies: true, Project: summaryOf,
	})
	d.table.Subscribe(func([]cache.Change[summary]) { r.remount() })
}

// Definitions returns each CustomResourceDefinition as it is now, without its schemas and most of its metadata.
// The catalog is then up to date too. The result must not be changed.
func (r *Registry) Definitions(ctx context.Context) ([]*apiextensionsv1.CustomResourceDefinition, error) {
	if err := r.store.Sync(ctx); err != nil {
		return nil, err
	}
	if err := r.definitions.table.Refresh(ctx); err != nil {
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
	if err := r.definitions.table.Refresh(ctx); err != nil {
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
		if err := r.definitions.table.Refresh(ctx); err != nil {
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

func summaryOf(record *cache.Record) (*summary, error) {
	s := &summary{revision: record.Revision}
	if err := json.Unmarshal([]byte(record.Fields.Get(summaryField)), &s.CustomResourceDefinition); err != nil {
		return nil, err
	}
	s.ResourceVersion = fmt.Sprint(record.Revision)
	return s, nil
}

// remount keeps the resources of a definition whose spec and names are the same, and so the watches on them.
func (r *Registry) remount() {
	d := &r.definitions
	view, before := &definitionsView{replaced: make(chan struct{})}, d.mounted
	d.mounted = map[string]*mounted{}
	known := d.table.PeekList()
	slices.SortFunc(known, func(a, b cache.Item[summary]) int { return cmp.Compare(a.Name, b.Name) })
	for _, item := range known {
		name, s := item.Name, item.Value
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
