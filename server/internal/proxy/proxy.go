// Package proxy passes requests on to services and kubelets. A Proxy is safe for concurrent use.
package proxy

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
)

// Options are a Proxy's settings. The names of files may be empty.
type Options struct {
	Dial    Dial
	Allowed Allowed
	// KubeletCA verifies kubelets. The client certificate and its key are used for kubelets only.
	KubeletCA, KubeletClientCertificate, KubeletClientKey string
	// StallTimeout is how long a client may take to accept the next part of a reply.
	StallTimeout time.Duration
	Logger       *slog.Logger
}

// Proxy holds the connections to targets.
type Proxy struct {
	toKubelets, toOthers *http.Transport
	stallTimeout         time.Duration
	logger               *slog.Logger
}

// New reads the files that the options name.
func New(options Options) (*Proxy, error) {
	kubeletTLS, err := options.kubeletTLS()
	if err != nil {
		return nil, err
	}
	transport := func(config *tls.Config) *http.Transport {
		return &http.Transport{
			DialContext: options.Allowed.guard(options.Dial), TLSClientConfig: config, TLSHandshakeTimeout: connectTimeout,
			DisableCompression: true, MaxIdleConns: 16, IdleConnTimeout: 30 * time.Second, MaxResponseHeaderBytes: 64 << 10,
			ResponseHeaderTimeout: 5 * time.Minute,
		}
	}
	// No certificate names a pod's address, so as in Kubernetes none is checked.
	others := transport(&tls.Config{InsecureSkipVerify: true})
	return &Proxy{toKubelets: transport(kubeletTLS), toOthers: others, stallTimeout: options.StallTimeout, logger: options.Logger}, nil
}

func (o *Options) kubeletTLS() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: o.KubeletCA == ""} // a kubelet signs its own certificate unless it is given one
	if o.KubeletCA != "" {
		text, err := os.ReadFile(o.KubeletCA)
		if err != nil {
			return nil, fmt.Errorf("the kubelets' certificate authority: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", o.KubeletCA)
		}
	}
	if o.KubeletClientCertificate != "" || o.KubeletClientKey != "" {
		pair, err := tls.LoadX509KeyPair(o.KubeletClientCertificate, o.KubeletClientKey)
		if err != nil {
			return nil, fmt.Errorf("the client certificate %q and key %q for kubelets: %w",
				o.KubeletClientCertificate, o.KubeletClientKey, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// Close closes the idle connections.
func (p *Proxy) Close() error {
	p.toKubelets.CloseIdleConnections()
	p.toOthers.CloseIdleConnections()
	return nil
}

// Mount says where a target appears among this server's paths.
type Mount struct {
	// Prefix is the path that stands for the target's root.
	Prefix string
	// Sandboxed gives its pages an origin of their own, so that they cannot use the browser's certificate.
	Sandboxed bool
}

// Forward relays a request and its reply, or after an upgrade both directions, until either side or the request's context ends.
// If it returns an error, which is a Status, nothing has been sent.
func (p *Proxy) Forward(w http.ResponseWriter, r *http.Request, target *resources.Target, mount Mount) error {
	return p.relay(w, r, target, func(pair *httputil.ProxyRequest) {
		dropCredentials(pair.Out.Header)
		pair.SetXForwarded()
	}, func(reply *http.Response) error {
		// The target must not set the CORS policy of this server's origin.
		maps.DeleteFunc(reply.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "Access-Control-") })
		if mount.Sandboxed {
			reply.Header.Add("Content-Security-Policy", "sandbox allow-scripts allow-forms allow-downloads")
		}
		if location, err := url.Parse(reply.Header.Get("Location")); err == nil && strings.HasPrefix(location.Path, "/") &&
			(location.Host == "" || location.Host == target.URL.Host) {
			reply.Header.Set("Location", mount.Prefix+(&url.URL{
				Path: location.Path, RawPath: location.RawPath, RawQuery: location.RawQuery, Fragment: location.Fragment,
			}).String())
		}
		return nil
	})
}

// Stream is Forward for a read of plain text, which passes on nothing of the client's request.
func (p *Proxy) Stream(w http.ResponseWriter, r *http.Request, target *resources.Target, resource schema.GroupResource, name string) error {
	return p.relay(w, r, target, func(pair *httputil.ProxyRequest) {
		pair.Out.Header, pair.Out.Body, pair.Out.ContentLength = http.Header{}, nil, 0
	}, func(reply *http.Response) error {
		code := reply.StatusCode
		if code >= http.StatusOK && code < http.StatusMultipleChoices {
			reply.Header = http.Header{"Content-Type": {"text/plain"}}
			return nil
		}
		text, _ := io.ReadAll(io.LimitReader(reply.Body, 1024)) // what came is enough
		// The client would take a 401 or a 403 to be about its own credentials.
		if code < http.StatusBadRequest || code == http.StatusUnauthorized || code == http.StatusForbidden {
			code = http.StatusBadGateway
		}
		failure := apierrors.NewGenericServerResponse(code, http.MethodGet, resource, name, "", 0, false)
		failure.ErrStatus.Message = fmt.Sprintf("the kubelet answered %d: %q", reply.StatusCode, strings.TrimSpace(string(text)))
		return failure
	})
}

func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, target *resources.Target,
	rewrite func(*httputil.ProxyRequest), modifyResponse func(*http.Response) error,
) (failure error) {
	client := &clientWriter{ResponseWriter: w, control: http.NewResponseController(w), stallTimeout: p.stallTimeout}
	relay := httputil.ReverseProxy{
		Transport: p.toOthers,
		Rewrite: func(pair *httputil.ProxyRequest) {
			pair.Out.URL, pair.Out.Host = &target.URL, ""
			rewrite(pair)
		},
		ModifyResponse: modifyResponse,
		ErrorHandler:   func(_ http.ResponseWriter, _ *http.Request, err error) { failure = toStatusError(err) },
		FlushInterval:  -1,
		ErrorLog:       slog.NewLogLogger(p.logger.Handler(), slog.LevelDebug),
	}
	if target.IsKubelet {
		relay.Transport = p.toKubelets
	}
	if r.ContentLength != 0 {
		r.Body = &clientReader{r.Body, client}
		_ = client.control.EnableFullDuplex() // HTTP/2 always is
	}
	relay.ServeHTTP(client, r)
	return failure
}

func toStatusError(err error) error {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return status
	}
	if refused, ok := errors.AsType[refusedError](err); ok {
		return apierrors.NewBadRequest(refused.Error() + " (see --proxy-allow)")
	}
	return apierrors.NewServiceUnavailable("the target cannot be reached: " + err.Error())
}

// TokenProtocolPrefix starts the subprotocol in which a browser, which cannot set headers on a websocket, sends its token.
const TokenProtocolPrefix = "base64url.bearer.authorization.k8s.io."

// dropCredentials removes whatever says who the caller is to this server.
func dropCredentials(header http.Header) {
	const protocolHeader = "Sec-Websocket-Protocol"
	var protocols []string
	for protocol := range strings.SplitSeq(strings.Join(header[protocolHeader], ","), ",") {
		if protocol = strings.TrimSpace(protocol); protocol != "" && !strings.HasPrefix(protocol, TokenProtocolPrefix) {
			protocols = append(protocols, protocol)
		}
	}
	for name := range header {
		isIdentity := name == "Authorization" || strings.HasPrefix(name, "Impersonate-") || strings.HasPrefix(name, "X-Remote-")
		if isIdentity || name == protocolHeader {
			delete(header, name)
		}
	}
	if len(protocols) > 0 {
		header.Set(protocolHeader, strings.Join(protocols, ", "))
	}
}
