package watch

import (
	"context"
	"io"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/watchhub"
)

// maxIgnoredBytes bounds a message from the client of a single watch. Such messages are discarded.
const maxIgnoredBytes = 4 << 10

// singleSocket is a websocket that carries one watch. It is a transport and a socketHandler.
type singleSocket struct {
	socket
	watch *Watch
}

// ServeWebSocket takes over a websocket and returns at once. The watch is closed with the websocket.
func (w *Watch) ServeWebSocket(ctx context.Context, conn Conn, client *Client) {
	s := &singleSocket{watch: w}
	s.start(conn, &w.stream, s)
	w.endOnRevocation(ctx, client, s.abort)
	w.onReady(s.task.Schedule)
	go s.readLoop(maxIgnoredBytes)
}

func (s *singleSocket) receive(message io.Reader) error {
	_, err := io.Copy(io.Discard, message)
	return err
}

func (s *singleSocket) sendPending() (isOver bool, err error) { return s.watch.step(s) }

func (s *singleSocket) release() { s.watch.Close() }

func (s *singleSocket) send(encoded []byte) error {
	return s.write(messageType(s.watch.encoder), encoded)
}

// sendSharedFrame sends a websocket frame that it caches with the event, for other watchers.
func (s *singleSocket) sendSharedFrame(event *watchhub.Event) error {
	frame, err := watchhub.Encoded(event, s.watch.encoder, prepareFrame)
	if err != nil {
		return err
	}
	if err := s.extendDeadlineFor(len(event.Record.Body)); err != nil {
		return err
	}
	if s.compresses {
		return s.compress(func() error { return s.conn.WritePreparedMessage(frame) })
	}
	return s.conn.WritePreparedMessage(frame)
}

func prepareFrame(encoder wire.EventEncoder, event *watchhub.Event) (*websocket.PreparedMessage, error) {
	encoded, err := encoder.Event(event)
	if err != nil {
		return nil, err
	}
	return websocket.NewPreparedMessage(messageType(encoder), encoded)
}

func messageType(encoder wire.EventEncoder) int {
	if encoder.Encoding == wire.Protobuf {
		return websocket.BinaryMessage
	}
	return websocket.TextMessage
}
