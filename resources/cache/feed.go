package cache

import (
	"context"
	"errors"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/sqlstore"
)

// feed reads the log for all tables of one resource.
type feed struct {
	cache    *Cache
	resource string

	// lock guards the fields below. It is a channel so that a reader can stop waiting for it.
	lock     chan struct{}
	tables   []fedTable         // those that are loaded
	follower *sqlstore.Follower // nil while there are none
}

// fedTable is a Table of any type.
type fedTable interface {
	// load replaces the content with a list from the store, and returns the revision of that list.
	load(context.Context) (int64, error)
	// apply takes versions of the objects that have changed, oldest first.
	apply([]version)
}

// version is an object after a change.
type version struct {
	Record
	isDeleted bool
}

func (f *feed) withLock(ctx context.Context, work func(context.Context) error) error {
	select {
	case f.lock <- struct{}{}:
		defer func() { <-f.lock }()
		return work(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// add loads a table and feeds it from then on. The following starts before the list, so no change falls between them.
func (f *feed) add(ctx context.Context, table fedTable) error {
	if f.follower == nil {
		f.follower = f.cache.store.Follow(f.resource, func() { f.cache.behind.Add(f) })
	}
	if _, err := table.load(ctx); err != nil {
		f.remove(table)
		return err
	}
	f.tables = append(f.tables, table)
	return nil
}

func (f *feed) remove(table fedTable) {
	f.tables = slices.DeleteFunc(f.tables, func(other fedTable) bool { return other == table })
	if len(f.tables) == 0 && f.follower != nil {
		f.follower.Close()
		f.follower = nil
	}
}

// catchUp brings the tables up to date. The follower stays behind until they are, so no reader can take old content for new.
func (f *feed) catchUp(ctx context.Context) error {
	for f.follower != nil {
		if err := f.follower.Read(ctx, f.apply); !errors.Is(err, sqlstore.ErrCompacted) {
			return err
		}
		if err := f.reload(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (f *feed) reload(ctx context.Context) error {
	oldest := int64(math.MaxInt64)
	for _, table := range f.tables {
		revision, err := table.load(ctx)
		if err != nil {
			return err
		}
		oldest = min(oldest, revision)
	}
	f.follower.SkipTo(oldest)
	return nil
}

// apply skips the versions that a later change has superseded, since decoding them would be wasted.
// It keeps a create all the same. Otherwise a controller whose new object is deleted at once would hear nothing, and not create it again.
func (f *feed) apply(changes []sqlstore.Change) {
	var versions []version
	seen := sets.New[sqlstore.Key]()
	for _, change := range slices.Backward(changes) {
		if !seen.Has(change.New.Key) || change.Operation == sqlstore.Create {
			seen.Insert(change.New.Key)
			versions = append(versions, version{Record{Record: change.New}, change.Operation == sqlstore.Delete})
		}
	}
	slices.Reverse(versions)
	for _, table := range f.tables {
		table.apply(versions)
	}
}
