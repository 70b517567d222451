package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// round is one read of the news, for all who asked before it began.
type round struct {
	done chan struct{}
	err  error
}

// Sync returns once the head, the followers and the uptime have all that any store had acknowledged when it was called.
// Without other stores it does nothing.
func (s *Store) Sync(ctx context.Context) error {
	if s.sharing == nil {
		return nil
	}
	s.mu.Lock()
	r := s.sharing.nextRound
	if r == nil {
		r = &round{done: make(chan struct{})}
		s.sharing.nextRound = r
		go s.runRound(context.WithoutCancel(ctx), r)
	}
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// notice keeps a read from showing a revision that the followers have not heard of.
func (s *Store) notice(ctx context.Context, revision int64) error {
	if s.sharing == nil || s.hasNoticed(revision) {
		return nil
	}
	return s.Sync(ctx)
}

func (s *Store) hasNoticed(revision int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return revision <= s.head
}

func (s *Store) runRound(ctx context.Context, r *round) {
	defer close(r.done)
	shut := func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.sharing.nextRound == r {
			s.sharing.nextRound = nil
		}
	}
	r.err = s.sharing.syncer.use(ctx, func(db session) error {
		shut()
		return db.onceConfirmed(func() error {
			_, err := s.catchUp(db)
			if lost, wentBack := errors.AsType[lostHistory](err); wentBack {
				if err = s.fence(db, int64(lost)); err == nil {
					_, err = s.catchUp(db)
				}
			}
			return err
		})
	})
	shut()
	if errors.Is(r.err, ErrStopped) {
		return
	}
	if r.err != nil && !errors.Is(r.err, ErrUnavailable) { // whatever the cause, no request can be served
		r.err = outage{errors.New(r.err.Error())}
	}
	s.mu.Lock()
	wasDown := s.sharing.isDown
	if s.sharing.isDown = r.err != nil; s.sharing.isDown {
		s.sharing.contact.noteFailure()
	} else {
		s.sharing.contact.noteSuccess()
	}
	s.mu.Unlock()
	if r.err != nil && !wasDown {
		s.options.Logger.Error("requests get 503 until the database is back", "database", s.sharing.name, "error", r.err)
	} else if r.err == nil && wasDown {
		s.options.Logger.Info("the database is back", "database", s.sharing.name)
	}
}

func (sh *sharing) channel() string { return fmt.Sprint("coracle_", uint32(sh.schema.Load())) }

// announce has the commit wake the other stores.
func (s *Store) announce(db session, head int64) error {
	return db.send(`SELECT pg_notify(convert_from(?, 'UTF8'), concat(?, ' ', ?))`, s.sharing.channel(), s.sharing.id, head)
}

// listen syncs whenever another store announces a commit, until ctx ends.
func (s *Store) listen(ctx context.Context) {
	const retry = beat / 4
	for l := (&link{datastore: s.sharing.datastore}); ; {
		if l.dial(ctx) == nil {
			_ = withDriver(l.conn, func(driver *pgx.Conn) error { return s.hear(ctx, driver) }) // Sync logs an outage
			if isLost(l.conn) {                                                                 // this connection is the first to learn that the database has gone
				l.lose()
			}
			l.hangUp()
		}
		if !rest(ctx, retry) {
			return
		}
	}
}

// askEvery is how often a listener makes sure of its connection, which a network can drop without a word.
const askEvery = 10 * time.Second

func (s *Store) hear(ctx context.Context, driver *pgx.Conn) error {
	for {
		asking, cancel := context.WithTimeout(ctx, answerTimeout)
		_, err := driver.Exec(asking, `LISTEN `+s.sharing.channel())
		if cancel(); err != nil {
			return err
		}
		_ = s.Sync(ctx) // for what came while nobody listened
		waiting, cancel := context.WithTimeout(ctx, askEvery)
		err = s.syncOnNotice(waiting, driver)
		if cancel(); !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
}

func (s *Store) syncOnNotice(ctx context.Context, driver *pgx.Conn) error {
	for {
		notification, err := driver.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		var sender, head int64
		if _, err := fmt.Sscan(notification.Payload, &sender, &head); err == nil && sender != s.sharing.id {
			_ = s.notice(ctx, head) // the timer tries again
		}
	}
}
