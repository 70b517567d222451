package schedule

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/backup/revocation"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/server/internal/ledger"
	"github.com/coracle/coracle/sqlstore"
)

// saveIfDue takes a backup if one is due, and returns the time until the next check.
func (s *Scheduler) saveIfDue(ctx context.Context) (wait time.Duration, err error) {
	if s.sawRotation.Swap(false) {
		s.hasUnsavedKeys = true
	}
	next, err := s.service.NewHeader(ctx)
	if err != nil {
		return s.checkInterval, err
	}
	at, err := s.rt.Store.Position(ctx)
	if err != nil {
		return s.checkInterval, err
	}
	files, err := s.listOwnBackups(ctx, &next, at)
	if err != nil {
		return s.checkInterval, err
	}
	// A backup that is due is taken even if this fails.
	searchErr := s.findUnsavedRevocations(ctx, files.newest(), &next)

	wait = s.untilRegularBackup(ctx, files, &next, at)
	switch {
	case wait <= 0:
		return s.checkInterval, s.save(ctx, files, next)
	case !s.hasUnsavedRevocation():
		return wait, searchErr
	case !s.extras.Allow():
		untilAllowed := time.Duration((1 - s.extras.Tokens()) * float64(extraInterval))
		return min(wait, untilAllowed), nil
	}
	next.IsExtra = true
	return min(wait, s.checkInterval), s.save(ctx, files, next)
}

// findUnsavedRevocations brings hasUnsavedRevocation up to date. last is nil if there is no backup yet.
func (s *Scheduler) findUnsavedRevocations(ctx context.Context, last *backupFile, next *format.Header) error {
	var startErr error
	if last != nil {
		if s.savedThrough == 0 {
			startErr = s.revocations.StartAfter(ctx, last.path, last.Revision)
		}
		s.savedThrough = last.Revision
		s.hasUnsavedKeys = revocation.KeysHash(last.Keys) != revocation.KeysHash(next.Keys)
	}
	return errors.Join(startErr, s.revocations.CatchUp(ctx))
}

// untilRegularBackup returns zero if a regular backup is due, and otherwise the time until the next check.
func (s *Scheduler) untilRegularBackup(ctx context.Context, files *backupFiles, next *format.Header, at sqlstore.Position) time.Duration {
	if untilFirst := s.FirstAt - s.rt.Store.Uptime(); untilFirst > 0 {
		return untilFirst
	}
	isIdle := at.Revision == s.seenRevision
	s.seenRevision = at.Revision
	last := files.newestRegular()
	if last == nil {
		return 0
	}
	isCurrent := last.Revision == at.Revision && last.Seal == at.Seal && maps.EqualFunc(last.Keys, next.Keys, bytes.Equal) &&
		last.WrappedKey.WrappedBy == next.WrappedKey.WrappedBy
	// A crash sets the uptime back a little, and a restore by any amount.
	age := (at.Uptime - last.Position().Uptime).Abs()
	if isCurrent && (age < s.Interval || s.isIntact(ctx, last.path)) {
		return s.checkInterval
	}
	if age >= s.Interval {
		return 0
	}
	if isIdle {
		// Power cuts would otherwise take back the time since the last commit, and the change would wait for ever.
		_ = s.rt.Store.Clock().Save(ctx) // the store reports a failing disk to those who write
	}
	return min(s.checkInterval, s.Interval-age)
}

// isIntact reads a backup through, once, before it is relied on for longer than an interval.
func (s *Scheduler) isIntact(ctx context.Context, path string) bool {
	if path == s.verified {
		return true
	}
	if format.ReadFile(path, func(reader *format.Reader) error { return reader.Verify(ctx) }) != nil {
		return false
	}
	s.verified = path
	return true
}

// listOwnBackups finds the backups in this database's own history, and puts the database's UID in the next header.
// Others may have the same keys: a database that was lost, a copy on another board, or the time that a restore has undone.
func (s *Scheduler) listOwnBackups(ctx context.Context, next *format.Header, at sqlstore.Position) (*backupFiles, error) {
	if err := s.disk.prepare(s.Dir); err != nil {
		return nil, err
	}
	restores, err := ledger.ReadRestores(ctx, s.rt.Store)
	if err != nil {
		return nil, err
	}
	next.Database, err = s.ownDatabase(ctx)
	if err != nil {
		return nil, err
	}
	return listBackups(s.Dir, next.Keys[datadir.CACertificate], func(b *backupFile) bool {
		isInHistory := b.Revision <= at.Revision && !restores.Gaps.Has(b.Revision) && !at.Gaps.Has(b.Revision)
		return isInHistory && s.databaseOf(ctx, b) == next.Database
	})
}

// ownDatabase returns "" before the first start has made the object that identifies the database.
func (s *Scheduler) ownDatabase(ctx context.Context) (types.UID, error) {
	record, err := s.rt.Store.Get(ctx, format.DatabaseKey())
	if errors.Is(err, sqlstore.ErrNotFound) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	metadata, err := resources.MetadataOf(&record)
	if err != nil {
		return "", err
	}
	return metadata.UID, nil
}

// databaseOf returns the UID of a backup's database. The headers of an earlier release lack it, so it searches their records, once.
func (s *Scheduler) databaseOf(ctx context.Context, b *backupFile) types.UID {
	if b.Database != "" {
		return b.Database
	}
	if _, isKnown := s.databases[b.path]; !isKnown {
		s.databases[b.path] = searchDatabaseUID(ctx, b.path)
	}
	return s.databases[b.path]
}

// searchDatabaseUID reads a backup as far as the object that identifies its database. It returns "" if it does not get there.
func searchDatabaseUID(ctx context.Context, path string) (uid types.UID) {
	_ = format.EachRecord(ctx, path, func(r *sqlstore.Stored) bool {
		if r.Key != format.DatabaseKey() {
			return true
		}
		if metadata, err := resources.MetadataOf(&r.Record); err == nil {
			uid = metadata.UID
		}
		return false
	})
	return uid
}

// save deletes old backups only once the new one is whole.
func (s *Scheduler) save(ctx context.Context, files *backupFiles, next format.Header) error {
	if err := files.removeTempFiles(); err != nil {
		return err
	}
	now := s.rt.Now()
	path := files.nextPath(now)
	saved, err := s.service.Save(ctx, path, next, now)
	if err != nil {
		return err
	}
	s.savedThrough = saved.Revision
	s.hasUnsavedKeys = false
	files.own = append(files.own, &backupFile{Header: saved, path: path, number: files.highest + 1})
	return files.prune(s.Keep)
}
