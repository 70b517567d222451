package sqlstore

import "slices"

// Gap is revisions that a database has skipped, neither bound included. It knows nothing of what they were used for elsewhere.
type Gap struct {
	After  int64 `json:"after"`
	Before int64 `json:"before"`
}

// Gaps are in no order, and may overlap.
type Gaps []Gap

// Has reports whether a revision lies in one of them.
func (g Gaps) Has(revision int64) bool {
	return slices.ContainsFunc(g, func(gap Gap) bool { return gap.After < revision && revision < gap.Before })
}

// keptGaps bounds the record on PostgreSQL, to which each start of a server adds one.
const keptGaps = 1000

// recordGap comes last in a transaction. If that has written nothing after all, another store may yet use the revisions.
func (l *link) recordGap() {
	const add = `INSERT INTO gaps (after, before) SELECT ?1, ?2 WHERE ` + newestRevision + ` >= ?2 ON CONFLICT DO NOTHING`
	const forget = `DELETE FROM gaps WHERE before <= (SELECT before FROM gaps ORDER BY before DESC OFFSET ? LIMIT 1)`
	if l.gap != (Gap{}) {
		l.add(nil, add, []any{l.gap.After, l.gap.Before})
		l.add(nil, forget, []any{int64(keptGaps)})
	}
}

func (db session) gaps() (gaps Gaps, err error) {
	if db.link == nil {
		return nil, nil
	}
	err = db.each(func(row scanner) error {
		var gap Gap
		err := row.Scan(&gap.After, &gap.Before)
		gaps = append(gaps, gap)
		return err
	}, `SELECT after, before FROM gaps ORDER BY before`)
	return gaps, err
}
