package postgres

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// Relay is a network between a store and its database that a test can break.
type Relay struct {
	// URL leads through it.
	URL string

	cutRule atomic.Pointer[cutRule]
	ignored atomic.Pointer[[]byte]
	silence sync.RWMutex
}

// cutRule breaks the first connection that sends the marker, before or after that has been delivered.
type cutRule struct {
	marker   []byte
	delivers bool
}

// NewRelay lasts until the end of the test.
func NewRelay(t testing.TB, to string) *Relay {
	t.Helper()
	address, err := url.Parse(to)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	database := address.Host
	address.Host = listener.Addr().String()
	r := &Relay{URL: address.String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.forward(context.WithoutCancel(t.Context()), client, database) // a store outlasts that context
		}
	}()
	return r
}

// LoseRequest breaks the next connection that sends some text, before the database gets it.
func (r *Relay) LoseRequest(marker string) { r.cutRule.Store(&cutRule{marker: []byte(marker)}) }

// LoseAnswer breaks the next connection that sends some text, once the database has answered.
func (r *Relay) LoseAnswer(marker string) {
	r.cutRule.Store(&cutRule{marker: []byte(marker), delivers: true})
}

// Ignore discards all that a connection sends from some text onwards, and leaves the connection open.
func (r *Relay) Ignore(marker string) { r.ignored.Store(new([]byte(marker))) }

// Silence holds all that is sent, and closes nothing, until resume is called.
func (r *Relay) Silence() (resume func()) {
	r.silence.Lock()
	return sync.OnceFunc(r.silence.Unlock)
}

func (r *Relay) forward(ctx context.Context, client net.Conn, database string) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", database)
	if err != nil {
		_ = client.Close()
		return
	}
	var dropsAnswers atomic.Bool
	go r.copy(client, server, func([]byte) bool { return !dropsAnswers.Load() })
	r.copy(server, client, func(sent []byte) bool {
		if marker := r.ignored.Load(); marker != nil && bytes.Contains(sent, *marker) {
			before, _, _ := bytes.Cut(sent, *marker)
			_, _ = server.Write(before)
			_, _ = io.Copy(io.Discard, client)
			return false
		}
		if set := r.cutRule.Load(); set != nil && bytes.Contains(sent, set.marker) && r.cutRule.CompareAndSwap(set, nil) {
			dropsAnswers.Store(true)
			return set.delivers
		}
		return true
	})
}

func (r *Relay) copy(to io.WriteCloser, from io.Reader, shouldForward func([]byte) bool) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		r.silence.RLock()
		r.silence.RUnlock() //nolint:staticcheck // it only waits
		if err != nil || !shouldForward(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
