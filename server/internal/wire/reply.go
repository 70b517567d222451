package wire

import (
	"compress/gzip"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/listener"
)

// largeReplyBytes is the size from which a reply is streamed, and compressed if the client allows.
const largeReplyBytes = 64 << 10

// Replies holds what the replies of one server share.
type Replies struct {
	stallTimeout time.Duration
	buffers      sync.Pool
	compressors  sync.Pool
	compressing  chan struct{}
}

// NewReplies returns replies that give up on a client which accepts nothing for stallTimeout.
// While maxCompressors replies are being compressed, any more are sent uncompressed.
func NewReplies(stallTimeout time.Duration, maxCompressors int) *Replies {
	return &Replies{
		stallTimeout: stallTimeout,
		buffers:      sync.Pool{New: func() any { return new([]byte) }},
		compressors: sync.Pool{New: func() any {
			compressor, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
			return compressor
		}},
		compressing: make(chan struct{}, maxCompressors),
	}
}

// Reply is one response. Until it has started, it can be replaced by another.
type Reply struct {
	Code        int
	ContentType string
	// Body is what has been appended and not yet sent.
	Body []byte
	// Slot, if set, is lost to another request should the client stall.
	Slot *limit.Slot

	shared     *Replies
	writer     http.ResponseWriter
	request    *http.Request
	buffer     *[]byte
	compressor *gzip.Writer
	started    bool
}

// Begin returns an empty reply, which the caller releases.
func (s *Replies) Begin(w http.ResponseWriter, r *http.Request) *Reply {
	buffer := s.buffers.Get().(*[]byte)
	return &Reply{Code: http.StatusOK, Body: (*buffer)[:0], shared: s, writer: w, request: r, buffer: buffer}
}

// Release hands the reply's buffers back.
func (r *Reply) Release() {
	if cap(r.Body) <= 2*largeReplyBytes {
		*r.buffer = r.Body
		r.shared.buffers.Put(r.buffer)
	}
	if r.compressor != nil {
		r.compressor.Reset(nil)
		r.shared.compressors.Put(r.compressor)
		<-r.shared.compressing
	}
}

// Started reports whether the status line has gone out.
func (r *Reply) Started() bool { return r.started }

// FlushIfLarge sends the body so far if it has grown large.
func (r *Reply) FlushIfLarge() error {
	if len(r.Body) < largeReplyBytes {
		return nil
	}
	if !r.started {
		r.compressIfAllowed()
		r.start()
	}
	return r.send()
}

// Finish sends the rest of the reply.
func (r *Reply) Finish() error {
	if err := r.FlushIfLarge(); err != nil {
		return err
	}
	if !r.started {
		r.writer.Header()["Content-Length"] = []string{strconv.Itoa(len(r.Body))}
		r.start()
	}
	if err := r.send(); err != nil || r.compressor == nil {
		return err
	}
	return r.compressor.Close()
}

func (r *Reply) start() {
	r.started = true
	if r.ContentType != "" {
		r.writer.Header()["Content-Type"] = []string{r.ContentType}
	}
	r.writer.WriteHeader(r.Code)
}

func (r *Reply) compressIfAllowed() {
	r.writer.Header().Add("Vary", "Accept-Encoding")
	if !acceptsGzip(r.request.Header.Get("Accept-Encoding")) {
		return
	}
	select {
	case r.shared.compressing <- struct{}{}:
		r.compressor = r.shared.compressors.Get().(*gzip.Writer)
		r.compressor.Reset((*clientWriter)(r))
		r.writer.Header().Set("Content-Encoding", "gzip")
	default:
	}
}

func acceptsGzip(header string) bool {
	for clause := range strings.SplitSeq(strings.ReplaceAll(header, " ", ""), ",") {
		if name, weight, weighted := strings.Cut(clause, ";q="); name == "gzip" {
			return !weighted || strings.Trim(weight, "0.") != ""
		}
	}
	return false
}

func (r *Reply) send() (err error) {
	if r.compressor != nil {
		_, err = r.compressor.Write(r.Body)
	} else {
		_, err = (*clientWriter)(r).Write(r.Body)
	}
	r.Body = r.Body[:0]
	return err
}

// clientWriter writes in parts, each with a deadline of its own, so a slow client is served and a stalled one is not.
type clientWriter Reply

func (c *clientWriter) Write(content []byte) (written int, err error) {
	control := http.NewResponseController(c.writer)
	for part := range slices.Chunk(content, 2*largeReplyBytes) {
		if err := control.SetWriteDeadline(time.Now().Add(c.shared.stallTimeout)); err != nil {
			return written, err
		}
		interrupt := func() { _ = control.SetWriteDeadline(time.Unix(1, 0)) }
		if err := c.Slot.Transfer(func() error { return c.writePart(part) }, interrupt); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}

func (c *clientWriter) writePart(part []byte) error {
	const tlsRecordBytes = 16 << 10
	write := func() error {
		_, err := c.writer.Write(part)
		return err
	}
	// An HTTP/2 connection is shared, and is written by a goroutine of its own.
	if len(part) <= tlsRecordBytes || c.request.ProtoMajor != 1 {
		return write()
	}
	return listener.FromContext(c.request.Context()).Batch(write)
}
