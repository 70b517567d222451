package listwatch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/transport"
)

// The types of event beside the server's own. Package client describes them.
const (
	Connected    watch.EventType = "CONNECTED"
	Disconnected watch.EventType = "DISCONNECTED"
	Reset        watch.EventType = "RESET"
)

// Redrawn is the row of an unchanged object, after its definition has given the table other columns.
const Redrawn watch.EventType = "REDRAWN"

// stableAfter is how long a connection must last for the backoff to be reset.
const stableAfter = 5 * time.Second

// Event is a change to an object, or to the state of the watch itself.
type Event struct {
	Type watch.EventType
	Item Item
	// Version is safe to resume from.
	Version string
	Columns []metav1.TableColumnDefinition
	// Err is why the watch is Disconnected.
	Err error
}

type watcher struct {
	Source
	handle func(Event) error
	// stopErr is the first error of handle, or of the context.
	stopErr error
	columns []metav1.TableColumnDefinition

	version string
	// known is the collection at version, as the handler has it. It is nil until there has been a list.
	known map[types.NamespacedName]Item
	// isPartial says that the handler may have objects which known lacks.
	isPartial bool
	mustList  bool
	status    watch.EventType // Connected or Disconnected, whichever was reported last
	backoff   transport.Backoff
}

// Watch calls handle for each event after a version. Without a version, it starts with the current objects.
// It returns the error that ended it: that of handle, that of ctx, or a permanent one.
func (s Source) Watch(ctx context.Context, version string, handle func(Event) error) error {
	w := &watcher{Source: s, handle: handle, version: version, mustList: version == "" || version == "0"}
	for {
		err := w.watchOnce(ctx)
		switch {
		case w.stopErr != nil || ctx.Err() != nil:
		case transport.Code(err) == http.StatusGone, apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge):
			w.mustList, err = true, nil
		case transport.IsPermanent(err), errors.Is(err, errMalformed):
			return err
		case websocket.IsCloseError(err, websocket.CloseNormalClosure): // the server's timeout, or a definition that has changed
		default:
			w.Client.CloseIdleConnections() // they are probably dead too
			w.reportStatus(ctx, Disconnected, err)
		}
		if err := cmp.Or(w.stopErr, ctx.Err()); err != nil {
			return err
		}
		if err := w.backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

func (w *watcher) emit(ctx context.Context, event Event) {
	w.stopErr = cmp.Or(w.stopErr, ctx.Err())
	if w.stopErr == nil {
		event.Version, event.Columns = w.version, w.columns
		w.stopErr = w.handle(event)
	}
}

func (w *watcher) reportStatus(ctx context.Context, status watch.EventType, cause error) {
	if w.status != status {
		w.status = status
		w.emit(ctx, Event{Type: status, Err: cause})
	}
}

// watchOnce follows the collection for the life of one connection.
func (w *watcher) watchOnce(ctx context.Context) (err error) {
	if w.mustList {
		err = w.relist(ctx)
	} else if w.known == nil {
		err = w.listAtStartVersion(ctx)
	}
	if err = cmp.Or(err, w.stopErr); err != nil {
		return err
	}
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "resourceVersion": {w.version}}
	socket, err := w.Client.Dial(ctx, w.request(query), w.PingInterval)
	if err != nil {
		return err
	}
	defer socket.Close()
	defer func(opened time.Time) {
		if time.Since(opened) > stableAfter {
			w.backoff = transport.Backoff{}
		}
	}(time.Now())
	w.reportStatus(ctx, Connected, nil)
	for w.stopErr == nil {
		message, err := socket.Read()
		if err != nil {
			return err
		}
		if err := w.receive(ctx, message); err != nil {
			return err
		}
		w.backoff = transport.Backoff{}
	}
	return w.stopErr
}

func (w *watcher) receive(ctx context.Context, message []byte) error {
	event, err := decode[struct {
		Type   watch.EventType `json:"type"`
		Object json.RawMessage `json:"object"`
	}](message)
	if err != nil {
		return err
	}
	if event.Type == watch.Error {
		status, err := decode[metav1.Status](event.Object)
		return cmp.Or[error](err, &apierrors.StatusError{ErrStatus: status})
	}
	change, err := w.parseChange(event.Object)
	if err != nil {
		return err
	}
	if w.changesColumns(change) {
		if err := w.redraw(ctx); err != nil {
			return err
		}
	}
	w.advance(change)
	switch event.Type {
	case watch.Bookmark:
		w.emit(ctx, Event{Type: watch.Bookmark})
	case watch.Added, watch.Modified, watch.Deleted:
		for _, item := range change.Items {
			w.emitChange(ctx, event.Type, item)
		}
	}
	return nil
}

func (w *watcher) advance(to Listing) {
	w.version = cmp.Or(to.Version, w.version)
	if to.Columns != nil {
		w.columns = to.Columns
	}
}

func (w *watcher) emitChange(ctx context.Context, kind watch.EventType, item Item) {
	if kind == watch.Deleted {
		delete(w.known, item.Key())
	} else {
		w.known[item.Key()] = item
	}
	w.emit(ctx, Event{Type: kind, Item: item})
}
