package controller

import (
	"cmp"
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// unknownKinds are the kinds of the owners that could not be looked up.
type unknownKinds struct {
	mu    sync.Mutex
	kinds sets.Set[schema.GroupKind]
	// overflows is set once a kind was left out, so that any definition might be the one.
	overflows bool
	changed   chan struct{}
}

func newUnknownKinds() *unknownKinds {
	return &unknownKinds{kinds: sets.New[schema.GroupKind](), changed: make(chan struct{}, 1)}
}

func (u *unknownKinds) wake() {
	select {
	case u.changed <- struct{}{}:
	default:
	}
}

func (u *unknownKinds) add(kind schema.GroupKind) {
	const most, longest = 256, 253 + 63
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.kinds.Has(kind) || len(kind.Group)+len(kind.Kind) > longest:
	case len(u.kinds) == most:
		u.overflows = true
	default:
		u.kinds.Insert(kind)
		u.wake() // its definition may have come since the look-up
	}
}

// takeArrivals reports whether one of the kinds is now known, or may be among those that are new. It then forgets them all.
func (u *unknownKinds) takeArrivals(known, fresh sets.Set[schema.GroupKind]) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.kinds.Intersection(known)) == 0 && (!u.overflows || len(fresh) == 0) {
		return false
	}
	u.kinds, u.overflows = sets.New[schema.GroupKind](), false
	return true
}

// followKinds has the dependents looked at again when the kind of an owner arrives.
func (c *collector) followKinds(ctx context.Context) error {
	defer c.Hub.Notify(sqlstore.Selection{Resource: storedDefinitions}, c.unknown.wake)()
	var earlier sets.Set[schema.GroupKind]
	for {
		all, err := c.Registry.Definitions(ctx)
		if err != nil {
			return err
		}
		known := sets.New[schema.GroupKind]()
		for _, d := range all {
			if kind := (schema.GroupKind{Group: d.Spec.Group, Kind: d.Status.AcceptedNames.Kind}); c.Catalog.OfKind(kind) != nil {
				known.Insert(kind)
			}
		}
		if c.unknown.takeArrivals(known, known.Difference(earlier)) {
			if err := c.sweep(ctx); err != nil {
				return err
			}
		}
		earlier = known
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-c.unknown.changed:
		}
	}
}

// requestFor is request for a key whose definition may have gone. An object that
// was left behind is then discarded, since it would hold up its owners for ever.
func (s *Set) requestFor(ctx context.Context, key sqlstore.Key) (*resources.Request, error) {
	if request := s.request(key); request.Resource != nil {
		return request, nil
	}
	gone := apierrors.NewNotFound(schema.ParseGroupResource(key.Resource), key.Name)
	if !s.serves(storedDefinitions) {
		return nil, gone // what is switched off keeps its data
	}
	record, err := s.Store.Get(ctx, key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		return nil, gone
	} else if err != nil {
		return nil, err
	}
	// A catalog that is newer than the record proves that it belongs to no later definition.
	all, err := s.Registry.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	if request := s.request(key); request.Resource != nil {
		return request, nil
	}
	if isUnread, err := s.isUnreadDefinition(ctx, all, key.Resource); err != nil || isUnread {
		return nil, cmp.Or(err, error(gone))
	}
	if err := s.discard(ctx, []sqlstore.Record{record}); err != nil {
		return nil, err
	}
	return nil, gone
}
