package api

import (
	"context"
	"encoding/binary"
	"net/http"
	"sync"
	"time"

	"github.com/coracle/coracle/server/internal/wire"
)

// overHTTP streams the watch as the body of the reply.
func (s *watchStream) overHTTP(c *call) error {
	x := c.exchange
	defer s.close()
	defer context.AfterFunc(x.context(), s.cancel)()
	x.streamed = true

	sink := &httpSink{handler: s.handler, writer: x.writer, control: http.NewResponseController(x.writer)}
	var ending sync.Once // a writer must not be touched once its handler has returned
	defer ending.Do(func() {})
	s.hold(c, func() { ending.Do(func() { _ = sink.control.SetWriteDeadline(time.Unix(1, 0)) }) })
	contentType := x.format.ContentType()
	if sink.lengthFirst = x.format.Encoding == wire.Protobuf; sink.lengthFirst {
		contentType += ";stream=watch"
	}
	x.writer.Header().Set("Content-Type", contentType)
	if err := sink.flush(); err != nil {
		return err
	}
	due := make(chan struct{}, 1)
	s.onReady(func() {
		select {
		case due <- struct{}{}:
		default:
		}
	})
	for range due {
		if isOver, err := s.step(sink); err != nil {
			return err
		} else if isOver {
			break
		}
	}
	return sink.control.SetWriteDeadline(time.Now().Add(s.handler.StallTimeout)) // for the end of the body
}

type httpSink struct {
	handler     *Handler
	writer      http.ResponseWriter
	control     *http.ResponseController
	lengthFirst bool
}

func (k *httpSink) send(encoded []byte) error {
	if err := k.control.SetWriteDeadline(time.Now().Add(k.handler.sendTimeout(len(encoded)))); err != nil {
		return err
	}
	if k.lengthFirst {
		if err := binary.Write(k.writer, binary.BigEndian, uint32(len(encoded))); err != nil {
			return err
		}
	}
	_, err := k.writer.Write(encoded)
	return err
}

func (k *httpSink) batch(_ int, sends func() error) error {
	if err := sends(); err != nil {
		return err
	}
	return k.flush()
}

// flush lifts the deadline, which in HTTP/2 would end the stream even while it is idle.
func (k *httpSink) flush() error {
	if err := k.control.Flush(); err != nil {
		return err
	}
	return k.control.SetWriteDeadline(time.Time{})
}
