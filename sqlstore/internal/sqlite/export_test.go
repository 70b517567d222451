package sqlite

import (
	"context"
)

const (
	WALHeaderBytes   = walHeaderBytes
	FrameBytes       = frameBytes
	DamagedWALSuffix = damagedWALSuffix
	MarkerSuffix     = markerSuffix
)

func DatabaseID(path string) string { return databaseID(path) }

func (f *File) Checkpoint(ctx context.Context) error { return f.checkpoint(ctx) }

// EndsWithRepeatedCommit reports whether the last frame of a WAL is a copy of a commit's last frame.
func EndsWithRepeatedCommit(wal []byte) bool {
	last, before := frame(wal[len(wal)-frameBytes:]), frame(wal[len(wal)-2*frameBytes:])
	return before.isCommit() && before.pageNumber() == last.pageNumber()
}
