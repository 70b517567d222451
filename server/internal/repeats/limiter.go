// Package repeats keeps a fault that recurs from flooding the log, and with it the SD card.
// Wrap a logger with a Limiter, and Flush that before the program exits.
package repeats

import (
	"context"
	"hash/maphash"
	"log/slog"
	"sync"
	"time"
)

const (
	// In each period a message gets maxLines lines, of which maxIdentical may have the same attributes.
	// So a fault that every request hits is soon quiet, while fifty broken files are each named.
	maxLines     = 100
	maxIdentical = 3
	// The period doubles for as long as lines are suppressed in it.
	minPeriod = time.Minute
	maxPeriod = time.Hour
	// maxMessages bounds the messages that are counted separately. Any more share one counter.
	maxMessages = 256
)

// Limiter suppresses the repeats of each message. When their period ends, it logs the last one with their number as "repeats".
// It is safe for concurrent use, and runs no timer unless it has suppressed something.
type Limiter struct {
	exempt string
	seed   maphash.Seed

	mu       sync.Mutex
	counters map[string]*counter
}

// counter counts the lines of one message in its present period.
type counter struct {
	began     time.Time
	period    time.Duration
	lines     int
	identical map[uint64]int // lines by the hash of their attributes

	suppressed int
	last       slog.Record
	output     slog.Handler // where the last record was going
	timer      *time.Timer
}

// NewLimiter returns a limiter that lets every line with the exempt message through.
func NewLimiter(exempt string) *Limiter {
	return &Limiter{exempt: exempt, seed: maphash.MakeSeed(), counters: map[string]*counter{}}
}

// Wrap returns a logger that is limited.
func (l *Limiter) Wrap(logger *slog.Logger) *slog.Logger {
	return slog.New(handler{Handler: logger.Handler(), limiter: l})
}

// Flush logs what is suppressed.
func (l *Limiter) Flush() {
	l.mu.Lock()
	counters := l.counters
	l.counters = map[string]*counter{}
	l.mu.Unlock()
	for _, c := range counters {
		l.endPeriod(c)
	}
}

func (l *Limiter) allow(output slog.Handler, record slog.Record) bool {
	var attributes maphash.Hash
	attributes.SetSeed(l.seed)
	record.Attrs(func(attribute slog.Attr) bool {
		_, _ = attributes.WriteString(attribute.String()) // never fails
		return true
	})
	hash := attributes.Sum64()

	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.counterOf(record.Message)
	if c.lines < maxLines && c.identical[hash] < maxIdentical {
		c.lines++
		c.identical[hash]++
		return true
	}
	c.last = record.Clone()
	c.output = output
	c.suppressed++
	if c.suppressed == 1 {
		c.timer = time.AfterFunc(c.period-time.Since(c.began), func() { l.endPeriod(c) })
	}
	return false
}

func (l *Limiter) counterOf(message string) *counter {
	if l.counters[message] == nil && len(l.counters) >= maxMessages {
		message = ""
	}
	c := l.counters[message]
	if c == nil || c.suppressed == 0 && time.Since(c.began) >= c.period {
		c = &counter{began: time.Now(), period: minPeriod, identical: map[uint64]int{}}
		l.counters[message] = c
	}
	return c
}

// endPeriod ends a period in which lines were suppressed, and begins a longer one.
func (l *Limiter) endPeriod(c *counter) {
	l.mu.Lock()
	ended := *c
	*c = counter{began: time.Now(), period: min(2*c.period, maxPeriod), identical: map[uint64]int{}}
	l.mu.Unlock()
	if ended.suppressed > 0 {
		ended.timer.Stop()
		ended.last.AddAttrs(slog.Int("repeats", ended.suppressed))
		_ = ended.output.Handle(context.Background(), ended.last) // there is nowhere to report a log that fails
	}
}

type handler struct {
	slog.Handler
	limiter *Limiter
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Message != h.limiter.exempt && !h.limiter.allow(h.Handler, record) {
		return nil
	}
	return h.Handler.Handle(ctx, record)
}

func (h handler) WithAttrs(attributes []slog.Attr) slog.Handler {
	return handler{Handler: h.Handler.WithAttrs(attributes), limiter: h.limiter}
}

func (h handler) WithGroup(name string) slog.Handler {
	return handler{Handler: h.Handler.WithGroup(name), limiter: h.limiter}
}
