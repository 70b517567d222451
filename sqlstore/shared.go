package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/coracle/coracle/migrations"
)

// sharing is what a store needs to use a database together with others.
type sharing struct {
	*datastore
	// id tells this store from the others, and from itself after a restart.
	id    int64
	lease *lease
	// syncer has a connection of its own, because every request waits for it.
	syncer *pool
	// absorbing is held while news is taken in, so that followers hear of it in order.
	absorbing sync.Mutex
	common    commonFollower

	// Store.mu guards these.
	watermark int64
	nextRound *round
	isDown    bool
	contact   contact
}

// IsShared reports whether other stores may be using the database too.
func (s *Store) IsShared() bool { return s.sharing != nil }

// openShared fails with ErrUnavailable if a later try could succeed.
func (s *Store) openShared(ctx context.Context) (*Store, error) {
	if s.options.Path != "" || s.options.MaxBytes > 0 || len(s.options.InMemory) > 0 {
		return nil, errors.New("a store on PostgreSQL has no file, no size limit and no resources in memory")
	}
	database, err := newDatastore(s.options.URL)
	if err != nil {
		return nil, err
	}
	id := firstServerID + rand.Int64N(math.MaxInt32-firstServerID)
	s.sharing = &sharing{datastore: database, id: id, lease: newLease(database, id), syncer: database.pool(1, probeTimeout)}
	s.sharing.contact.noteSuccess()
	s.readers, s.writer = database.pool(postgresConnections, answerTimeout), database.pool(1, answerTimeout)
	if err := s.join(ctx); err != nil {
		return nil, fmt.Errorf("database %s: %w", database.name, errors.Join(err, s.Close()))
	}
	s.readers.guard = showOnlyReplicated
	s.readers.onFailure, s.writer.onFailure = s.logPartialOutage, s.logPartialOutage
	return s, nil
}

func (s *Store) join(ctx context.Context) error {
	err := s.sharing.withConn(ctx, func(conn *sqlx.Conn) error {
		var syncs bool
		if err := conn.GetContext(ctx, &syncs, `SELECT current_setting('fsync')::boolean`); err != nil {
			return err
		} else if !syncs {
			s.options.Logger.Warn("PostgreSQL runs with fsync off, so a power cut can lose acknowledged writes", "database", s.sharing.name)
		}
		return migrations.ApplyPostgres(ctx, conn)
	})
	if err != nil {
		return err
	}
	if err := s.sharing.lease.renew(ctx); err != nil {
		return err
	}
	return s.writer.transact(ctx, func(db session) error {
		defer db.takeTime()()
		if err := db.reseal(s.options.Encryption); err != nil {
			return err
		}
		if err := s.loadState(db); err != nil {
			return err
		}
		if err := db.awaitPublished(s.head, 0); err != nil {
			return err
		}
		_, err := db.rangeAfter(s.head)
		return err
	})
}

func (s *Store) runShared(ctx context.Context) {
	var housekeeping sync.WaitGroup
	housekeeping.Go(func() { s.sharing.lease.keep(ctx) })
	housekeeping.Go(func() { s.listen(ctx) })
	housekeeping.Go(func() { s.selfCheckLoop(ctx) })
	housekeeping.Go(func() { eachBeat(ctx, s.forgetMended) })
	// The timer makes up for a notification that was lost.
	housekeeping.Go(func() { eachBeat(ctx, s.Sync) })
	housekeeping.Go(func() {
		_ = s.Lead(ctx, func(ctx context.Context) error {
			var leading sync.WaitGroup
			leading.Go(func() { s.compactLoop(ctx) })
			eachBeat(ctx, s.Clock().Save) // it is what a store that joins starts from
			leading.Wait()
			return nil
		})
	})
	s.writeLoop(ctx)
	close(s.stopped)
	housekeeping.Wait()
	if !s.isDown() {
		_ = s.Clock().Save(context.WithoutCancel(ctx)) // the leader has saved all but the last second
	}
}

// logPartialOutage is for what Sync does not meet, such as a full disk or a lack of connections.
func (s *Store) logPartialOutage(err error) {
	if errors.Is(err, ErrUnavailable) && !s.isDown() {
		s.options.Logger.Error("a query failed", "database", s.sharing.name, "error", err)
	}
}

func (s *Store) isDown() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sharing.isDown
}

// eachBeat leaves it to Sync to log an outage.
func eachBeat(ctx context.Context, work func(context.Context) error) {
	for rest(ctx, beat) {
		_ = work(ctx)
	}
}

// rest reports false if ctx ends first.
func rest(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

func (sh *sharing) close() error {
	sh.lease.link.hangUp()
	return errors.Join(sh.syncer.close(), sh.db.Close())
}
