// Package repeats keeps a fault that recurs from flooding the log, and with it the card.
package repeats

import (
	"context"
	"hash/maphash"
	"log/slog"
	"sync"
	"time"
)

const (
	// In each period a message gets maxLines lines, of which maxAlike may have the same attributes.
	// So a fault that every request hits is soon quiet, while fifty broken files are each named.
	maxLines = 100
	maxAlike = 3
	// The period doubles for as long as lines are held back in it.
	shortestPeriod = time.Minute
	longestPeriod  = time.Hour
	// maxMessages are told apart. Any more share one allowance.
	maxMessages = 256
)

// Limiter holds back the repeats of each message. When their period ends, it logs the last one with their number as "repeats".
// It is safe for concurrent use, and runs no timer unless it holds something back.
type Limiter struct {
	exempt string
	seed   maphash.Seed

	mu      sync.Mutex
	tallies map[string]*tally
}

// tally is one message's present period.
type tally struct {
	began  time.Time
	period time.Duration
	lines  int
	alike  map[uint64]int

	held   int
	last   slog.Record
	output slog.Handler // last's
	timer  *time.Timer
}

// NewLimiter returns a limiter that lets every line with the exempt message through.
func NewLimiter(exempt string) *Limiter {
	return &Limiter{exempt: exempt, seed: maphash.MakeSeed(), tallies: map[string]*tally{}}
}

// Wrap returns a logger that is limited.
func (l *Limiter) Wrap(logger *slog.Logger) *slog.Logger {
	return slog.New(handler{Handler: logger.Handler(), limiter: l})
}

// Flush logs what is held back.
func (l *Limiter) Flush() {
	l.mu.Lock()
	tallies := l.tallies
	l.tallies = map[string]*tally{}
	l.mu.Unlock()
	for _, t := range tallies {
		l.release(t)
	}
}

func (l *Limiter) admit(output slog.Handler, record slog.Record) bool {
	var attributes maphash.Hash
	attributes.SetSeed(l.seed)
	record.Attrs(func(attribute slog.Attr) bool {
		_, _ = attributes.WriteString(attribute.String()) // never fails
		return true
	})
	likeness := attributes.Sum64()

	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tallyOf(record.Message)
	if t.lines < maxLines && t.alike[likeness] < maxAlike {
		t.lines++
		t.alike[likeness]++
		return true
	}
	t.last, t.output = record.Clone(), output
	if t.held++; t.held == 1 {
		t.timer = time.AfterFunc(t.period-time.Since(t.began), func() { l.release(t) })
	}
	return false
}

func (l *Limiter) tallyOf(message string) *tally {
	if l.tallies[message] == nil && len(l.tallies) >= maxMessages {
		message = ""
	}
	t := l.tallies[message]
	if t == nil || t.held == 0 && time.Since(t.began) >= t.period {
		t = &tally{began: time.Now(), period: shortestPeriod, alike: map[uint64]int{}}
		l.tallies[message] = t
	}
	return t
}

// release ends a period in which lines were held back, and begins a longer one.
func (l *Limiter) release(t *tally) {
	l.mu.Lock()
	ended := *t
	*t = tally{began: time.Now(), period: min(2*t.period, longestPeriod), alike: map[uint64]int{}}
	l.mu.Unlock()
	if ended.held > 0 {
		ended.timer.Stop()
		ended.last.AddAttrs(slog.Int("repeats", ended.held))
		_ = ended.output.Handle(context.Background(), ended.last) // there is nowhere to report a log that fails
	}
}

type handler struct {
	slog.Handler
	limiter *Limiter
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if record.Message != h.limiter.exempt && !h.limiter.admit(h.Handler, record) {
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
