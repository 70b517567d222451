package sqlstore

import (
	"context"
	"fmt"
	"strings"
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
func (c *Change) Size() int { return c.New.size() + c.Old.size() }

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
	const test = `instr(?4, new.resource) > 0 AND new.key BETWEEN ?5 AND ?6`
	if s.isQuiet(q.Resources, q.After, q.Through) {
		return nil, q.Through, nil
	}
	if q.Within == nil {
		q.Within = &Selection{AllNamespaces: true}
	}
	first, last := q.Within.paths()
	return s.readChanges(ctx, q, test, strings.Join(q.Resources, " "), first, last)
}

// tagChanges stands for a resource where the store notes the newest of those changes.
const tagChanges = sharedMark

const changesTags = `(new.operation = 3 OR new.fields IS DISTINCT FROM old.fields AND instr(new.fields || ifnull(old.fields, ''), ',` + sharedMark + `') > 0)`

// Changes is as Changes, for the deletes and the changes to shared tags of every resource.
func (v TagIndex) Changes(ctx context.Context, after, through int64, maxBytes int) ([]Change, int64, error) {
	s := v.store
	if s.isQuiet([]string{tagChanges}, after, through) {
		return nil, through, nil
	}
	return s.readChanges(ctx, ChangeQuery{After: after, Through: through, MaxBytes: maxBytes}, changesTags)
}

func (s *Store) readChanges(ctx context.Context, q ChangeQuery, test string, args ...any) (changes []Change, through int64, err error) {
	const needsOld = `new.operation = ?3 OR new.labels <> old.labels OR new.fields <> old.fields`
	query := `
		SELECT new.revision, new.resource, new.key, new.operation, new.labels, new.fields, new.body, new.checksum,
			new.previous, ifnull(old.labels, ''), ifnull(old.fields, ''),
			CASE WHEN ` + needsOld + ` THEN old.body END AS old_body, CASE WHEN ` + needsOld + ` THEN old.checksum END
		FROM log AS new LEFT JOIN log AS old ON old.revision = new.previous
		WHERE new.revision > ?1 AND new.revision <= ?2 AND ` + test + ` ORDER BY new.revision`
	if through, err = s.endOfRead(ctx, q.After, q.Through); err != nil {
		return nil, 0, err
	}
	size := 0
	err = s.readAt(ctx, q.After, func(db session) error {
		query, args := db.limited(reach{q.MaxBytes / (2 * recordOverhead), max(q.MaxBytes, 1)}, `ifnull(length(body), 0) + ifnull(length(old_body), 0)`,
			query, append([]any{q.After, through, int64(Delete)}, args...)...)
		return db.eventually(func(row scanner) error {
			change, err := s.scanChange(row)
			if err != nil {
				return err
			}
			if changes, size = append(changes, change), size+change.Size(); size >= q.MaxBytes {
				through = change.New.Revision
				return errEnough
			}
			return nil
		}, query, args...)
	})
	return changes, through, err
}

func (s *Store) scanChange(row scanner) (Change, error) {
	var c Change
	var resource, path string
	var newSum, oldSum checksum
	err := row.Scan(&c.New.Revision, &resource, &path, (*int)(&c.Operation),
		(*string)(&c.New.Labels), (*string)(&c.New.Fields), &c.New.Body, &newSum,
		&c.Old.Revision, (*string)(&c.Old.Labels), (*string)(&c.Old.Fields), &c.Old.Body, &oldSum)
	if err != nil {
		return c, err
	}
	c.New.Key = keyAt(resource, path)
	c.Old.Key = c.New.Key
	isSound := false
	switch c.Operation {
	case Create:
		isSound = s.openRecord(&c.New, newSum)
	case Update:
		hasSameAttributes := c.Old.Labels == c.New.Labels && c.Old.Fields == c.New.Fields
		isSound = s.openRecord(&c.New, newSum) && (hasSameAttributes || s.openRecord(&c.Old, oldSum))
	case Delete:
		isSound = newSum.matchesAttributes(&c.New, false) && s.openRecord(&c.Old, oldSum)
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
