// Package link is an authenticated way to one server: requests, websockets, and when to try again.
// A Link is safe for concurrent use.
package link

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"k8s.io/client-go/rest"
)

const (
	connectTimeout = 15 * time.Second
	// DefaultPingInterval is how long a connection may be silent before it is pinged. After twice that it is dead.
	DefaultPingInterval = 10 * time.Second
)

// Link leads to one server, as one user.
type Link struct {
	config    *rest.Config
	base      *url.URL
	namespace string
	transport *http.Transport
	// Both add the credentials. Neither follows a redirect, which would take them elsewhere.
	requests, upgrades http.RoundTripper
}

func open(config *rest.Config, namespace string) (*Link, error) {
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	base.User = nil
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, fmt.Errorf("the certificates for %s: %w", base, err)
	}
	proxy := config.Proxy
	if proxy == nil {
		proxy = http.ProxyFromEnvironment
	}
	l := &Link{config: config, base: base, namespace: namespace, transport: &http.Transport{
		Proxy:               proxy,
		DialContext:         (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig:     tlsConfig.Clone(), // HTTP/2 adds itself to this, and a websocket cannot speak it
		TLSHandshakeTimeout: connectTimeout,
		DisableCompression:  config.DisableCompression,
		IdleConnTimeout:     3 * DefaultPingInterval,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: DefaultPingInterval, PingTimeout: DefaultPingInterval},
	}}
	if l.requests, err = rest.HTTPWrappersForConfig(config, l.transport); err != nil {
		return nil, err
	}
	dialer := &websocket.Dialer{Proxy: proxy, TLSClientConfig: tlsConfig, HandshakeTimeout: connectTimeout}
	l.upgrades, err = rest.HTTPWrappersForConfig(config, upgrader{dialer})
	return l, err
}

// Namespace is that of the kubeconfig's context, or "default".
func (l *Link) Namespace() string { return l.namespace }

// CloseIdle closes the connections that no request is using.
func (l *Link) CloseIdle() { l.transport.CloseIdleConnections() }

func (l *Link) newRequest(ctx context.Context, r Request) (*http.Request, error) {
	target := *l.base
	target.Path, target.RawPath, target.RawQuery = strings.TrimSuffix(target.Path, "/")+r.Path, "", r.Query.Encode()
	return r.to(ctx, target.String())
}

// Token is the bearer token that the link was made with, if any.
func (l *Link) Token() string { return l.config.BearerToken }
