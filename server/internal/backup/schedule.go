package backup

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/keyfile"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

const (
	// settleTime lets the revocations of one command share a backup.
	settleTime = 100 * time.Millisecond
	// A script that revokes without end must not wear the disk out. After extrasSavedUp backups, it gets one in each extraEvery.
	extrasSavedUp = 30
	extraEvery    = 2 * time.Minute
	// extraRetry is the longest pause after a failure while a revocation is unsaved.
	extraRetry = 30 * time.Second
	// lastChance is how long a stop waits for the backup of a revocation.
	lastChance = 10 * time.Second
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
	// DataDir, if set, keeps a note of which disk Dir is on.
	DataDir *datadir.Dir
	// Rotated tells of a new token for the administrator.
	Rotated <-chan struct{}
}

// scheduler keeps nothing that matters in memory: the newest backup says when the next is due.
type scheduler struct {
	*Service
	Schedule
	disk         *diskGuard
	revocations  *revocationLog
	extras       *rate.Limiter
	pause        time.Duration // between looks
	seenRevision int64         // at the last look
	verified     string        // the last backup found to be whole
	databases    map[string]types.UID
	// savedThrough is a revision up to which every revocation is in a backup.
	savedThrough int64
	isRotated    bool // since the last backup
}

// Run takes backups until ctx ends. It logs the first of a run of failures, and keeps trying.
func (s *Service) Run(ctx context.Context, schedule Schedule) error {
	changed := make(chan struct{}, 1)
	r := &scheduler{
		Service: s, Schedule: schedule, pause: min(schedule.Interval/4, 10*time.Minute), disk: newDiskGuard(schedule.DataDir),
		extras: rate.NewLimiter(rate.Every(extraEvery), extrasSavedUp), databases: map[string]types.UID{},
		revocations: followRevocations(s.store, func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		}),
	}
	for failing := false; ctx.Err() == nil; {
		wait, err := r.look(ctx)
		if errors.Is(err, sqlstore.ErrUnavailable) && s.store.Sync(ctx) != nil {
			err = nil // the store tells of an outage
		}
		if err != nil && !failing && ctx.Err() == nil {
			s.logger.Error("the scheduled backup failed; it will be tried again", "dir", schedule.Dir, "error", err)
		}
		if failing = err != nil; failing && r.owesBackup() {
			wait = min(wait, extraRetry)
		}
		r.rest(ctx, wait, changed)
	}
	r.finish(ctx)
	return nil
}

// rest returns after the wait, or soon after a revocation.
func (r *scheduler) rest(ctx context.Context, wait time.Duration, changed <-chan struct{}) {
	due := time.After(max(wait, time.Millisecond))
	for known := r.revocations.newest; r.revocations.newest == known; {
		select {
		case <-ctx.Done():
			return
		case <-due:
			return
		case <-r.Rotated:
			r.isRotated = true
			return
		case <-changed:
		}
		select {
		case <-ctx.Done():
		case <-time.After(settleTime):
			_ = r.revocations.catchUp(ctx) // the next look reports a failure
		}
	}
}

// finish saves a revocation that came just before a stop.
func (r *scheduler) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastChance)
	defer cancel()
	r.isRotated = r.isRotated || len(r.Rotated) > 0
	if r.revocations.catchUp(ctx) != nil || !r.owesBackup() {
		return
	}
	r.extras.SetLimit(rate.Inf)
	if _, err := r.look(ctx); err != nil {
		r.logger.Error("the server stops with a revocation that no backup has", "dir", r.Dir, "error", err)
	}
}

func (r *scheduler) owesBackup() bool { return r.isRotated || r.revocations.newest > r.savedThrough }

// look takes a backup if one is due, and says when to look again.
func (r *scheduler) look(ctx context.Context) (wait time.Duration, err error) {
	next, err := r.keys.header(ctx)
	if err != nil {
		return r.pause, err
	}
	at, err := r.store.Position(ctx)
	if err != nil {
		return r.pause, err
	}
	files, err := r.openShelf(ctx, &next, at)
	if err != nil {
		return r.pause, err
	}
	var searchErr error // the backups that are due must be taken all the same
	if last := files.newest(); last != nil {
		if r.savedThrough == 0 {
			searchErr = r.revocations.startAfter(ctx, last)
		}
		r.savedThrough, r.isRotated = last.Revision, keysHash(last.Keys) != keysHash(next.Keys)
	}
	searchErr = errors.Join(searchErr, r.revocations.catchUp(ctx))
	if wait = r.FirstAt - r.store.Uptime(); wait <= 0 {
		wait = r.untilDue(ctx, files, &next, at)
	}
	if wait > 0 && !r.owesBackup() {
		return wait, searchErr
	}
	if next.IsExtra = wait > 0; next.IsExtra && !r.extras.Allow() {
		return min(wait, time.Duration((1-r.extras.Tokens())*float64(extraEvery))), nil
	}
	if !next.IsExtra {
		wait = r.pause
	}
	return min(wait, r.pause), r.inTurn(ctx, func() error { return r.take(ctx, files, next) })
}

// untilDue returns zero if a regular backup is due, and otherwise when to look again.
func (r *scheduler) untilDue(ctx context.Context, files *shelf, next *Header, at sqlstore.Position) time.Duration {
	isIdle := at.Revision == r.seenRevision
	r.seenRevision = at.Revision
	last := files.newestRegular()
	if last == nil {
		return 0
	}
	isCurrent := last.Revision == at.Revision && last.Seal == at.Seal && maps.EqualFunc(last.Keys, next.Keys, bytes.Equal) &&
		last.WrappedKey.WrappedBy == next.WrappedKey.WrappedBy
	// A crash sets the uptime back a little, and a restore by any amount.
	age := (at.Uptime - last.position().Uptime).Abs()
	switch {
	case isCurrent && (age < r.Interval || r.isWhole(ctx, last.path)):
		return r.pause
	case age < r.Interval && isIdle:
		// Power cuts would otherwise take back the time since the last commit, and the change would wait for ever.
		_ = r.store.SaveUptime(ctx) // the store reports a failing disk to those who write
		fallthrough
	case age < r.Interval:
		return min(r.pause, r.Interval-age)
	}
	return 0
}

// openShelf finds the backups of this database's own past, and puts the database's identity in the next header.
// Others may have the same keys: a database that was lost, a copy on another board, or the time that a restore has undone.
func (r *scheduler) openShelf(ctx context.Context, next *Header, at sqlstore.Position) (*shelf, error) {
	if err := r.disk.prepare(r.Dir); err != nil {
		return nil, err
	}
	restores, err := ledger.ReadRestores(ctx, r.store)
	if err != nil {
		return nil, err
	}
	if record, err := r.store.Get(ctx, databaseKey()); err == nil {
		metadata, err := resources.MetadataOf(&record)
		if err != nil {
			return nil, err
		}
		next.Database = metadata.UID
	} else if !errors.Is(err, sqlstore.ErrNotFound) {
		return nil, err
	}
	return openShelf(r.Dir, next.Keys[datadir.CACertificate], func(b *shelved) bool {
		isPast := b.Revision <= at.Revision && !restores.Gaps.Has(b.Revision) && !at.Gaps.Has(b.Revision)
		return isPast && r.databaseOf(ctx, b) == next.Database
	})
}

// databaseOf has to look among the objects of a backup that an earlier release has taken, which it does once.
func (r *scheduler) databaseOf(ctx context.Context, b *shelved) types.UID {
	if b.Database != "" {
		return b.Database
	}
	if _, isKnown := r.databases[b.path]; !isKnown {
		r.databases[b.path] = databaseIn(ctx, b.path)
	}
	return r.databases[b.path]
}

func (r *scheduler) take(ctx context.Context, files *shelf, next Header) error {
	if err := files.removeDrafts(); err != nil {
		return err
	}
	_ = ledger.Mend(ctx, r.store) // the backup reports any damage that is left
	now := r.Now()
	path := files.nextPath(now)
	taken, err := r.write(ctx, path, next, now, silent)
	if err != nil {
		return err
	}
	r.savedThrough, r.isRotated = taken.Revision, false
	files.own = append(files.own, &shelved{Header: taken, path: path})
	return files.prune(r.Keep)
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
	if _, err := verify(ctx, file, keyfile.Keys{}, silent); err != nil {
		return false
	}
	r.verified = path
	return true
}
