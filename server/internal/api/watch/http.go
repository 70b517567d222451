package watch

import (
	"context"
	"encoding/binary"
	"net/http"
	"sync"
	"time"

	"github.com/coracle/coracle/server/internal/wire"
)

// ServeStream sends the watch as the body of a reply, until it is over or ctx, which is the request's, ends. Then it closes the watch.
func (w *Watch) ServeStream(ctx context.Context, writer http.ResponseWriter, client *Client) error {
	defer w.Close()
	defer context.AfterFunc(ctx, w.cancel)()

	body := &httpTransport{
		server: w.server, writer: writer, control: http.NewResponseController(writer), prefixesLength: w.encoder.Encoding == wire.Protobuf,
	}
	var abort sync.Once
	defer abort.Do(func() {}) // a writer must not be touched once its handler has returned
	w.endOnRevocation(ctx, client, func() { abort.Do(func() { _ = body.control.SetWriteDeadline(time.Unix(1, 0)) }) })

	contentType := w.encoder.ContentType()
	if body.prefixesLength {
		contentType += ";stream=watch"
	}
	writer.Header().Set("Content-Type", contentType)
	if err := body.flush(); err != nil {
		return err
	}

	ready := make(chan struct{}, 1)
	w.onReady(func() {
		select {
		case ready <- struct{}{}:
		default:
		}
	})
	for range ready {
		isOver, err := w.step(body)
		if err != nil {
			return err
		}
		if isOver {
			break
		}
	}
	return body.control.SetWriteDeadline(time.Now().Add(w.server.options.StallTimeout)) // for the end of the body
}

// httpTransport writes events to the body of a reply.
type httpTransport struct {
	server         *Server
	writer         http.ResponseWriter
	control        *http.ResponseController
	prefixesLength bool
}

func (t *httpTransport) send(encoded []byte) error {
	if err := t.control.SetWriteDeadline(time.Now().Add(t.server.sendTimeout(len(encoded)))); err != nil {
		return err
	}
	if t.prefixesLength {
		if err := binary.Write(t.writer, binary.BigEndian, uint32(len(encoded))); err != nil {
			return err
		}
	}
	_, err := t.writer.Write(encoded)
	return err
}

func (t *httpTransport) batch(_ int, sends func() error) error {
	if err := sends(); err != nil {
		return err
	}
	return t.flush()
}

// flush lifts the deadline, which in HTTP/2 would end the stream even while it is idle.
func (t *httpTransport) flush() error {
	if err := t.control.Flush(); err != nil {
		return err
	}
	return t.control.SetWriteDeadline(time.Time{})
}
