package sqlstore

// readAhead is all that a batch needs to know, read under the write lock and kept up to date in memory.
// So the batch's writes and its commit take one round trip.
type readAhead struct {
	rows  map[Key]*latestRow
	taken map[Tag]bool
}

func (s *Store) readAhead(tx *transaction, b *batch) (err error) {
	a := &readAhead{rows: map[Key]*latestRow{}, taken: map[Tag]bool{}}
	tx.ahead = a
	a.ask(tx.db.link, b.writes)
	if tx.head, err = s.catchUp(tx.db); err != nil {
		return err
	}
	if tx.head, err = tx.db.rangeAfter(tx.head); err != nil {
		return err
	}
	// Writes that came during the wait for the lock are worth another round trip, or they would have to wait for it all over again.
	a.ask(tx.db.link, s.gather(b, false))
	return tx.db.link.flush()
}

// ask queues the reads for some writes.
func (a *readAhead) ask(link *link, writes []*pendingWrite) {
	for _, w := range writes {
		for _, key := range []Key{w.Record.Key, w.Guard.Key, w.Definition.Key} {
			if a.rows[key] != nil {
				continue
			}
			if a.rows[key] = new(latestRow); key != (Key{}) {
				link.add(a.rows[key].scan, latestRowQuery, []any{key.Resource, key.path()})
			}
		}
		for _, tag := range w.Record.Fields.Tags() {
			if tag.isExclusive() {
				link.add(func(row scanner) error {
					var isTaken bool
					err := row.Scan(&isTaken)
					a.taken[tag] = isTaken
					return err
				}, isTaggedQuery, []any{string(tag)})
			}
		}
	}
}

func (a *readAhead) retag(added, removed []Tag) {
	for _, tag := range added {
		a.taken[tag] = true
	}
	for _, tag := range removed {
		a.taken[tag] = false
	}
}

const longestIndexEntry = 2600

// fitsAnIndex reports whether PostgreSQL takes a record's key and tags. One that it refused would fail its whole batch.
func fitsAnIndex(r *Record) bool {
	longestTag := 0
	for _, tag := range r.Fields.Tags() {
		longestTag = max(longestTag, len(tag))
	}
	return len(r.Resource)+len(r.path())+longestTag <= longestIndexEntry
}
