package sqlstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// Change is one row of the log, with what a watcher needs of the version before it.
type Change struct {
	Operation Operation
	// New has no attributes and no body for a Delete.
	New Record
	// Old is the superseded version under the change's revision, and is zero for a Create.
	// It has a body only if the change can take the object out of a selection.
	Old Record
}

// Size is roughly the memory that the change holds.
func (c *Change) Size() int { return c.New.Size() + c.Old.Size() }

// ChangeQuery asks for the changes after one revision and up to another, which must be in the log.
type ChangeQuery struct {
	After, Through int64
	// Resources must be named. Within, if set, narrows them to its namespace and name.
	// The answer can hold changes beyond those asked for.
	Resources []string
	Within    *Selection
	// MaxBytes bounds the answer, which may exceed it by one change.
	MaxBytes int
}

// Changes returns changes in order, and the revision up to which none is missing.
// It fails with ErrCompacted if the log no longer reaches back to q.After, or if a change is damaged.
// Either way the caller has to list again.
func (s *Store) Changes(ctx context.Context, q ChangeQuery) (changes []Change, through int64, err error) {
	const condition = `instr(?4, new.resource) > 0 AND new.key BETWEEN ?5 AND ?6`
	if s.state.IsUnchanged(q.Resources, q.After, q.Through) {
		return nil, q.Through, nil
	}
	if q.Within == nil {
		q.Within = &Selection{AllNamespaces: true}
	}
	first, last := q.Within.Paths()
	return s.readChanges(ctx, q, condition, strings.Join(q.Resources, " "), first, last)
}

// readChanges takes a condition in SQL on the rows named new and old, whose parameters start at ?4.
func (s *Store) readChanges(ctx context.Context, q ChangeQuery, condition string, conditionArgs ...any) ([]Change, int64, error) {
	const needsOld = `new.operation = ?3 OR new.labels <> old.labels OR new.fields <> old.fields`
	const rowSize = `ifnull(length(body), 0) + ifnull(length(old_body), 0)`
	query := `
		SELECT new.revision, new.resource, new.key, new.operation, new.labels, new.fields, new.body, new.checksum,
			new.previous, ifnull(old.labels, ''), ifnull(old.fields, ''),
			CASE WHEN ` + needsOld + ` THEN old.body END AS old_body, CASE WHEN ` + needsOld + ` THEN old.checksum END
		FROM log AS new LEFT JOIN log AS old ON old.revision = new.previous
		WHERE new.revision > ?1 AND new.revision <= ?2 AND ` + condition + ` ORDER BY new.revision`
	var (
		changes []Change
		through int64
		size    int
	)
	err := s.readAt(ctx, q.After, func(db backend.Conn) (err error) {
		if through, err = db.EndOfRead(q.After, q.Through); err != nil {
			return err
		}
		limit := backend.Limit{Rows: q.MaxBytes / (2 * record.Overhead), Bytes: max(q.MaxBytes, 1)}
		query, args := db.LimitQuery(limit, rowSize, query, append([]any{q.After, through, int64(Delete)}, conditionArgs...)...)
		return db.QueueQuery(func(row backend.Row) error {
			change, err := s.scanChange(row)
			if err != nil {
				return err
			}
			changes = append(changes, change)
			size += change.Size()
			if size >= q.MaxBytes {
				through = change.New.Revision
				return backend.StopRows
			}
			return nil
		}, query, args...)
	})
	return changes, through, err
}

func (s *Store) scanChange(row backend.Row) (Change, error) {
	var c Change
	var resource, path string
	var newSum, oldSum record.Checksum
	err := row.Scan(&c.New.Revision, &resource, &path, (*int)(&c.Operation),
		(*string)(&c.New.Labels), (*string)(&c.New.Fields), &c.New.Body, &newSum,
		&c.Old.Revision, (*string)(&c.Old.Labels), (*string)(&c.Old.Fields), &c.Old.Body, &oldSum)
	if err != nil {
		return c, err
	}
	c.New.Key = record.KeyAt(resource, path)
	c.Old.Key = c.New.Key
	encryption := &s.options.Encryption
	isSound := false
	switch c.Operation {
	case Create:
		isSound = encryption.OpenRecord(&c.New, newSum)
	case Update:
		hasSameAttributes := c.Old.Labels == c.New.Labels && c.Old.Fields == c.New.Fields
		isSound = encryption.OpenRecord(&c.New, newSum) && (hasSameAttributes || encryption.OpenRecord(&c.Old, oldSum))
	case Delete:
		isSound = newSum.MatchesAttributes(&c.New, Delete) && encryption.OpenRecord(&c.Old, oldSum)
	}
	if !isSound {
		return c, fmt.Errorf("%w: the change at revision %d involves a damaged version", ErrCompacted, c.New.Revision)
	}
	c.Old.Revision = c.New.Revision
	if c.Operation == Create {
		c.Old = Record{}
	}
	return c, nil
}
