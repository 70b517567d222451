// Package link is an authenticated way to the servers of one cluster: requests, websockets, and when and where to try again.
// A Link is safe for concurrent use.
package link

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
	// hurriedTimeout is how long a server gets for a connection, a handshake or a pong when there is another to turn to.
	hurriedTimeout = 4 * time.Second
	// DefaultPingInterval is how long a connection may be silent before it is pinged. After twice that it is dead.
	DefaultPingInterval = 10 * time.Second
)

// Link leads to one cluster, as one user. It stays with a server until that fails it.
type Link struct {
	config    *rest.Config
	servers   []*url.URL
	current   atomic.Pointer[url.URL]
	namespace string
	transport *http.Transport
	// Both add the credentials. Neither follows a redirect, which would take them elsewhere.
	requests, upgrades http.RoundTripper
}

func open(config *rest.Config, urls []string, namespace string) (*Link, error) {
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
		timeout, pings = hurriedTimeout, http.HTTP2Config{SendPingTimeout: hurriedTimeout / 2, PingTimeout: hurriedTimeout}
	}
	l := &Link{config: config, servers: servers, namespace: namespace, transport: &http.Transport{
		Proxy:               proxy,
		DialContext:         (&net.Dialer{Timeout: timeout}).DialContext,
		TLSClientConfig:     tlsConfig.Clone(), // HTTP/2 adds itself to this, and a websocket cannot speak it
		TLSHandshakeTimeout: timeout,
		DisableCompression:  config.DisableCompression,
		IdleConnTimeout:     3 * DefaultPingInterval,
		ForceAttemptHTTP2:   true,
		HTTP2:               &pings,
	}}
	l.current.Store(servers[0])
	if l.requests, err = rest.HTTPWrappersForConfig(config, l.transport); err != nil {
		return nil, err
	}
	dialer := &websocket.Dialer{Proxy: proxy, TLSClientConfig: tlsConfig, HandshakeTimeout: timeout}
	l.upgrades, err = rest.HTTPWrappersForConfig(config, upgrader{dialer})
	return l, err
}

// Namespace is that of the kubeconfig's context, or "default".
func (l *Link) Namespace() string { return l.namespace }

// CloseIdle closes the connections that no request is using.
func (l *Link) CloseIdle() { l.transport.CloseIdleConnections() }

func newRequest(ctx context.Context, server *url.URL, r Request) (*http.Request, error) {
	target := *server
	target.Path, target.RawPath, target.RawQuery = strings.TrimSuffix(target.Path, "/")+r.Path, "", r.Query.Encode()
	return r.to(ctx, target.String())
}

// Token is the bearer token that the link was made with, if any.
func (l *Link) Token() string { return l.config.BearerToken }
