package webhook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math"
	"net"
	"net/http"
	"sync"
	"time"
)

// Dial opens a connection, as net.Dialer.DialContext does.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Caller posts to webhooks, and keeps connections to them for the next call.
type Caller struct {
	dial    Dial
	resolve Resolve
	running context.Context
	stop    context.CancelFunc

	limiter      memoryLimiter
	largeReplies chan struct{} // a semaphore for those that are being read

	mu         sync.Mutex
	transports map[transportKey]*http.Transport
}

// transportKey is what a connection was verified for. Only calls that ask for the same may share it.
type transportKey struct {
	serverName string
	bundle     [sha256.Size]byte
}

// NewCaller returns a caller, which runs nothing until it is used.
// The requests that wait for admission webhooks may hold maxWaitingBytes of memory. Zero sets no limit.
func NewCaller(dial Dial, maxWaitingBytes int, resolve Resolve) *Caller {
	running, stop := context.WithCancel(context.Background())
	return &Caller{
		dial: dial, resolve: resolve, running: running, stop: stop, transports: map[transportKey]*http.Transport{},
		largeReplies: make(chan struct{}, maxLargeReplies),
		limiter:      memoryLimiter{maxBytes: cmp.Or(maxWaitingBytes, math.MaxInt), byHook: map[hookID]*hookUsage{}},
	}
}

// Close ends every connection, and fails the calls under way and all later ones.
func (c *Caller) Close() { c.stop() }

func (c *Caller) transport(serverName string, bundle []byte) (*http.Transport, error) {
	const maxTransports = 64
	key := transportKey{serverName, sha256.Sum256(bundle)}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := c.transports[key]; known != nil {
		return known, nil
	}
	config := &tls.Config{ServerName: serverName, MinVersion: tls.VersionTLS12}
	if len(bundle) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, errors.New("the caBundle holds no PEM certificate")
		}
	}
	if len(c.transports) >= maxTransports { // bundles are rotated, and webhooks come and go
		for _, old := range c.transports {
			old.CloseIdleConnections()
		}
		clear(c.transports)
	}
	c.transports[key] = &http.Transport{
		DialContext: c.connect, TLSClientConfig: config, TLSHandshakeTimeout: 30 * time.Second,
		MaxIdleConnsPerHost: 16, IdleConnTimeout: 90 * time.Second, MaxResponseHeaderBytes: 64 << 10, DisableCompression: true,
	}
	return c.transports[key], nil
}

// connectTimeout is the key of a time.Duration in a call's context. A dial gets that context's values, but not its deadline.
type connectTimeout struct{}

// connectError is a failure before anything was sent, so that another address may be tried.
type connectError struct{ error }

func (c *Caller) connect(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(c.running, ctx.Value(connectTimeout{}).(time.Duration))
	defer cancel()
	conn, err := c.dial(ctx, network, address)
	if err != nil {
		return nil, connectError{err}
	}
	return callerConn{conn, context.AfterFunc(c.running, func() { _ = conn.Close() })}, nil
}

// callerConn is closed along with its Caller.
type callerConn struct {
	net.Conn
	stopClosing func() bool
}

func (c callerConn) Close() error {
	c.stopClosing()
	return c.Conn.Close()
}
