package logstate

import (
	"sync/atomic"
)

// Garbage counts the bytes of superseded versions, and wakes compaction. Each row of the log holds the running total,
// so the size of the history is the difference between the totals at the head and at the watermark.
type Garbage struct {
	maxBytes         int64
	total, collected atomic.Int64
	compactionDue    chan struct{}
}

// Total returns the running total at the head.
func (g *Garbage) Total() int64 { return g.total.Load() }

// Collected returns the running total at the watermark.
func (g *Garbage) Collected() int64 { return g.collected.Load() }

// HistoryBytes returns how much compaction could drop.
func (g *Garbage) HistoryBytes() int64 { return g.Total() - g.Collected() }

// SetTotal ignores a value that is out of date.
func (g *Garbage) SetTotal(bytes int64) { StoreMax(&g.total, bytes) }

// SetCollected ignores a value that is out of date.
func (g *Garbage) SetCollected(bytes int64) { StoreMax(&g.collected, bytes) }

// IsOverLimit reports whether the history is larger than it may be.
func (g *Garbage) IsOverLimit() bool { return g.maxBytes > 0 && g.HistoryBytes() > g.maxBytes }

// CompactIfOverLimit wakes compaction if the history is too large.
func (g *Garbage) CompactIfOverLimit() {
	if g.IsOverLimit() {
		g.WakeCompaction()
	}
}

// WakeCompaction never blocks.
func (g *Garbage) WakeCompaction() {
	select {
	case g.compactionDue <- struct{}{}:
	default:
	}
}

// CompactionDue receives after WakeCompaction.
func (g *Garbage) CompactionDue() <-chan struct{} { return g.compactionDue }
