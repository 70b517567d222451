package backup

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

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
