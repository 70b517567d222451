package watch

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// transport carries the events of a watch to its client.
type transport interface {
	send(encoded []byte) error
	// batch runs sends, which sends count events, and then flushes them.
	batch(count int, sends func() error) error
}

// Watch is one open watch. The caller hands it to ServeStream or ServeWebSocket, or else closes it.
type Watch struct {
	stream
	path    string
	encoder wire.EventEncoder
	// At first exactly one of watcher and err is set, because a version that cannot be served is reported inside the stream.
	watcher *watchhub.Watcher
	err     error
	drain   *drain // set for a custom resource

	allowBookmarks bool
	hasFailed      bool // set when its ERROR event is about to be sent
}

// watchOptions are the settings that depend on the transport.
type watchOptions struct {
	// parent ends the watch.
	parent context.Context
	// batchBytes, if set, makes the hub's batches smaller.
	batchBytes int
}

// Open starts a watch. It outlives ctx, which only bounds the start.
func (s *Server) Open(ctx context.Context, request *Request) (*Watch, error) {
	return s.open(ctx, request, watchOptions{parent: s.options.Streams.Running()})
}

func (s *Server) open(ctx context.Context, request *Request, options watchOptions) (*Watch, error) {
	w := &Watch{path: request.Path, encoder: wire.EventEncoder{Encoder: request.Encoder}, allowBookmarks: request.AllowBookmarks}
	w.encoder.Indent = false // an event is one line
	if err := w.begin(options.parent, s, request.Client.Caller.User, request.Timeout); err != nil {
		return nil, err
	}
	if lifetime := request.Resource.Lifetime(); lifetime != nil {
		w.drain = &drain{definition: lifetime}
	}

	hubRequest := watchhub.Request{
		Selection: request.Selection, After: request.ResourceVersion, InitialEvents: request.SendInitialEvents,
		BatchBytes: options.batchBytes,
	}
	if w.allowBookmarks {
		hubRequest.BookmarkInterval = max(s.options.BookmarkInterval, time.Millisecond)
	}
	var err error
	w.watcher, err = s.options.Hub.Watch(ctx, hubRequest)
	switch {
	case errors.Is(err, sqlstore.ErrFuture) && !request.SendInitialEvents:
		w.err = futureVersionAsExpired()
	case errors.Is(err, sqlstore.ErrFuture), errors.Is(err, sqlstore.ErrCompacted):
		w.err = err
	case err != nil:
		w.Close()
		return nil, err
	}
	return w, nil
}

// futureVersionAsExpired is a 410, after which every client lists again. Many would retry a 504 with the same version for ever.
func futureVersionAsExpired() error {
	tooLarge := apistatus.VersionTooLarge().ErrStatus
	expired := apierrors.NewResourceExpired(tooLarge.Message)
	expired.ErrStatus.Details = &metav1.StatusDetails{Causes: tooLarge.Details.Causes}
	return expired
}

// Close frees the watch.
func (w *Watch) Close() {
	if w.watcher != nil {
		w.watcher.Close()
	}
	w.end()
}

// onReady calls ready now, and whenever step is due: when there are events, and when the watch has ended.
func (w *Watch) onReady(ready func()) {
	context.AfterFunc(w.ctx, ready)
	if w.drain != nil {
		w.drain.arm(w, ready)
	}
	if w.watcher == nil {
		ready()
	} else {
		w.watcher.OnReady(ready)
	}
}

// step sends what there is to send, and reports whether the watch is over. It fails only if the transport does.
func (w *Watch) step(to transport) (isOver bool, sendErr error) {
	if w.err == nil && w.ctx.Err() == nil {
		w.err = w.watcher.Step(w.ctx, func(events []*watchhub.Event) error {
			sendErr = to.batch(len(events), func() error { return w.sendEvents(to, events...) })
			if _, isStatus := errors.AsType[*apierrors.StatusError](sendErr); isStatus {
				return sendErr // an object could not be converted, and the transport can still say so
			}
			return nil
		})
		if w.err == nil {
			if w.drain != nil && w.drain.isDone(w.watcher) {
				w.cancel()
			}
			return sendErr != nil, sendErr
		}
	}
	if cause := w.revoked.Load(); cause != nil {
		w.err = *cause
	} else if w.watcher != nil && w.ctx.Err() != nil && sendErr == nil {
		return true, to.batch(1, func() error { return w.sendLastBookmark(to) })
	}
	return true, w.sendError(to)
}

func (w *Watch) sendError(to transport) error {
	w.hasFailed = true
	encoded, err := w.encoder.Error(apistatus.FromError(w.err, w.server.options.Logger))
	if err != nil {
		return err
	}
	return to.batch(1, func() error { return to.send(encoded) })
}

// sendLastBookmark lets the watcher of a quiet resource resume from a version that has not been compacted.
func (w *Watch) sendLastBookmark(to transport) error {
	if bookmark := w.watcher.Bookmark(); w.allowBookmarks && bookmark != nil {
		return w.sendEvents(to, bookmark)
	}
	return nil
}

func (w *Watch) sendEvents(to transport, events ...*watchhub.Event) (err error) {
	defer apistatus.RecoverPanic(&err, w.server.options.Logger, w.path) // on a websocket, no HTTP handler is there to do it
	for _, event := range events {
		if err := w.sendEvent(to, event); err != nil {
			return err
		}
	}
	return nil
}

// sendEvent caches its encoding with the event, for other watchers. A table is the exception, because it shows ages.
func (w *Watch) sendEvent(to transport, event *watchhub.Event) (err error) {
	var encoded []byte
	switch socket, isSingleSocket := to.(*singleSocket); {
	case w.encoder.View == wire.Table:
		encoded, err = w.encoder.Event(event)
		w.encoder.OmitColumns = true
	case isSingleSocket:
		return socket.sendSharedFrame(event)
	default:
		encoded, err = watchhub.Encoded(event, w.encoder, wire.EventEncoder.Event)
	}
	if err != nil {
		return err
	}
	return to.send(encoded)
}
