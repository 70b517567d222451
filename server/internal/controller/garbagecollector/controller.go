package controller

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// collectorWorkers lets deletes share commits.
const collectorWorkers = 16

// collector deletes the objects whose owners are gone. Its graph is the store's index of tags,
// and it reads from the log only the deletes and the changes to those tags.
type collector struct {
	*Set
	unknown *unknownKinds
	// heldUp has the objects that need a webhook's consent or a damaged object, which the others do not wait for.
	heldUp queue
}

func (s *Set) collectGarbage(ctx context.Context) error {
	c := &collector{s, newUnknownKinds(), newQueue()}
	return s.drive(ctx, c.heldUp, func(ctx context.Context, key sqlstore.Key) error { return c.review(ctx, c.newOwnerStates(), key) }, c.run)
}

func (c *collector) newOwnerStates() *ownerStates {
	return &ownerStates{collector: c, known: map[ownerIdentity]ownerState{}}
}

func (c *collector) run(ctx context.Context) error {
	for {
		if err := c.sweepAndFollow(ctx); !errors.Is(err, sqlstore.ErrCompacted) {
			return err
		}
	}
}

func (c *collector) sweepAndFollow(ctx context.Context) (err error) {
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
	following.Go(func() error { return c.followKinds(ctx) })
	for store, head := range heads {
		following.Go(func() error { return c.followLog(ctx, store, head) })
	}
	return following.Wait()
}

// sweep finishes whatever was left undone, as by a power cut.
func (c *collector) sweep(ctx context.Context) error {
	if err := c.eachTagged(ctx, sqlstore.TagQuery{Tag: resources.OwnedBy(""), AsPrefix: true}, c.review); err != nil {
		return err
	}
	return c.eachTagged(ctx, sqlstore.TagQuery{Tag: resources.AwaitsCollector()}, c.review)
}

func (c *collector) followLog(ctx context.Context, store *sqlstore.Store, after int64) error {
	for {
		from, err := store.AwaitTagChanges(ctx, after)
		if err != nil {
			return err
		}
		head, _ := store.Head()
		var changes []sqlstore.Change
		if changes, after, err = store.TagChanges(ctx, from, head, 256<<10); err == nil {
			err = c.handle(ctx, changes)
		}
		if err != nil {
			return err
		}
	}
}

func (c *collector) handle(ctx context.Context, changes []sqlstore.Change) error {
	due := sets.New[sqlstore.Key]()
	for i := range changes {
		change := &changes[i]
		tags := change.New.Fields.Tags()
		if len(tags) > 0 {
			due.Insert(change.New.Key)
		}
		if change.Old.Body == nil {
			continue
		}
		old, err := resources.MetadataOf(&change.Old)
		if err != nil {
			return err
		}
		for _, ref := range old.OwnerReferences {
			if owner, isKnown := c.ownerKey(old.Namespace, &ref); isKnown {
				due.Insert(owner) // it may have been waiting for this one
			}
		}
		if change.Operation == sqlstore.Delete || slices.Contains(tags, resources.AwaitsCollector()) {
			review := c.review
			if change.Operation == sqlstore.Delete {
				review = c.reviewWithout(ownerIdentity{change.Old.Key, old.UID})
			}
			if err := c.eachTagged(ctx, sqlstore.TagQuery{Tag: resources.OwnedBy(old.UID)}, review); err != nil {
				return err
			}
		}
	}
	return c.together(ctx, due, c.review)
}

type visitor func(context.Context, *ownerStates, sqlstore.Key) error

func (c *collector) eachTagged(ctx context.Context, query sqlstore.TagQuery, visit visitor) error {
	return c.Store.EachTagged(ctx, query, func(page []sqlstore.Tagged) error {
		keys := sets.New[sqlstore.Key]()
		for _, tagged := range page {
			keys.Insert(tagged.Key)
		}
		return c.together(ctx, keys, visit)
	})
}

// together visits several keys at a time, each again if it loses a race.
func (c *collector) together(ctx context.Context, keys sets.Set[sqlstore.Key], visit visitor) error {
	workers, ctx := errgroup.WithContext(resources.WithoutWebhookWait(ctx))
	workers.SetLimit(collectorWorkers)
	owners := c.newOwnerStates()
	for key := range keys {
		workers.Go(func() error {
			for {
				if err := visit(ctx, owners, key); errors.Is(err, resources.ErrWebhook) || errors.As(err, new(*sqlstore.DamagedError)) {
					c.heldUp.Add(key)
					return nil
				} else if !isRace(err) {
					return c.dropRefusal(key, err)
				}
			}
		})
	}
	return workers.Wait()
}
