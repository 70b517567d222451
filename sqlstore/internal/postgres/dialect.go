package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/coracle/coracle/sqlstore/internal/backend"
	"github.com/coracle/coracle/sqlstore/internal/record"
)

// translatePhrases replaces the parts of a query that only SQLite understands.
func translatePhrases(query string) string {
	query = strings.NewReplacer(
		backend.NewestRevision, `greatest((SELECT watermark FROM state), (SELECT max(revision) FROM log))`,
		backend.EachNumber, `(SELECT value::bigint FROM json_array_elements_text(convert_from(?1, 'UTF8')::json))`,
		backend.SetLatest, strings.Replace(backend.SetLatest, "OR REPLACE ", "", 1)+` ON CONFLICT (resource, key) DO UPDATE
			SET (revision, live, uptime, labels, fields, checksum) =
				(excluded.revision, excluded.live, excluded.uptime, excluded.labels, excluded.fields, excluded.checksum)`,
		`ifnull(`, `coalesce(`,
	).Replace(query)
	// A join to the log must be a look-up for each row. Left to choose, the planner would go by the statistics
	// of a log that was empty a moment ago.
	lookUp := regexp.MustCompile(`(?:CROSS|(LEFT)) JOIN (log(?: AS \w+)?) ON ((\w+)\.revision = \w+\.\w+)`)
	return lookUp.ReplaceAllString(query, `$1 JOIN LATERAL (SELECT * FROM $2 WHERE $3 LIMIT 1) AS $4 ON TRUE`)
}

// translation is a query for PostgreSQL.
type translation struct {
	sql string
	// argIndexes has, for each of its parameters, the index of the caller's argument. PostgreSQL refuses an unused argument.
	argIndexes []int
}

// translate also renumbers the parameters, and gives each the type of its argument.
func translate(query string, args []any) (t translation) {
	highest := 0
	t.sql = regexp.MustCompile(`\?\d*`).ReplaceAllStringFunc(translatePhrases(query), func(parameter string) string {
		number, err := strconv.Atoi(parameter[1:])
		if err != nil {
			number = highest + 1
		}
		highest = max(highest, number)
		index := number - 1
		if !slices.Contains(t.argIndexes, index) {
			t.argIndexes = append(t.argIndexes, index)
		}
		kind := "bytea"
		switch args[index].(type) {
		case int64:
			kind = "bigint"
		case bool:
			kind = "boolean"
		}
		return fmt.Sprintf("$%d::%s", slices.Index(t.argIndexes, index)+1, kind)
	})
	return t
}

// arrange returns the caller's arguments as the translated query takes them.
func (t translation) arrange(args []any) []any {
	arranged := make([]any, len(t.argIndexes))
	for i, index := range t.argIndexes {
		arranged[i] = args[index]
		if text, isText := arranged[i].(string); isText {
			arranged[i] = []byte(text) // pgx would pass a string as a literal, in which backslashes count
		}
	}
	return arranged
}

func (c *conn) PageLimit(pageBytes, wantedRows int) backend.Limit {
	const smallRowBytes = 512
	const spareRows = 16 // for rows that the caller turns out not to want
	rows := min(backend.MaxRowsPerRead, pageBytes/smallRowBytes+spareRows)
	if wantedRows > 0 {
		rows = min(rows, wantedRows+spareRows)
	}
	return backend.Limit{Rows: rows, Bytes: pageBytes}
}

func (c *conn) LimitQuery(limit backend.Limit, rowSize, query string, args ...any) (string, []any) {
	const format = `
		SELECT * FROM (
			SELECT *, sum(%s) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS sent FROM (%s LIMIT ?%d) AS page
		) AS page WHERE ifnull(sent, 0) < ?%d`
	return fmt.Sprintf(format, rowSize, query, len(args)+1, len(args)+2),
		append(slices.Clip(args), int64(limit.Rows+1), int64(limit.Bytes))
}

func (c *conn) HasColumn(_, _ string) (bool, error) { return true, nil }

func (c *conn) FindFirst(_ context.Context, query string, args ...any) (value string, found bool, err error) {
	err = c.Row(query, args...).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return "", false, nil
	}
	return value, err == nil, err
}

func (c *conn) CheckPages(context.Context) error { return nil }

// maxIndexEntry is a little under what an entry in one of PostgreSQL's B-trees may hold.
const maxIndexEntry = 2600

// checkIndexable fails with ErrKeyTooLong unless PostgreSQL can index a record's key together with each of its tags.
func checkIndexable(r *record.Record) error {
	longestTag := 0
	for _, tag := range r.Fields.Tags() {
		longestTag = max(longestTag, len(tag))
	}
	if len(r.Resource)+len(r.Path())+longestTag > maxIndexEntry {
		return backend.ErrKeyTooLong
	}
	return nil
}
