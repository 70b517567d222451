package backup

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/coracle/coracle/server/internal/backup/format"
	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
	"github.com/coracle/coracle/sqlstore"
)

// runningServer is the server that has locked a directory.
type runningServer struct{ dir *datadir.Dir }

func (r runningServer) Export(ctx context.Context, sink sqlstore.Sink) error {
	return r.call(ctx, exportRoute, func(body io.Reader) error { return format.Replay(body, sink) })
}

func (r runningServer) Check(ctx context.Context) error {
	return r.call(ctx, checkRoute, func(body io.Reader) error {
		_, err := io.Copy(io.Discard, body)
		return err
	})
}

func (r runningServer) call(ctx context.Context, route string, read func(io.Reader) error) error {
	response, err := r.get(ctx, route)
	if err != nil {
		return fmt.Errorf("data directory %s is in use, and its server cannot be asked: %w", r.dir.Path(""), err)
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server at %s answers %d %s; if it is an older release or %s has changed, stop it first",
			response.Request.URL.Host, response.StatusCode, http.StatusText(response.StatusCode), r.dir.Path(datadir.AdminToken))
	}
	err = read(response.Body)
	outcome := response.Trailer.Get(outcomeTrailer)
	if cause, notQuoted := strconv.Unquote(outcome); notQuoted == nil {
		return errors.New(cause)
	}
	if errors.Is(err, format.ErrTruncated) || err == nil && outcome != succeeded {
		return fmt.Errorf("the server at %s broke off its answer", response.Request.URL.Host)
	}
	return err
}

func (r runningServer) get(ctx context.Context, route string) (*http.Response, error) {
	const timeout = time.Minute
	address, addressErr := r.address()
	authority, authorityErr := r.dir.Read(datadir.CACertificate)
	token, tokenErr := r.dir.Read(datadir.AdminToken)
	if err := errors.Join(addressErr, authorityErr, tokenErr); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority) // with none, no server is trusted
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.JoinPath(route).String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+string(credentials.TrimToken(token)))
	// A bare transport follows no redirect and uses no proxy. Pings tell a server that is busy from one that is frozen.
	transport := &http.Transport{
		TLSClientConfig:     &tls.Config{RootCAs: roots, ServerName: credentials.InternalName, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: timeout,
		DisableKeepAlives:   true,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: timeout, PingTimeout: timeout},
	}
	return transport.RoundTrip(request)
}

// address is that of the server's own entry in the kubeconfig, to which kubectl may have added others.
func (r runningServer) address() (*url.URL, error) {
	content, err := r.dir.Read(datadir.Kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("%w; the server writes that file when it starts", err)
	}
	var kubeconfig struct {
		Clusters []struct {
			Name    string
			Cluster struct{ Server string }
		}
	}
	if err := yaml.Unmarshal(content, &kubeconfig); err != nil {
		return nil, fmt.Errorf("%s: %w", r.dir.Path(datadir.Kubeconfig), err)
	}
	for _, entry := range kubeconfig.Clusters {
		address, err := url.Parse(entry.Cluster.Server)
		if err == nil && address.Scheme == "https" && (entry.Name == "coracle" || len(kubeconfig.Clusters) == 1) {
			return address, nil
		}
	}
	return nil, fmt.Errorf("%s has no https address for the cluster coracle", r.dir.Path(datadir.Kubeconfig))
}

// positionSink ends an export at its start.
type positionSink struct{ at *sqlstore.Position }

var errHasPosition = errors.New("only the position is wanted")

func (s positionSink) Begin(at sqlstore.Position, _ int64) error {
	*s.at = at
	return errHasPosition
}

func (positionSink) Add(*sqlstore.Stored) error { return errHasPosition }

func (r runningServer) Position(ctx context.Context) (at sqlstore.Position, err error) {
	if err := r.Export(ctx, positionSink{&at}); !errors.Is(err, errHasPosition) {
		return at, err
	}
	return at, nil
}
