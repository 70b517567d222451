package backend

import (
	"context"
	"slices"
)

// Fence is a condition that a write must meet inside its own commit, under the write lock. So it holds however long
// the writer was held up after it last looked, as by a freeze. A write that fails it changes nothing, and fails alone.
type Fence struct {
	// Query returns a row if the condition does not hold. It is run once with each list of Args.
	Query string
	Args  [][]any
	// Err is the outcome of a write that fails the fence.
	Err FenceError
}

// QueueCheck queues the fence's queries, and calls fail if it does not hold. On PostgreSQL that happens at the next flush.
func (f *Fence) QueueCheck(db Conn, fail func()) error {
	visit := func(Row) error {
		fail()
		return StopRows
	}
	for _, args := range f.Args {
		if err := db.QueueQuery(visit, f.Query, args...); err != nil {
			return err
		}
	}
	return nil
}

// FenceError is the outcome of a write that has failed a Fence.
type FenceError string

func (e FenceError) Error() string { return string(e) }

type fencesKey struct{}

// WithFence returns a context whose writes must pass a fence. It replaces any fence with the same Err, and keeps the others.
func WithFence(ctx context.Context, fence *Fence) context.Context {
	others := slices.DeleteFunc(slices.Clone(Fences(ctx)), func(other *Fence) bool { return other.Err == fence.Err })
	return context.WithValue(ctx, fencesKey{}, append(others, fence))
}

// Fences returns those that a context's writes must pass.
func Fences(ctx context.Context) []*Fence {
	fences, _ := ctx.Value(fencesKey{}).([]*Fence)
	return fences
}
