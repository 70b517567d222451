package restore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/coracle/coracle/server/internal/backup/format"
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
	if highest := max(at.Revision, at.Reserved); err == nil && highest < format.MaxRevision {
		return highest
	}
	return 0
}

// revisionAfter picks the first revision of a restored database. It must be above highest, the highest that is known to have
// been used, and also above those of an earlier restore that has left no trace. Only the clock can order two such restores:
// counting its microseconds works because no server makes a million revisions a second. Without a plausible clock,
// a random jump makes an overlap very unlikely. A client that has seen a higher revision is told to list again too.
func revisionAfter(highest int64, takenAt, now time.Time) (int64, error) {
	const gap, minOffset, offsetRange = 1 << 36, 1 << 40, 1 << 44
	floor := highest + gap
	var revision int64
	switch {
	case isPlausible(now) && isPlausible(takenAt) && now.After(takenAt):
		// An earlier restore may have taken the revisions past the clock. The backup's age still grows from one restore to the next.
		revision = max(now.UnixMicro(), floor+now.Sub(takenAt).Microseconds())
	case isPlausible(now) && now.UnixMicro() > floor:
		revision = now.UnixMicro()
	default:
		revision = floor + minOffset + rand.Int64N(offsetRange)
	}
	if revision > format.MaxRevision-gap {
		revision = floor
	}
	if revision > format.MaxRevision-gap {
		return 0, fmt.Errorf("no revisions are left after %d", highest)
	}
	return revision, nil
}

// isPlausible rules out a clock that starts from the same early date at each boot, and one that would use up the revisions.
func isPlausible(clock time.Time) bool { return clock.Year() >= 2025 && clock.Year() < 2150 }
