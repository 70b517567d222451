// Package transport sends authenticated requests and opens websockets to the servers of one cluster, and fails over among them.
// Make a Client with New, Load or Parse. A Client is safe for concurrent use.
package transport

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/client-go/rest"
)

const (
	connectTimeout = 15 * time.Second
	// failoverTimeout bounds a connection, a handshake or a pong when there is another server to fail over to.
	failoverTimeout = 4 * time.Second
	// DefaultPingInterval is how long a connection may be silent before it is pinged. After twice that it is dead.
	DefaultPingInterval = 10 * time.Second
)

// Client talks to one cluster as one user. It keeps using one server until that server fails.
type Client struct {
	config    *rest.Config
	servers   []*url.URL
	current   atomic.Pointer[url.URL]
	namespace string
	transport *http.Transport
	// Both add the credentials. Neither follows a redirect, which would take them elsewhere.
	requests, upgrades http.RoundTripper
}

func open(config *rest.Config, urls []string, namespace string) (*Client, error) {
	servers, err := parseURLs(urls, config)
	if err != nil {
		return nil, err
	}
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("the certificates for %s: %w", servers[0], err)
	}
	proxy := config.Proxy
	if proxy == nil {
		proxy = http.ProxyFromEnvironment
	}
	timeout, pings := connectTimeout, http.HTTP2Config{SendPingTimeout: DefaultPingInterval, PingTimeout: DefaultPingInterval}
	if len(servers) > 1 {
		timeout, pings = failoverTimeout, http.HTTP2Config{SendPingTimeout: failoverTimeout / 2, PingTimeout: failoverTimeout}
	}
	c := &Client{config: config, servers: servers, namespace: namespace, transport: &http.Transport{
		Proxy:               proxy,
		DialContext:         (&net.Dialer{Timeout: timeout}).DialContext,
		TLSClientConfig:     tlsConfig.Clone(), // HTTP/2 adds itself to this, and a websocket cannot speak it
		TLSHandshakeTimeout: timeout,
		DisableCompression:  config.DisableCompression,
		IdleConnTimeout:     3 * DefaultPingInterval,
		ForceAttemptHTTP2:   true,
		HTTP2:               &pings,
	}}
	c.current.Store(servers[0])
	if c.requests, err = rest.HTTPWrappersForConfig(config, c.transport); err != nil {
		return nil, err
	}
	dialer := &websocket.Dialer{Proxy: proxy, TLSClientConfig: tlsConfig, HandshakeTimeout: timeout}
	c.upgrades, err = rest.HTTPWrappersForConfig(config, upgrader{dialer})
	return c, err
}

// Namespace is that of the kubeconfig's context, or "default".
func (c *Client) Namespace() string { return c.namespace }

// CloseIdleConnections closes the connections that no request is using.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }

func newRequest(ctx context.Context, server *url.URL, r Request) (*http.Request, error) {
	target := *server
	target.Path, target.RawPath, target.RawQuery = strings.TrimSuffix(target.Path, "/")+r.Path, "", r.Query.Encode()
	return r.toHTTP(ctx, target.String())
}

// Token is the bearer token that the client was made with, if any.
func (c *Client) Token() string { return c.config.BearerToken }
