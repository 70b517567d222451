package api

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// eventSink is a transport for watch events.
type eventSink interface {
	send(encoded []byte) error
	// batch makes some sends, and sees them out to the client.
	batch(count int, sends func() error) error
}

// watchStream is one watch, on any transport.
type watchStream struct {
	stream
	encoder   wire.EventEncoder
	bookmarks bool
	// At first exactly one of these is set: a version that cannot be served is reported inside the stream.
	watcher   *watchhub.Watcher
	refusal   error
	hasFailed bool        // once its ERROR is due
	last      *lastEvents // set for a custom resource
}

// carriage is how a watch travels.
type carriage struct {
	parent context.Context
	// timeout is for a watch that names none. Zero, here and in batchBytes, sets no limit.
	timeout    time.Duration
	batchBytes int
}

const decade = 10 * 365 * 24 * time.Hour

func (h *Handler) serveWatch(c *call) error {
	// The timeouts are spread, so that the clients do not all come back at once.
	least := min(h.MinRequestTimeout, decade)
	stream, err := h.openWatch(c, carriage{parent: h.watches.running, timeout: least + rand.N(least)})
	if err != nil {
		return err
	}
	if websocket.IsWebSocketUpgrade(c.request) {
		return stream.overSocket(c)
	}
	return stream.overHTTP(c)
}

// negotiateEvents lets the query name a view, since a browser can set no header on a websocket.
func (c *call) negotiateEvents() error {
	offer := wire.Offer{Views: []wire.View{wire.Table, wire.Metadata}, NoYAML: true, NoProtobuf: c.Representation().NoProtobuf}
	switch view := wire.View(c.query.Get("as")); {
	case view == wire.Itself:
		return c.negotiate(c.request.Header.Get("Accept"), offer)
	case slices.Contains(offer.Views, view):
		return c.negotiate("application/json;g=meta.k8s.io;v=v1;as="+string(view), offer)
	}
	return apierrors.NewBadRequest("as must be Table or PartialObjectMetadata")
}

func (h *Handler) openWatch(c *call, via carriage) (*watchStream, error) {
	if err := c.negotiateEvents(); err != nil {
		return nil, err
	}
	options, err := c.listOptions("watch")
	if err != nil {
		return nil, err
	}
	if seconds := ptr.Deref(options.TimeoutSeconds, 0); seconds > 0 {
		via.timeout = time.Duration(min(seconds, int64(decade/time.Second))) * time.Second
	}
	s := &watchStream{encoder: wire.EventEncoder{Encoder: c.encoder()}, bookmarks: options.AllowWatchBookmarks}
	s.encoder.Indent = false
	if err := s.begin(via.parent, h, c.caller.User, via.timeout); err != nil {
		return nil, err
	}
	if lifetime := c.Resource.Lifetime(); lifetime != nil {
		s.last = &lastEvents{lifetime: lifetime}
	}

	request := watchhub.Request{
		Selection: options.selection, After: options.revision, InitialEvents: ptr.Deref(options.SendInitialEvents, false), BatchBytes: via.batchBytes,
	}
	if s.bookmarks {
		request.BookmarkInterval = max(h.BookmarkInterval, time.Millisecond)
	}
	switch s.watcher, err = h.Hub.Watch(c.context(), request); {
	case errors.Is(err, sqlstore.ErrFuture) && !request.InitialEvents:
		// Every client lists again after a 410. Many would retry a 504 with the same version for ever.
		tooLarge := versionTooLarge().ErrStatus
		expired := apierrors.NewResourceExpired(tooLarge.Message)
		expired.ErrStatus.Details = &metav1.StatusDetails{Causes: tooLarge.Details.Causes}
		s.refusal = expired
	case errors.Is(err, sqlstore.ErrFuture), errors.Is(err, sqlstore.ErrCompacted):
		s.refusal = err
	case err != nil:
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *watchStream) close() {
	if s.watcher != nil {
		s.watcher.Close()
	}
	s.end()
}

// onReady has ready called now, and whenever step is due: when there are events, and when the watch has ended.
func (s *watchStream) onReady(ready func()) {
	context.AfterFunc(s.ctx, ready)
	if s.last != nil {
		s.last.await(s, ready)
	}
	if s.watcher == nil {
		ready()
	} else {
		s.watcher.OnReady(ready)
	}
}

// step sends what there is to send, and reports whether the watch is over. It fails only if the transport does.
func (s *watchStream) step(sink eventSink) (isOver bool, err error) {
	if s.refusal == nil && s.ctx.Err() == nil {
		s.refusal = s.watcher.Step(s.ctx, func(events []*watchhub.Event) error {
			err = sink.batch(len(events), func() error { return s.deliver(sink, events...) })
			if _, isUnconverted := errors.AsType[*apierrors.StatusError](err); isUnconverted {
				return err // the transport is sound, and can say so
			}
			return nil
		})
		if s.refusal == nil {
			if s.last != nil && s.last.areSent(s.watcher) {
				s.cancel()
			}
			return err != nil, err
		}
	}
	if cause := s.revoked.Load(); cause != nil {
		s.refusal = *cause
	} else if s.watcher != nil && s.ctx.Err() != nil && err == nil {
		return true, sink.batch(1, func() error { return s.sendLastBookmark(sink) })
	}
	s.hasFailed = true
	encoded, err := s.encoder.Failure(s.handler.statusOf(s.refusal))
	if err != nil {
		return true, err
	}
	return true, sink.batch(1, func() error { return sink.send(encoded) })
}

// sendLastBookmark lets a watcher of something quiet resume from a version that has not been compacted.
func (s *watchStream) sendLastBookmark(sink eventSink) error {
	if bookmark := s.watcher.Bookmark(); s.bookmarks && bookmark != nil {
		return s.deliver(sink, bookmark)
	}
	return nil
}

// sendShared sends an event in an encoding that it keeps with the event, for other watchers.
func sendShared(sink eventSink, encoder wire.EventEncoder, event *watchhub.Event) error {
	if socket, sharesFrames := sink.(*watchSocket); sharesFrames {
		return socket.sendFrame(encoder, event)
	}
	encoded, err := watchhub.Encoded(event, encoder, wire.EventEncoder.Event)
	if err != nil {
		return err
	}
	return sink.send(encoded)
}

func (s *watchStream) deliver(sink eventSink, events ...*watchhub.Event) (err error) {
	defer s.handler.survive(&err, slog.String("watched", s.encoder.Representation.Kind)) // on a socket, no request is there to catch it
	for _, event := range events {
		if s.encoder.View != wire.Table {
			if err := sendShared(sink, s.encoder, event); err != nil {
				return err
			}
			continue
		}
		// A table shows ages, so it is of the moment and is not shared.
		encoded, err := s.encoder.Event(event)
		if err != nil {
			return err
		}
		if err := sink.send(encoded); err != nil {
			return err
		}
		s.encoder.OmitColumns = true
	}
	return nil
}
