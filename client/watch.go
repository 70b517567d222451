package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/listwatch"
)

// The changes to an object. One that enters the selection is Added, and one that leaves it is Deleted.
const (
	Added    watch.EventType = "ADDED"
	Modified watch.EventType = "MODIFIED"
	Deleted  watch.EventType = "DELETED"
)

// The events that WatchOptions.Progress asks for. They have no Object.
const (
	// Bookmark says that every change up to its ResourceVersion has been reported.
	// One follows the present objects at the start, and one each difference that a new list has shown.
	Bookmark watch.EventType = "BOOKMARK"
	// Connected says that the socket is open, for the first time or after Disconnected.
	Connected watch.EventType = "CONNECTED"
	// Disconnected comes once for each outage. The watch keeps trying.
	Disconnected watch.EventType = "DISCONNECTED"
	// Reset says that WatchOptions.ResourceVersion was too old to learn which objects there were then.
	// Every present object follows, up to a Bookmark. Any other that you hold has been deleted.
	Reset watch.EventType = "RESET"
)

// WatchOptions say what to watch. The zero value is everything, starting with the present objects.
type WatchOptions struct {
	// LabelSelector and FieldSelector are as in ListOptions.
	LabelSelector, FieldSelector string
	// ResourceVersion, from a List or an Event, starts the watch with the first change after it.
	ResourceVersion string
	// Progress adds the events about the state of the watch itself. Later releases may have more kinds of them.
	Progress bool
	// PingInterval is how long the server may be silent before it is pinged.
	// After twice that the connection counts as dead. The default is ten seconds.
	PingInterval time.Duration
}

// Event is a step of a watch.
type Event[T any] struct {
	Type watch.EventType
	// Object is yours to keep or change. For Deleted it is the last state that the watch knows.
	Object *T
	// ResourceVersion is where another watch can go on from, and miss nothing.
	ResourceVersion string
	// Cause is why the watch is Disconnected.
	Cause error
}

// Watch reports changes for as long as the loop over it runs. Each loop is a watch of its own.
//
// It connects again whenever the connection fails, and goes on where it was. If the server has dropped that history, it lists
// the objects and reports the difference: an object that was made again under its name is Deleted and then Added.
// For that it keeps the JSON of each selected object, and needs the right to list.
//
// An error is the last thing yielded. It is that of ctx, or one that trying again would not cure, such as
// Unauthorized, Forbidden, a bad selector or an untrusted certificate.
func (r *Resource[T]) Watch(ctx context.Context, options WatchOptions) iter.Seq2[Event[T], error] {
	return func(yield func(Event[T], error) bool) {
		source, err := r.source(ListOptions{LabelSelector: options.LabelSelector, FieldSelector: options.FieldSelector})
		if err != nil {
			yield(Event[T]{}, err)
			return
		}
		source.PingInterval = options.PingInterval
		loopEnded := errors.New("the loop has ended")
		err = source.Watch(ctx, options.ResourceVersion, func(e listwatch.Event) (err error) {
			event := Event[T]{Type: e.Type, ResourceVersion: e.Version, Cause: e.Err}
			if e.Item.JSON != nil {
				event.Object, err = decode[T](e.Item.JSON, nil)
			}
			if err == nil && (event.Object != nil || options.Progress) && !yield(event, nil) {
				return loopEnded
			}
			return err
		})
		if !errors.Is(err, loopEnded) {
			yield(Event[T]{}, err)
		}
	}
}
