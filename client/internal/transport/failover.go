package transport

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

// tryEachServer makes an attempt at each server, from the one in use, until one succeeds or fails in a way that another would too.
func tryEachServer[T any](ctx context.Context, c *Client, attempt func(*url.URL) (T, error)) (result T, err error) {
	var failures allServersFailed
	for _, server := range c.serversFromCurrent() {
		result, err = attempt(server)
		if err == nil || !shouldFailOver(err) {
			return result, err
		}
		// A deadline counts, or a caller with a short one would never get past a silent server.
		if !errors.Is(ctx.Err(), context.Canceled) {
			c.failOver(server)
		}
		if len(c.servers) == 1 || ctx.Err() != nil || errors.Is(err, ErrUnknownOutcome) {
			return result, err
		}
		if Code(err) != 0 {
			err = fmt.Errorf("%s: %w", server, err)
		}
		failures = append(failures, err)
	}
	return result, failures
}

func shouldFailOver(err error) bool {
	code := Code(err)
	return code == 0 || code == http.StatusBadGateway || code == http.StatusServiceUnavailable || errors.Is(err, ErrUnknownOutcome)
}

// serversFromCurrent returns the servers, with the one in use first.
func (c *Client) serversFromCurrent() []*url.URL {
	at := slices.Index(c.servers, c.current.Load())
	return slices.Concat(c.servers[at:], c.servers[:at])
}

// failOver moves to the next server. It moves only once, however many requests see the same server fail.
func (c *Client) failOver(server *url.URL) {
	c.current.CompareAndSwap(server, c.servers[(slices.Index(c.servers, server)+1)%len(c.servers)])
}

// allServersFailed has the failure of each server.
type allServersFailed []error

func (n allServersFailed) Error() string {
	texts := make([]string, len(n))
	for i, err := range n {
		texts[i] = err.Error()
	}
	return "no server is available: " + strings.Join(texts, "; ")
}

// Unwrap prefers a temporary failure, so that one server's bad certificate does not end a watch while the others restart.
func (n allServersFailed) Unwrap() error {
	return n[max(0, slices.IndexFunc(n, func(err error) bool { return !IsPermanent(err) }))]
}

// write sends a write to one server, and adds ErrUnknownOutcome to any failure that does not show it to have had no effect.
func (c *Client) write(ctx context.Context, server *url.URL, r Request) ([]byte, error) {
	var mayBeSent atomic.Bool
	body, err := c.exchange(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		// The transport looks for another connection only if the server has not taken the request from the last.
		GetConn: func(string) { mayBeSent.Store(false) },
		GotConn: func(httptrace.GotConnInfo) { mayBeSent.Store(true) },
	}), server, r)
	code := Code(err)
	if err != nil && (code == 0 && mayBeSent.Load() || code == http.StatusGatewayTimeout || isProxyError(err)) {
		return nil, fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	return body, err
}

// failOverIfNotReady moves to a server that is ready, if this one is not. A server that has lost its database keeps
// its watches open and sends nothing, and only the client can find out that another server still works.
func (c *Client) failOverIfNotReady(ctx context.Context, server *url.URL) (hasFailedOver bool) {
	checkReady := func(server *url.URL) error {
		ctx, cancel := context.WithTimeout(ctx, failoverTimeout)
		defer cancel()
		_, err := c.exchange(ctx, server, Request{Path: "/readyz"})
		return err
	}
	if err := checkReady(server); err == nil || IsPermanent(err) {
		return false
	}
	for _, other := range c.serversFromCurrent() {
		if other != server && checkReady(other) == nil {
			c.current.Store(other)
			return true
		}
	}
	return false
}
