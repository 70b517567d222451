package backup

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

const pageBytes = 256 << 10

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
	for _, resource := range []string{storedAccounts, storedBindings, storedClusterBindings, storedNodes, storedRevocations, storedTokens} {
		if store.For(resource) == store { // no backup holds what is in memory
			l.resources = append(l.resources, resource)
			store.Follow(resource, changed)
		}
	}
	return l
}

// startAfter goes on from the newest backup, so that a start finds what a power cut or a missing disk has left unsaved.
// If the log no longer reaches back to that, it compares the backup with the store.
func (l *revocationLog) startAfter(ctx context.Context, last *shelved) error {
	oldest, head, err := l.store.Bounds(ctx)
	if l.read = max(l.read, last.Revision); err != nil || last.Revision >= oldest {
		return err
	}
	wanted := append([]string{ledger.Boards}, l.resources...)
	saved, present := newSurvey(last.path, nil), newSurvey("", nil)
	readErr := readBackup(ctx, last.path, func(r *sqlstore.Stored) bool {
		if slices.Contains(wanted, r.Resource) {
			saved.add(r)
		}
		return true
	})
	for _, resource := range wanted {
		if err := present.addAll(ctx, l.store, resource); err != nil {
			return err
		}
	}
	present.moment.Revision = head
	hasEnded := func(o *object) bool {
		isCredential := o.key.Resource != storedNodes || o.record != nil && isBoard(&o.record.Record)
		return isCredential && !o.isSpent && present.hasEnded(saved, o)
	}
	isNew := func(o *object) bool {
		token := present.boardTokens[o.key.Name]
		return o.revision > last.Revision && (o.key.Resource == storedRevocations || token == nil || !present.accepts(token))
	}
	if readErr != nil || slices.ContainsFunc(saved.all(storedAccounts, storedNodes, storedTokens), hasEnded) ||
		!present.grants.IsSuperset(saved.grants) || slices.ContainsFunc(present.all(storedRevocations, ledger.Boards), isNew) {
		l.newest = head
	}
	return nil
}

func (s *survey) addAll(ctx context.Context, store *sqlstore.Store, resource string) error {
	query := sqlstore.ListQuery{Selection: sqlstore.Selection{Resource: resource, AllNamespaces: true}, MaxBytes: pageBytes}
	for {
		page, err := store.List(ctx, query)
		for _, record := range page.Records {
			s.add(&sqlstore.Stored{Record: record})
		}
		if query.Revision, query.From = page.Revision, page.Next; err != nil || page.Next == "" {
			return err
		}
	}
}

// catchUp searches what is new in the log.
func (l *revocationLog) catchUp(ctx context.Context) error {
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
	case resource == storedBindings || resource == storedClusterBindings:
		return change.Operation != sqlstore.Create // an update may have removed a subject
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
