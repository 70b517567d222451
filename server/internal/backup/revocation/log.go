package revocation

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

const pageBytes = 256 << 10

// Log finds the revocations in a store's log.
//
// It reads the log itself, and not through package cache, because a revocation is an event and the cache holds state.
// The cache would show nothing of a token that was made and deleted between two reads, though a backup that was taken
// by hand may hold that token. Nor can the cache start from the revision of the last backup.
type Log struct {
	store     *sqlstore.Store
	resources []string

	mu sync.Mutex
	// searched is the revision up to which the log has been searched.
	searched int64
	// newest is the revision of the last revocation found.
	newest int64
}

// NewLog returns a Log that has read nothing yet.
func NewLog(store *sqlstore.Store) *Log {
	revocable := []string{storedAccounts, storedBindings, storedClusterBindings, storedNodes, storedRevocations, storedTokens}
	isInMemory := func(resource string) bool { return store.For(resource) != store } // no backup holds those
	return &Log{store: store, resources: slices.DeleteFunc(revocable, isInMemory)}
}

// Subscribe has changed called whenever there may be a new revocation, until stop is called. changed must not block.
func (l *Log) Subscribe(changed func()) (stop func()) {
	var followers []*sqlstore.Follower
	for _, resource := range l.resources {
		followers = append(followers, l.store.Follow(resource, changed))
	}
	return func() {
		for _, follower := range followers {
			follower.Close()
		}
	}
}

// Newest returns the revision of the last revocation that has been found, or zero.
func (l *Log) Newest() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.newest
}

// StartAfter has the search go on from the newest backup, so that a start finds what a power cut or a missing disk has left unsaved.
// If the log no longer reaches back to the backup's revision, it compares the backup with the store.
func (l *Log) StartAfter(ctx context.Context, path string, revision int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.searched = max(l.searched, revision)
	oldest, head, err := l.store.Bounds(ctx)
	if err != nil || revision >= oldest {
		return err
	}
	found, err := l.hasRevokedSince(ctx, path, revision, head)
	if found {
		l.newest = head
	}
	return err
}

// hasRevokedSince compares a backup with the store. It also returns true if the backup cannot be read.
func (l *Log) hasRevokedSince(ctx context.Context, path string, revision, head int64) (bool, error) {
	compared := append([]string{ledger.Boards}, l.resources...)
	saved := newState(path, nil)
	isUnreadable := format.EachRecord(ctx, path, func(r *sqlstore.Stored) bool {
		if slices.Contains(compared, r.Resource) {
			saved.add(r)
		}
		return true
	}) != nil
	present := newState("", nil)
	present.asOf.Revision = head
	for _, resource := range compared {
		if err := present.addAll(ctx, l.store, resource); err != nil {
			return false, err
		}
	}
	isInvalidated := func(o *object) bool {
		isCredential := o.key.Resource != storedNodes || o.record != nil && isBoard(&o.record.Record)
		return isCredential && !o.isInvalid && present.hasInvalidated(saved, o)
	}
	// That is a new certificate revocation, or a board that has both joined and been removed since the backup.
	isNewRevocation := func(o *object) bool {
		token := present.boardTokens[o.key.Name]
		return o.revision > revision && (o.key.Resource == storedRevocations || token == nil || !present.accepts(token))
	}
	return isUnreadable || //nolint:nilerr // a backup that cannot be read needs a new one
		slices.ContainsFunc(saved.all(storedAccounts, storedNodes, storedTokens), isInvalidated) ||
		!present.grants.IsSuperset(saved.grants) ||
		slices.ContainsFunc(present.all(storedRevocations, ledger.Boards), isNewRevocation), nil
}

func (s *state) addAll(ctx context.Context, store *sqlstore.Store, resource string) error {
	query := sqlstore.ListQuery{Selection: sqlstore.Selection{Resource: resource, AllNamespaces: true}, MaxBytes: pageBytes}
	_, err := store.EachPage(ctx, query, func(page *sqlstore.Page) error {
		for _, record := range page.Records {
			s.add(&sqlstore.Stored{Record: record})
		}
		return nil
	})
	return err
}

// CatchUp searches what is new in the log.
func (l *Log) CatchUp(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	oldest, head, err := l.store.Bounds(ctx)
	if err != nil {
		return err
	}
	l.searched = max(l.searched, oldest)
	for l.searched < head {
		query := sqlstore.ChangeQuery{After: l.searched, Through: head, Resources: l.resources, MaxBytes: pageBytes}
		changes, through, err := l.store.Changes(ctx, query)
		if errors.Is(err, sqlstore.ErrCompacted) { // what cannot be read, as after damage, may have been a revocation
			l.searched, l.newest = head, head
			return nil
		} else if err != nil {
			return err
		}
		for i := range changes {
			if revokes(&changes[i]) {
				l.newest = changes[i].New.Revision
			}
		}
		l.searched = through
	}
	return nil
}

// revokes reports whether a change may have taken a credential or a right away.
func revokes(change *sqlstore.Change) bool {
	switch resource := change.New.Resource; {
	case resource == storedRevocations:
		return change.Operation != sqlstore.Delete
	case resource == storedBindings || resource == storedClusterBindings:
		return change.Operation != sqlstore.Create // an update may have removed a subject
	case change.Operation == sqlstore.Create, resource != storedTokens && resource != storedAccounts && !isBoard(&change.Old):
		return false
	case change.Operation == sqlstore.Delete:
		return true
	}
	var updated struct {
		Metadata struct{ DeletionTimestamp string }
		Status   struct{ Expired bool }
	}
	return json.Unmarshal(change.New.Body, &updated) == nil && (updated.Metadata.DeletionTimestamp != "" || updated.Status.Expired)
}
