package sqlstore

import (
	"errors"
	"fmt"
)

// news sums up the log after a revision, which is all that a store needs to know of the commits of others.
type news struct {
	after, watermark int64
	spans            map[string]revisions // by resource
	lastTagChange    int64
	head, headUptime int64

	collected, garbage, savedUptime int64
}

type revisions struct{ first, last int64 }

// lostHistory is a revision that this store has seen and the database no longer has.
type lostHistory int64

func (l lostHistory) Error() string { return fmt.Sprintf("it has lost revision %d", int64(l)) }

// catchUp reads the news and takes it in. It returns the newest revision that the read saw.
func (s *Store) catchUp(db session) (head int64, err error) {
	const query = `
		SELECT common_stamp, watermark, state.garbage, state.uptime, ifnull((SELECT uptime FROM log WHERE revision = ?1), -1),
			ifnull(resource, ''), ifnull(first, 0), ifnull(last, 0), ifnull(retagged, 0), ifnull(later.garbage, 0), ifnull(later.uptime, 0),
			` + hasStandbyColumn + `, ` + replicatedColumn + `
		FROM state LEFT JOIN (
			SELECT new.resource, min(new.revision) AS first, max(new.revision) AS last, max(new.garbage) AS garbage, max(new.uptime) AS uptime,
				max(new.revision) FILTER (WHERE ` + changesTags + `) AS retagged
			FROM (SELECT * FROM log WHERE revision > ?1 ORDER BY revision DESC LIMIT ?2) AS new LEFT JOIN log AS old ON old.revision = new.previous
			GROUP BY new.resource
		) AS later ON TRUE`
	s.mu.Lock()
	n, knownUptime := news{after: s.head, head: s.head}, s.headUptime
	s.mu.Unlock()
	var foundUptime, commonStamp, published int64
	var hasStandby bool
	err = db.each(func(row scanner) error {
		var resource string
		var changed revisions
		var retagged, garbage, uptime int64
		err := row.Scan(&commonStamp, &n.watermark, &n.collected, &n.savedUptime, &foundUptime,
			&resource, &changed.first, &changed.last, &retagged, &garbage, &uptime, &hasStandby, &published)
		if changed.last > 0 {
			n.add(resource, changed, uptime)
		}
		n.lastTagChange, n.garbage = max(n.lastTagChange, retagged), max(n.garbage, garbage)
		return err
	}, query, n.after, int64(maxRowsPerRead))
	if err == nil {
		raise(&s.sharing.safeRevision, n.after) // it has been shown, if perhaps before there was a standby
		s.sharing.hasStandby.Store(hasStandby)
		err = s.sharing.common.catchUp(db, commonStamp)
	}
	if err != nil {
		return 0, err
	}
	// Compaction takes no row that is past the watermark.
	if n.watermark < n.after && foundUptime != knownUptime {
		return 0, outage{lostHistory(n.after)}
	}
	n.head = max(n.head, n.watermark)
	if err := db.awaitPublished(n.head, published); err != nil {
		return 0, err
	}
	s.absorb(&n)
	return n.head, nil
}

func (n *news) add(resource string, changed revisions, uptime int64) {
	if n.spans == nil {
		n.spans = map[string]revisions{}
	}
	if n.spans[resource] = changed; changed.last > n.head {
		n.head, n.headUptime = changed.last, uptime
	}
}

// unseenThrough is past n.after if the news has a gap: compaction has taken some of it, or there was too much for one read.
func (n *news) unseenThrough() int64 {
	first := n.head + 1
	for _, changed := range n.spans {
		first = min(first, changed.first)
	}
	return max(n.watermark, first-1)
}

// absorb tells the followers before it moves the head, as the writer does. News can come twice, or late.
func (s *Store) absorb(n *news) {
	s.sharing.absorbing.Lock()
	defer s.sharing.absorbing.Unlock()
	unseen := n.unseenThrough()
	if n.savedUptime > s.savedUptime.Load() { // the leader commits that at each beat
		s.sharing.isStalled.Store(false)
	}
	s.keepUpWith(max(n.savedUptime, n.headUptime))
	raise(&s.garbage, max(n.garbage, n.collected))
	raise(&s.collected, n.collected)
	if followers := s.followers.Load(); followers != nil && !s.hasNoticed(n.head) {
		for resource, those := range *followers {
			changed, isChanged := n.spans[resource]
			if unseen > n.after {
				changed, isChanged = revisions{n.after + 1, n.head}, true
			}
			for i := 0; i < len(those) && isChanged; i++ {
				those[i].note(changed.first, changed.last)
			}
		}
	}
	s.compactIfOvergrown()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sharing.watermark = max(s.sharing.watermark, n.watermark); n.head <= s.head {
		return
	}
	for resource, changed := range n.spans {
		s.lastChange[resource] = max(s.lastChange[resource], changed.last)
	}
	if n.lastTagChange > s.head {
		s.lastChange[tagChanges] = n.lastTagChange
		s.endTagLull()
	}
	s.headUptime = n.headUptime
	s.advance(n.head, unseen)
}

// fence is for a database that has gone back under a running store, as after a failover to a standby that lagged.
// Its watchers and followers have seen what is lost. So history starts anew beyond that, and they all have to list again.
func (s *Store) fence(db session, seen int64) error {
	var wasBehind bool
	err := db.transact(func(db session) error {
		defer db.takeTime()()
		kept, err := db.history()
		if wasBehind = kept.watermark < seen; err != nil || !wasBehind {
			return err
		}
		now, err := db.now()
		if err != nil {
			return err
		}
		db.link.gap = Gap{After: kept.head, Before: newRange(max(seen, kept.head), now)}
		return errors.Join(db.skipTo(db.link.gap.Before), db.link.flush())
	})
	if err == nil && wasBehind {
		s.options.Logger.Error("the database has lost commits, as in a failover to a standby that lagged; all watches start again",
			"database", s.sharing.name, "lastSeenRevision", seen)
	}
	return err
}
