package sqlite

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

func (c *conn) PageLimit(_, _ int) backend.Limit {
	return backend.Limit{Rows: backend.MaxRowsPerRead, Bytes: math.MaxInt}
}

func (c *conn) LimitQuery(_ backend.Limit, _, query string, args ...any) (string, []any) {
	return query, args
}

func (c *conn) HasColumn(table, column string) (found bool, err error) {
	err = c.Row(`SELECT EXISTS (SELECT 1 FROM pragma_table_info(?) WHERE name = ?)`, table, column).Scan(&found)
	return found, err
}

func (c *conn) FindFirst(ctx context.Context, query string, args ...any) (value string, found bool, err error) {
	var values []string
	if err := c.sql.SelectContext(ctx, &values, query, args...); err != nil || len(values) == 0 {
		return "", false, err
	}
	return values[0], true, nil
}

func (c *conn) CheckPages(ctx context.Context) error {
	// A page in the cache would hide what has become of it on the disk.
	if err := c.Exec(`PRAGMA shrink_memory`); err != nil {
		return err
	}
	var verdict string
	if err := c.sql.GetContext(ctx, &verdict, `PRAGMA integrity_check(1)`); err != nil || verdict == "ok" {
		return err
	}
	return record.Damage(fmt.Sprintf("SQLite finds %q", strings.TrimPrefix(verdict, "*** in database main ***\n")))
}

func (c *conn) QueueCounterReset() error {
	if err := c.Exec(`DELETE FROM sqlite_sequence WHERE name = 'log'`); err != nil {
		return err
	}
	return c.Exec(`INSERT INTO sqlite_sequence (name, seq) SELECT 'log', watermark FROM state`)
}

// consecutiveRevisions is the part of backend.RevisionRanges that is trivial for a history without gaps.
type consecutiveRevisions struct{}

func (consecutiveRevisions) StartRange(head int64) (int64, error) { return head, nil }
func (consecutiveRevisions) SkipGap(after int64) (int64, error)   { return after, nil }
func (consecutiveRevisions) QueueCheckNotLost(int64) error        { return nil }
func (consecutiveRevisions) Gaps() (backend.Gaps, error)          { return nil, nil }

func (consecutiveRevisions) EndOfRead(after, through int64) (int64, error) {
	return min(through, after+backend.MaxRowsPerRead), nil
}

func (consecutiveRevisions) MissingRevisionsQuery() string {
	return `
		SELECT watermark FROM state
		WHERE (SELECT count(*) FROM log WHERE revision > watermark) <> ` + backend.NewestRevision + ` - watermark`
}
