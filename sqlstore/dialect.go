package sqlstore

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Queries are written for SQLite, in the SQL that PostgreSQL has too, but for these phrases.
const (
	newestRevision = `ifnull((SELECT seq FROM sqlite_sequence WHERE name = 'log'), 0)`
	// eachNumber is the table of the values in a JSON array.
	eachNumber = `json_each(?1)`
	setLatest  = `INSERT OR REPLACE INTO latest (resource, key, revision, live, uptime, labels, fields, checksum) VALUES (?, ?, ?, ?, ?, ?, ?, ?)`
)

func inPostgresWords(query string) string {
	query = strings.NewReplacer(
		newestRevision, `greatest((SELECT watermark FROM state), (SELECT max(revision) FROM log))`,
		eachNumber, `(SELECT value::bigint FROM json_array_elements_text(convert_from(?1, 'UTF8')::json))`,
		setLatest, strings.Replace(setLatest, "OR REPLACE ", "", 1)+` ON CONFLICT (resource, key) DO UPDATE
			SET (revision, live, uptime, labels, fields, checksum) =
				(excluded.revision, excluded.live, excluded.uptime, excluded.labels, excluded.fields, excluded.checksum)`,
		`ifnull(`, `coalesce(`,
	).Replace(query)
	// A join to the log is always a look-up for each row. Left to choose, the planner would go by the statistics of a log that was empty a moment ago.
	lookUp := regexp.MustCompile(`(?:CROSS|(LEFT)) JOIN (log(?: AS \w+)?) ON ((\w+)\.revision = \w+\.\w+)`)
	return lookUp.ReplaceAllString(query, `$1 JOIN LATERAL (SELECT * FROM $2 WHERE $3 LIMIT 1) AS $4 ON TRUE`)
}

// translation is a query for PostgreSQL, and which of the arguments it uses, in its order.
type translation struct {
	sql  string
	uses []int
}

// translate also gives each parameter the type of its argument, which is a string, a []byte, an int64 or a bool.
func translate(query string, args []any) (t translation) {
	highest := 0
	t.sql = regexp.MustCompile(`\?\d*`).ReplaceAllStringFunc(inPostgresWords(query), func(parameter string) string {
		number, err := strconv.Atoi(parameter[1:])
		if err != nil {
			number = highest + 1
		}
		if highest = max(highest, number); !slices.Contains(t.uses, number-1) {
			t.uses = append(t.uses, number-1)
		}
		kind := "bytea"
		switch args[number-1].(type) {
		case int64:
			kind = "bigint"
		case bool:
			kind = "boolean"
		}
		return fmt.Sprintf("$%d::%s", slices.Index(t.uses, number-1)+1, kind)
	})
	return t
}

func (t translation) pick(args []any) []any {
	picked := make([]any, len(t.uses))
	for i, index := range t.uses {
		picked[i] = args[index]
		if text, isText := picked[i].(string); isText {
			picked[i] = []byte(text) // pgx would pass a string as a literal, in which backslashes count
		}
	}
	return picked
}

// reach is how far a read may go in one answer. SQLite makes each row only when it is asked for, but PostgreSQL sends them all.
type reach struct{ rows, bytes int }

// reachFor returns a reach that suits a page of some bytes.
func (db session) reachFor(pageBytes int) reach {
	const smallRow, fewestRows = 512, 16
	if db.link == nil {
		return reach{maxRowsPerRead, math.MaxInt}
	}
	return reach{min(maxRowsPerRead, pageBytes/smallRow+fewestRows), pageBytes}
}

func (r reach) isPassed(rows, bytes int) bool { return rows >= r.rows || bytes >= r.bytes }

// limited ends an ordered query at the first row that finds a reach passed by those before it. The size of a row is in SQL.
func (db session) limited(r reach, size, query string, args ...any) (string, []any) {
	if db.link == nil {
		return query, args
	}
	const format = `
		SELECT * FROM (
			SELECT *, sum(%s) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND 2 PRECEDING) AS sent FROM (%s LIMIT ?%d) AS page
		) AS page WHERE ifnull(sent, 0) < ?%d`
	return fmt.Sprintf(format, size, query, len(args)+1, len(args)+2), append(slices.Clip(args), int64(r.rows+1), int64(r.bytes))
}

// hasColumn is for reading an older format, which only SQLite's are.
func (db session) hasColumn(table, column string) (found bool, err error) {
	if db.link != nil {
		return true, nil
	}
	err = db.row(`SELECT EXISTS (SELECT 1 FROM pragma_table_info(?) WHERE name = ?)`, table, column).Scan(&found)
	return found, err
}
