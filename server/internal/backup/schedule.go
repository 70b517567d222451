package backup

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/sqlstore"
)

// Schedule says where backups go, after how much of the store's uptime, and how many stay.
type Schedule struct {
	Dir      string
	Interval time.Duration
	Keep     int
	// FirstAt is the uptime before which a new database has nothing worth saving.
	FirstAt time.Duration
	// Now only labels the files.
	Now func() time.Time
}

// scheduler keeps nothing that matters in memory: the newest backup says when the next is due.
type scheduler struct {
	*Service
	Schedule
	pause        time.Duration // between looks
	seenRevision int64         // at the last look
	verified     string        // the last backup found to be whole
}

// Run takes backups until ctx ends. It logs the first of a run of failures, and keeps trying.
func (s *Service) Run(ctx context.Context, schedule Schedule) error {
	r := &scheduler{Service: s, Schedule: schedule, pause: min(schedule.Interval/4, 10*time.Minute)}
	for failing := false; ; {
		wait, err := r.look(ctx)
		if errors.Is(err, sqlstore.ErrUnavailable) && s.store.Sync(ctx) != nil {
			err = nil // the store tells of an outage
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.logger.Error("the scheduled backup failed; it will be tried again", "dir", schedule.Dir, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(max(wait, time.Millisecond)):
		}
	}
}

// look takes a backup if one is due, and says when to look again.
func (r *scheduler) look(ctx context.Context) (wait time.Duration, err error) {
	if wait := r.FirstAt - r.store.Uptime(); wait > 0 {
		return wait, nil
	}
	next, err := r.keys.header(ctx)
	if err != nil {
		return r.pause, err
	}
	files, err := openShelf(r.Dir, next.Keys[datadir.CACertificate])
	if err != nil {
		return r.pause, err
	}
	at, err := r.store.Position(ctx)
	if err != nil {
		return r.pause, err
	}
	isIdle := at.Revision == r.seenRevision
	r.seenRevision = at.Revision
	if last, found := headerOf(files.newest()); found {
		isCurrent := last.Revision == at.Revision && last.Seal == at.Seal && maps.EqualFunc(last.Keys, next.Keys, bytes.Equal) &&
			last.WrappedKey.WrappedBy == next.WrappedKey.WrappedBy
		// A crash sets the uptime back a little, and a restore by any amount.
		age := (at.Uptime - last.position().Uptime).Abs()
		switch {
		case isCurrent && (age < r.Interval || r.isWhole(ctx, files.newest())):
			return r.pause, nil
		case age < r.Interval && isIdle:
			// Power cuts would otherwise take back the time since the last commit, and the change would wait for ever.
			_ = r.store.SaveUptime(ctx) // the store reports a failing disk to those who write
			fallthrough
		case age < r.Interval:
			return min(r.pause, r.Interval-age), nil
		}
	}
	return r.pause, r.inTurn(ctx, func() error { return r.take(ctx, files) })
}

func (r *scheduler) take(ctx context.Context, files *shelf) error {
	if err := files.removeDrafts(); err != nil {
		return err
	}
	now := r.Now()
	taken, err := r.save(ctx, files.add(now), now, silent)
	if err != nil {
		return err
	}
	return files.prune(r.Keep, taken.Revision)
}

// isWhole reads a backup through, once, before it is relied on for longer than an interval.
func (r *scheduler) isWhole(ctx context.Context, path string) bool {
	if path == r.verified {
		return true
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }() // it was only read
	if _, err := verify(ctx, file, keyfile.Ring{}, silent); err != nil {
		return false
	}
	r.verified = path
	return true
}
