package sqlstore

import (
	"context"
	"time"

	"github.com/coracle/coracle/sqlstore/internal/backend"
)

func Compact(ctx context.Context, s *Store) error { return s.compact(ctx) }

func DropHistoryBefore(ctx context.Context, s *Store, uptime time.Duration) error {
	return s.dropHistory(ctx, cutoff{uptime: uptime.Milliseconds(), garbage: never})
}

func CompactionTarget(ctx context.Context, s *Store, uptime time.Duration) (watermark, target int64, err error) {
	return s.compactionTarget(ctx, cutoff{uptime: uptime.Milliseconds(), garbage: never})
}

func CompactStep(s *Store, db backend.Conn, after, limit int64) (watermark, collected int64, err error) {
	return s.compactStep(db, after, limit)
}
