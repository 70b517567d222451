package link

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
)

// ErrUnknownOutcome is in the error of a write that may have been applied.
var ErrUnknownOutcome = errors.New("the write may or may not have been applied")

// inTurn makes an attempt at each server, from the one in use, until one succeeds or fails in a way that another would too.
func inTurn[T any](ctx context.Context, l *Link, attempt func(*url.URL) (T, error)) (result T, err error) {
	var failures noServer
	for _, server := range l.fromCurrent() {
		if result, err = attempt(server); err == nil || !isServersFault(err) {
			return result, err
		}
		// A deadline counts, or a caller with a short one would never get past a silent server.
		if !errors.Is(ctx.Err(), context.Canceled) {
			l.passOver(server)
		}
		if len(l.servers) == 1 || ctx.Err() != nil || errors.Is(err, ErrUnknownOutcome) {
			return result, err
		}
		if Code(err) != 0 {
			err = fmt.Errorf("%s: %w", server, err)
		}
		failures = append(failures, err)
	}
	return result, failures
}

func isServersFault(err error) bool {
	code := Code(err)
	return code == 0 || code == http.StatusBadGateway || code == http.StatusServiceUnavailable || errors.Is(err, ErrUnknownOutcome)
}

// fromCurrent returns the servers, with the one in use first.
func (l *Link) fromCurrent() []*url.URL {
	at := slices.Index(l.servers, l.current.Load())
	return slices.Concat(l.servers[at:], l.servers[:at])
}

// passOver moves on by one, however many requests find the same server at fault.
func (l *Link) passOver(server *url.URL) {
	l.current.CompareAndSwap(server, l.servers[(slices.Index(l.servers, server)+1)%len(l.servers)])
}

// noServer has the failure of each server.
type noServer []error

func (n noServer) Error() string {
	texts := make([]string, len(n))
	for i, err := range n {
		texts[i] = err.Error()
	}
	return "no server is available: " + strings.Join(texts, "; ")
}

// Unwrap prefers a failure that may pass, so that one server's bad certificate does not end a watch while the others restart.
func (n noServer) Unwrap() error {
	return n[max(0, slices.IndexFunc(n, func(err error) bool { return !IsPermanent(err) }))]
}

// write sends a write to one server, and adds ErrUnknownOutcome to any failure that does not show it to have had no effect.
func (l *Link) write(ctx context.Context, server *url.URL, r Request) ([]byte, error) {
	var mayBeSent atomic.Bool
	body, err := l.exchange(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// The transport looks for another connection only if the server has not taken the request from the last.
		GetConn: func(string) { mayBeSent.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { mayBeSent.Store(true) },
	}), server, r)
	if code := Code(err); err != nil && (code == 0 && mayBeSent.Load() || code == http.StatusGatewayTimeout || isProxysFailure(err)) {
		return nil, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return body, err
}

// leaveIfCutOff moves to a server that is ready, if this one is not. A server without its database keeps its watches open
// and has nothing to send, and only the client can tell that the others are better off.
func (l *Link) leaveIfCutOff(ctx context.Context, server *url.URL) (hasLeft bool) {
	ask := func(server *url.URL) error {
		ctx, cancel := context.WithTimeout(ctx, hurriedTimeout)
		defer cancel()
		_, err := l.exchange(ctx, server, Request{Path: "/readyz"})
		return err
	}
	if err := ask(server); err == nil || IsPermanent(err) {
		return false
	}
	for _, other := range l.fromCurrent() {
		if other != server && ask(other) == nil {
			l.current.Store(other)
			return true
		}
	}
	return false
}
