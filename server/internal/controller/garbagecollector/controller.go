// Package garbagecollector deletes the objects whose owners are gone, and finishes foreground and orphaning deletes.
//
// It keeps no graph in memory. The store indexes each object by its owners, as tags,
// and the collector reads from the log only the deletes and the changes to those tags.
package garbagecollector

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// workers lets deletes share commits.
const workers = 32

// item is an object to look at.
type item struct {
	sqlstore.Key
	// deletedOwner, if set, is an owner whose delete is in the log. That proves it gone even if its kind has gone too.
	deletedOwner ownerID
}

type ownerID struct {
	namespace string
	uid       types.UID
}

func (i item) String() string { return i.Resource + "/" + i.Namespace + "/" + i.Name }

type collector struct {
	*reconcile.Runtime
	queue        reconcile.Queue[item]
	unknownKinds *unknownKinds
}

// New returns the collector, and the controller that has it look again when the kind of an owner arrives.
func New(rt *reconcile.Runtime) reconcile.Runner {
	c := &collector{Runtime: rt}
	objects := reconcile.New(rt, reconcile.Options[item]{
		Name:      "garbage-collector",
		Reconcile: c.Reconcile,
		Sources:   []reconcile.Source[item]{{Run: c.sweepAndFollow}},
		Workers:   workers,
	})
	c.queue, c.unknownKinds = objects, newUnknownKinds(rt, c.sweep)
	return reconcile.Group{objects, c.unknownKinds.controller}
}

// sweepAndFollow notes where each log ends before the sweep, so that it misses nothing that happens meanwhile.
func (c *collector) sweepAndFollow(ctx context.Context, _ reconcile.Queue[item]) (err error) {
	heads := map[*sqlstore.Store]int64{}
	for _, store := range c.Store.Destinations() {
		if _, heads[store], err = store.Bounds(ctx); err != nil {
			return err
		}
	}
	if err := c.sweep(ctx); err != nil {
		return err
	}
	following, ctx := errgroup.WithContext(ctx)
	for store, head := range heads {
		following.Go(func() error { return c.followLog(ctx, store, head) })
	}
	return following.Wait()
}

// sweep queues every object that has an owner or waits for its dependents. That finishes what a power cut has left undone.
func (c *collector) sweep(ctx context.Context) error {
	if err := c.queueTagged(ctx, sqlstore.TagQuery{Tag: resources.OwnerTag(""), AsPrefix: true}, ownerID{}); err != nil {
		return err
	}
	return c.queueTagged(ctx, sqlstore.TagQuery{Tag: resources.GCFinalizerTag()}, ownerID{})
}

func (c *collector) queueTagged(ctx context.Context, query sqlstore.TagQuery, deletedOwner ownerID) error {
	return c.Store.Tags().EachPage(ctx, query, func(page []sqlstore.Tagged) error {
		for _, tagged := range page {
			if err := c.queue.AddWait(ctx, item{tagged.Key, deletedOwner}); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *collector) followLog(ctx context.Context, store *sqlstore.Store, after int64) error {
	for {
		from, err := store.Tags().AwaitChanges(ctx, after)
		if err != nil {
			return err
		}
		head, _ := store.Head()
		changes, through, err := store.Tags().Changes(ctx, from, head, 256<<10)
		if err != nil {
			return err
		}
		for i := range changes {
			if err := c.queueAffected(ctx, &changes[i]); err != nil {
				return err
			}
		}
		after = through
	}
}

// queueAffected queues the object of a change, its dependents and its former owners, as far as the change concerns them.
func (c *collector) queueAffected(ctx context.Context, change *sqlstore.Change) error {
	var affected []sqlstore.Key
	tags := change.New.Fields.Tags()
	if len(tags) > 0 {
		affected = append(affected, change.New.Key)
	}
	if change.Old.Body != nil {
		old, err := resources.MetadataOf(&change.Old)
		if err != nil {
			return err
		}
		dependents := sqlstore.TagQuery{Tag: resources.OwnerTag(old.UID)}
		if change.Operation == sqlstore.Delete {
			err = c.queueTagged(ctx, dependents, ownerID{old.Namespace, old.UID})
		} else if slices.Contains(tags, resources.GCFinalizerTag()) {
			err = c.queueTagged(ctx, dependents, ownerID{})
		}
		if err != nil {
			return err
		}
		for _, ref := range old.OwnerReferences {
			if owner, isKnown := c.ownerKey(old.Namespace, &ref); isKnown {
				affected = append(affected, owner) // it may have been waiting for this dependent
			}
		}
	}
	for _, key := range affected {
		if err := c.queue.AddWait(ctx, item{Key: key}); err != nil {
			return err
		}
	}
	return nil
}
