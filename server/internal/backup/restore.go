package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// Restore puts a backup into a data directory.
type Restore struct {
	DataDir, File string
	// Force allows a directory that has data.
	Force bool
	// KeyFile, if set, verifies the Secrets of a backup that lacks their key. WithoutSecrets leaves them out, and so needs no key.
	KeyFile        string
	WithoutSecrets bool
	Now            time.Time
	Progress       Progress
}

// Restored is the outcome of a Restore.
type Restored struct {
	From Header
	// Revision is where the new database starts.
	Revision int64
	// Aside is the directory that has the files which were replaced, if there were any.
	Aside string
}

// Run touches the directory only once the whole file has been verified.
func (r Restore) Run(ctx context.Context) (done Restored, err error) {
	if info, err := os.Stat(r.File); err == nil && !info.Mode().IsRegular() {
		return done, fmt.Errorf("%s is not a regular file, which a restore needs because it reads it twice", r.File)
	}
	file, err := os.Open(r.File)
	if err != nil {
		return done, err
	}
	defer func() { _ = file.Close() }() // it was only read
	if r.WithoutSecrets {
		r.KeyFile = ""
	}
	if done.From, err = verify(ctx, file, r.KeyFile, r.Progress); err != nil {
		return done, fmt.Errorf("%s: %w; nothing was changed", r.File, err)
	}
	dir, err := datadir.Lock(r.DataDir)
	if err != nil {
		return done, err
	}
	defer func() { err = errors.Join(err, dir.Unlock()) }()
	if (dir.HasData() || dir.IsHalfReplaced()) && !r.Force {
		return done, fmt.Errorf("data directory %s has data: add --force to replace that, and keep it aside", r.DataDir)
	}
	if err := dir.Recover(); err != nil {
		return done, err
	}
	given := max(done.From.Revision, done.From.Reserved, highestRevisionIn(ctx, dir))
	if done.Revision, err = revisionAfter(given, time.UnixMicro(done.From.TakenAt), r.Now); err != nil {
		return done, err
	}
	done.Aside, err = dir.Replace(func(fresh *datadir.Dir) error { return r.unpack(ctx, file, fresh, done.Revision) })
	return done, err
}

func verify(ctx context.Context, from io.Reader, keyFile string, progress Progress) (Header, error) {
	d, err := newDecoder(from)
	if err != nil {
		return Header{}, err
	}
	cipher, err := d.header.cipher(keyFile)
	if err != nil {
		return Header{}, err
	}
	for record, err := range d.records("Verifying", progress) {
		if err == nil && cipher != nil {
			err = cipher.Verify(record)
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return Header{}, err
		}
	}
	if len(d.header.Keys) == 0 {
		return Header{}, errors.New("it holds no keys: take backups with `coracle backup`")
	}
	return d.header, nil
}

func (r Restore) unpack(ctx context.Context, file io.ReadSeeker, into *datadir.Dir, revision int64) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	d, err := newDecoder(file)
	if err != nil {
		return err
	}
	records := d.records("Restoring", r.Progress)
	if r.WithoutSecrets {
		records, d.header.Seal = withoutSecrets(records), sqlstore.Seal{}
		delete(d.header.Keys, datadir.EncryptionKey)
	}
	for name, content := range d.header.Keys {
		err = cmp.Or(err, into.Write(name, content))
	}
	at := sqlstore.Position{Revision: revision, Uptime: d.header.position().Uptime, Seal: d.header.Seal}
	if err == nil {
		err = credentials.Check(into)
	}
	if err == nil {
		err = sqlstore.Import(ctx, into.Path(datadir.Database), at, records)
	}
	if err != nil {
		return fmt.Errorf("unpacking %s into %s: %w; nothing was replaced", r.File, r.DataDir, err)
	}
	return MarkServed(into)
}

// highestRevisionIn is zero for a database that is missing or damaged, which is what most restores find.
func highestRevisionIn(ctx context.Context, dir *datadir.Dir) int64 {
	db, err := sqlstore.OpenReadOnly(ctx, dir.Path(datadir.Database))
	if err != nil {
		return 0
	}
	defer func() { _ = db.Close() }() // it was only read
	at, err := db.Position(ctx)
	if highest := max(at.Revision, at.Reserved); err == nil && highest < maxRevision {
		return highest
	}
	return 0
}

// revisionAfter picks a revision beyond those known to have been given out, and beyond those of an earlier
// restore that has left no trace. Only the clock can order those: no server makes a million revisions a second.
// Without one, it picks a place where they are all but sure not to be. A client from further on is told to list again too.
func revisionAfter(given int64, takenAt, now time.Time) (int64, error) {
	const gap, leastOffset, offsets = 1 << 36, 1 << 40, 1 << 44
	floor := given + gap
	var revision int64
	switch {
	case isBelievable(now) && isBelievable(takenAt) && now.After(takenAt):
		// An earlier restore may have taken the revisions past the clock. The backup's age still grows from one restore to the next.
		revision = max(now.UnixMicro(), floor+now.Sub(takenAt).Microseconds())
	case isBelievable(now) && now.UnixMicro() > floor:
		revision = now.UnixMicro()
	default:
		revision = floor + leastOffset + rand.Int64N(offsets)
	}
	if revision > maxRevision-gap {
		revision = floor
	}
	if revision > maxRevision-gap {
		return 0, fmt.Errorf("no revisions are left after %d", given)
	}
	return revision, nil
}

// isBelievable rules out a clock that starts from the same early date at each boot, and one that would use up the revisions.
func isBelievable(clock time.Time) bool { return clock.Year() >= 2025 && clock.Year() < 2150 }
