package api

import (
	"io"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/watchhub"
)

// watchSocket is a websocket that carries one watch.
type watchSocket struct {
	socket
	watch *watchStream
}

func (s *watchStream) overSocket(c *call) error {
	k := &watchSocket{watch: s}
	if err := k.open(c, &s.stream, k); err != nil {
		return err
	}
	s.onReady(k.task.Schedule)
	go k.read(maxIgnoredBytes)
	return nil
}

// maxIgnoredBytes bounds a message from a watcher, which has nothing to say.
const maxIgnoredBytes = 4 << 10

func (k *watchSocket) receive(message io.Reader) error {
	_, err := io.Copy(io.Discard, message)
	return err
}

func (k *watchSocket) advance() (isOver bool, err error) { return k.watch.step(k) }

func (k *watchSocket) release() { k.watch.close() }

func (k *watchSocket) sendFrame(encoder wire.EventEncoder, event *watchhub.Event) error {
	frame, err := watchhub.Encoded(event, encoder, prepareFrame)
	if err != nil {
		return err
	}
	if err := k.allowTimeFor(len(event.Record.Body)); err != nil {
		return err
	}
	if k.compresses {
		return k.compress(func() error { return k.conn.WritePreparedMessage(frame) })
	}
	return k.conn.WritePreparedMessage(frame)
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

func (k *watchSocket) send(encoded []byte) error {
	return k.write(messageType(k.watch.encoder), encoded)
}
