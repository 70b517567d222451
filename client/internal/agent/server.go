package agent

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

const (
	userAgent = "coracle-agent"
	// joinName makes the server add its CA to the chain.
	joinName    = "join." + transport.InternalName
	dialTimeout = 10 * time.Second
	// exchangeTimeout bounds a dial with its handshake and its one request.
	exchangeTimeout = 20 * time.Second
)

// server is one of those that the board may report to.
type server struct {
	address string        // the host and port
	timeout time.Duration // for an exchange
}

// handshake trusts the CA that pick returns, if any.
func (s server) handshake(ctx context.Context, name string, pick func(chain []*x509.Certificate) *x509.Certificate) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout, KeepAlive: -1}).DialContext(ctx, "tcp", s.address) // the server pings
	if err != nil {
		return nil, err
	}
	secure := tls.Client(conn, &tls.Config{
		ServerName:         name,
		InsecureSkipVerify: true, // the usual check would go by the clock
		VerifyConnection: func(state tls.ConnectionState) error {
			return verify(state.PeerCertificates[0], pick(state.PeerCertificates))
		},
	})
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secure, nil
}

func verify(leaf, authority *x509.Certificate) error {
	if authority == nil {
		return untrustedError{errors.New("it has another CA")}
	}
	roots := x509.NewCertPool()
	roots.AddCert(authority)
	options := x509.VerifyOptions{DNSName: transport.InternalName, Roots: roots, CurrentTime: leaf.NotBefore}
	if _, err := leaf.Verify(options); err != nil {
		return untrustedError{err}
	}
	return nil
}

func (s server) dial(ctx context.Context, id *identity) (net.Conn, error) {
	return s.handshake(ctx, transport.InternalName, func([]*x509.Certificate) *x509.Certificate { return id.authority })
}

// authority returns the CA that has the pin, if the server's certificate is from that.
func (s server) authority(ctx context.Context, pin string) (authority *x509.Certificate, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	conn, err := s.handshake(ctx, joinName, func(chain []*x509.Certificate) *x509.Certificate {
		if i := slices.IndexFunc(chain, func(c *x509.Certificate) bool { return secret.Pin(c) == pin }); i >= 0 {
			authority = chain[i]
		}
		return authority
	})
	if err != nil {
		return nil, err
	}
	_ = conn.Close()
	return authority, nil
}

type joinRequest struct {
	Name      string            `json:"name"`
	SHA256    string            `json:"sha256"`
	Labels    map[string]string `json:"labels,omitempty"`
	Advertise []string          `json:"advertise,omitempty"`
}

// join asks the server to accept an identity, and stores the receipt in it. It may be repeated.
func (s server) join(ctx context.Context, id *identity, joinToken string, wanted joinRequest) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	body, err := json.Marshal(wanted)
	if err != nil {
		return err
	}
	const url = "https://" + transport.InternalName + "/coracle/join"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + joinToken}, "Content-Type": {"application/json"}}
	conn, err := s.dial(ctx, id)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	response, err := exchange(conn, request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusCreated {
		return transport.ErrorFromResponse(response)
	}
	var reply struct{ Receipt string }
	_ = json.NewDecoder(io.LimitReader(response.Body, maxMessageBytes)).Decode(&reply) // the socket brings a receipt too
	id.Receipt = reply.Receipt
	return nil
}

// isUnknownBoard tells a server that has never heard of the board, as after a restore, from one that has revoked it.
func isUnknownBoard(refusal error) bool { return apierrors.ReasonForError(refusal) == "UnknownBoard" }

// handshakeOptions is what the agent tells a server about its identity.
type handshakeOptions struct {
	// isConfirmed says that a server has accepted the identity before.
	isConfirmed bool
}

// open returns the board's socket.
func (s server) open(ctx context.Context, id *identity, options handshakeOptions) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	conn, err := s.dial(ctx, id)
	if err != nil {
		return nil, err
	}
	// The dialer does not notice a cancellation while it waits for the reply.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	dialer := websocket.Dialer{NetDialTLSContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }}
	header := http.Header{"Authorization": {"Bearer " + id.Token}, "User-Agent": {userAgent}}
	header.Set("Coracle-Joined", strconv.FormatBool(options.isConfirmed))
	if !strings.ContainsFunc(id.Receipt, unicode.IsControl) { // a damaged one must not spoil the request
		header.Set("Coracle-Receipt", id.Receipt)
	}
	const url = "wss://" + transport.InternalName + "/coracle/agent"
	socket, response, err := dialer.DialContext(ctx, url, header) //nolint:bodyclose // it is in memory
	if err != nil && response != nil {
		err = transport.ErrorFromResponse(response)
	}
	return socket, err
}
