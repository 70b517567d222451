package backup

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/coracle/coracle/sqlstore"
)

// revocationLog finds the revocations in a store's log.
type revocationLog struct {
	store     *sqlstore.Store
	resources []string
	// read is the revision up to which the log has been searched.
	read int64
	// newest is the revision of the last revocation found.
	newest int64
}

// followRevocations calls changed whenever there may be a new one.
func followRevocations(store *sqlstore.Store, changed func()) *revocationLog {
	l := &revocationLog{store: store}
	for _, resource := range []string{storedAccounts, storedNodes, storedRevocations, storedTokens} {
		if store.For(resource) == store { // no backup holds what is in memory
			l.resources = append(l.resources, resource)
			store.Follow(resource, changed)
		}
	}
	return l
}

// catchUp searches what is new in the log. A start searches as far back as the history goes, for what a power cut has left unsaved.
func (l *revocationLog) catchUp(ctx context.Context) error {
	const pageBytes = 256 << 10
	oldest, head, err := l.store.Bounds(ctx)
	if err != nil {
		return err
	}
	for l.read = max(l.read, oldest); l.read < head; {
		query := sqlstore.ChangeQuery{After: l.read, Through: head, Resources: l.resources, MaxBytes: pageBytes}
		changes, through, err := l.store.Changes(ctx, query)
		if errors.Is(err, sqlstore.ErrCompacted) { // what cannot be read, as after damage, may have been a revocation
			l.read, l.newest = head, head
			return nil
		} else if err != nil {
			return err
		}
		for i := range changes {
			if revokes(&changes[i]) {
				l.newest = changes[i].New.Revision
			}
		}
		l.read = through
	}
	return nil
}

func revokes(change *sqlstore.Change) bool {
	switch resource := change.New.Resource; {
	case resource == storedRevocations:
		return change.Operation != sqlstore.Delete
	case change.Operation == sqlstore.Create, resource != storedTokens && resource != storedAccounts && !isBoard(&change.Old):
		return false
	case change.Operation == sqlstore.Delete:
		return true
	}
	var marks struct {
		Metadata struct{ DeletionTimestamp string }
		Status   struct{ Expired bool }
	}
	return json.Unmarshal(change.New.Body, &marks) == nil && (marks.Metadata.DeletionTimestamp != "" || marks.Status.Expired)
}
