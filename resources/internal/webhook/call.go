// Package webhook calls the servers that extend the API, and decides which admission webhooks a request goes to.
//
// A [Caller] keeps the connections. A [Dispatcher] matches one request against each [Hook], and calls those that want it.
//
// A Caller and a Hook are safe for concurrent use. No error quotes what a webhook was sent, or a reply that could not be read.
package webhook

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/document"
)

// Endpoint says where a webhook is: at a URL, or behind a Service.
type Endpoint struct {
	URL     string
	Service *Service
	// CABundle has the PEM certificates to verify the webhook against. The default is the system's roots.
	CABundle []byte
}

// Service is a port of a Service, and a path there.
type Service struct {
	Namespace, Name, Path string
	Port                  int32
}

// Resolve returns the ready addresses of a Service's port, as HOST:PORT, in the order in which to try them. There is at least one.
type Resolve func(context.Context, *Service) ([]string, error)

// Post sends request to a webhook as JSON, and decodes the reply into response.
func (c *Caller) Post(ctx context.Context, to Endpoint, timeout time.Duration, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.postJSON(ctx, to, timeout, body, response)
}

func (c *Caller) postJSON(ctx context.Context, to Endpoint, timeout time.Duration, body []byte, response any) error {
	late := fmt.Errorf("no reply within %s", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()
	reply, err := c.exchange(ctx, to, timeout, body)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(reply, response); err != nil {
		return fmt.Errorf("the reply cannot be read: %s", document.Describe(err))
	}
	return nil
}

func (c *Caller) exchange(ctx context.Context, to Endpoint, timeout time.Duration, body []byte) ([]byte, error) {
	target, addresses, err := c.locate(ctx, to)
	if err != nil {
		return nil, err
	}
	target.RawQuery = fmt.Sprintf("timeout=%ds", (timeout+time.Second-1)/time.Second)
	transport, err := c.transport(target.Hostname(), to.CABundle)
	if err != nil {
		return nil, err
	}
	// An address that is silent must leave time for the next.
	const maxTimeoutShares = 3
	ctx = context.WithValue(ctx, connectTimeout{}, timeout/time.Duration(min(len(addresses), maxTimeoutShares)))
	for i := 0; ; i++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.URL.Host = addresses[i]
		request.Header = http.Header{
			"Content-Type": {"application/json"}, "Accept": {"application/json"}, "User-Agent": {"coracle"},
			"Idempotency-Key": nil, // not sent, but has the request repeated if a kept connection turns out to be closed
		}
		response, err := transport.RoundTrip(request) // unlike a client, it follows no redirect
		if err == nil {
			defer func() { _ = response.Body.Close() }()
			return c.readReply(ctx, response, len(body))
		}
		if !errors.As(err, new(connectError)) || i == len(addresses)-1 {
			return nil, redactTransportError(err)
		}
	}
}

func (c *Caller) locate(ctx context.Context, to Endpoint) (target *url.URL, addresses []string, err error) {
	if s := to.Service; s != nil {
		addresses, err = c.resolve(ctx, s)
		return &url.URL{
			Scheme: "https", Host: net.JoinHostPort(s.Name+"."+s.Namespace+".svc", strconv.Itoa(int(s.Port))), Path: s.Path,
		}, addresses, err
	}
	if target, err = url.Parse(to.URL); err != nil || target.Scheme != "https" {
		return nil, nil, errors.New("the webhook has neither a Service nor an https URL")
	}
	return target, []string{target.Host}, nil
}

// maxLargeReplies bounds the memory that goes to a webhook which floods every caller.
const maxLargeReplies = 4

// readReply leaves room for what was sent to come back converted, or for a patch in base64 that replaces a whole object.
func (c *Caller) readReply(ctx context.Context, response *http.Response, sent int) ([]byte, error) {
	if response.StatusCode < http.StatusOK || response.StatusCode > http.StatusPartialContent {
		return nil, fmt.Errorf("the reply has HTTP status %d", response.StatusCode)
	}
	usual, limit := 2*sent+32<<10, 2*sent+document.MaxBytes*3/2
	reply, err := io.ReadAll(io.LimitReader(response.Body, int64(usual)))
	if len(reply) == usual {
		select {
		case c.largeReplies <- struct{}{}:
			defer func() { <-c.largeReplies }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		reply, err = io.ReadAll(io.LimitReader(io.MultiReader(bytes.NewReader(reply), response.Body), int64(limit)+1))
	}
	switch {
	case err != nil:
		return nil, redactTransportError(err)
	case len(reply) > limit:
		return nil, fmt.Errorf("the reply is larger than %d bytes", limit)
	}
	return reply, nil
}

// redactTransportError keeps the errors of the network and of TLS. Those of net/http quote the reply, which may echo a Secret.
func redactTransportError(err error) error {
	if errors.As(err, new(connectError)) || errors.As(err, new(*net.OpError)) ||
		errors.As(err, new(*tls.CertificateVerificationError)) || errors.As(err, new(tls.RecordHeaderError)) {
		return err
	}
	return errors.New("the connection gave no complete HTTP reply")
}
