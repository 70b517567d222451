package logstate

import (
	"context"
	"maps"
	"slices"
)

// Span is the revisions from First to Last, both included.
type Span struct{ First, Last int64 }

type subscriber struct{ notify func(Span) }

// Subscribe has notify told of each span of the log that may hold changes to a resource, until cancel is called.
// Spans come in order, and may overlap. The writer calls notify, so it must not block.
func (s *State) Subscribe(resource string, notify func(Span)) (cancel func()) {
	added := &subscriber{notify}
	s.editSubscribers(resource, func(subscribers []*subscriber) []*subscriber { return append(subscribers, added) })
	return func() {
		s.editSubscribers(resource, func(subscribers []*subscriber) []*subscriber {
			return slices.DeleteFunc(subscribers, func(other *subscriber) bool { return other == added })
		})
	}
}

func (s *State) currentSubscribers() map[string][]*subscriber {
	if subscribers := s.subscribers.Load(); subscribers != nil {
		return *subscribers
	}
	return nil
}

func (s *State) editSubscribers(resource string, edit func([]*subscriber) []*subscriber) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edited := map[string][]*subscriber{}
	maps.Copy(edited, s.currentSubscribers())
	edited[resource] = edit(slices.Clone(edited[resource]))
	if len(edited[resource]) == 0 {
		delete(edited, resource)
	}
	s.subscribers.Store(&edited)
}

// tagWait is shared by all who wait for the next change of tags.
type tagWait struct {
	done chan struct{}
	// unchangedThrough is the revision up to which there was none. It is set before done is closed.
	unchangedThrough int64
}

// AwaitTagChanges waits until there may be a change of tags after a revision, and is not woken by other commits.
// It returns the revision after which to look for it.
func (s *State) AwaitTagChanges(ctx context.Context, after int64) (int64, error) {
	s.mu.Lock()
	if after < s.knownFrom || s.lastTagChange > after {
		s.mu.Unlock()
		return after, nil
	}
	if s.tagWait == nil {
		s.tagWait = &tagWait{done: make(chan struct{})}
	}
	wait := s.tagWait
	s.mu.Unlock()
	select {
	case <-wait.done:
		return max(after, wait.unchangedThrough), nil
	case <-ctx.Done():
		return after, ctx.Err()
	}
}

// AreTagsUnchanged is IsUnchanged for the changes of tags.
func (s *State) AreTagsUnchanged(after, through int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return after >= s.knownFrom && through <= s.head && s.lastTagChange <= after
}

// endTagWait must be called before the head moves past the change. The caller holds mu.
func (s *State) endTagWait() {
	if s.tagWait != nil {
		s.tagWait.unchangedThrough = s.head
		close(s.tagWait.done)
		s.tagWait = nil
	}
}
