package serving

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
)

// TLSOptions are the user's settings. Any may be empty.
type TLSOptions struct {
	// Listen is a HOST:PORT. The serving certificate is for its host, and for Names.
	Listen string
	Names  []string
	// CertFile and KeyFile are served in place of the server's own certificate.
	CertFile, KeyFile string
}

// TLSSettings are TLSOptions that have been checked and read.
type TLSSettings struct {
	hosts    []string
	userPair *credentials.Pair // nil unless the user has one
}

// LoadTLS checks the options and reads their files. The logger hears of a later failure to read them again.
func LoadTLS(options TLSOptions, logger *slog.Logger) (settings TLSSettings, err error) {
	for _, name := range options.Names {
		host, err := credentials.ParseHost(name)
		if err != nil {
			return settings, fmt.Errorf("tls-san: %w", err)
		}
		settings.hosts = append(settings.hosts, host)
	}
	listenHost, _, _ := net.SplitHostPort(options.Listen) // listening reports a bad one
	if host, err := credentials.ParseHost(listenHost); err == nil {
		settings.hosts = append(settings.hosts, host)
	}
	switch {
	case (options.CertFile == "") != (options.KeyFile == ""):
		return settings, errors.New("set both tls-cert-file and tls-key-file, or neither")
	case options.CertFile != "":
		if settings.userPair, err = credentials.LoadPair(options.CertFile, options.KeyFile, logger); err != nil {
			return settings, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
		}
	}
	return settings, nil
}

// Config returns the configuration for a server with this identity, which asks clients for a certificate from one of clientCAs.
func (s TLSSettings) Config(identity *credentials.Identity, clientCAs []*x509.Certificate, now func() time.Time) (*tls.Config, error) {
	issuer, err := identity.NewIssuer(s.hosts)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true, Time: now,
		// A client's certificate is verified with each request and not here, since it can be revoked.
		// The authorities are named all the same, because a browser offers only their certificates.
		ClientAuth: tls.RequestClientCert, ClientCAs: x509.NewCertPool(),
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return s.chooseCertificate(issuer, hello) },
	}
	for _, authority := range clientCAs {
		config.ClientCAs.AddCert(authority)
	}
	withoutClientAuth := config.Clone()
	withoutClientAuth.ClientAuth = tls.NoClientCert
	withoutClientAuth.NextProtos = []string{"http/1.1"}
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if isBrowserSocket(hello) {
			return withoutClientAuth, nil
		}
		return nil, nil
	}
	return config, nil
}

// chooseCertificate serves the user's certificate, if there is one, to all but the clients that ask for a name of Coracle's own.
// Those trust only the cluster's authority. A joining agent is sent the authority's certificate too, since it has only a hash of it.
func (s TLSSettings) chooseCertificate(issuer *credentials.Issuer, hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	local := hello.Conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr()
	switch {
	case strings.EqualFold(hello.ServerName, credentials.JoinName):
		return issuer.Chain(local)
	case s.userPair != nil && !strings.EqualFold(hello.ServerName, credentials.InternalName):
		return s.userPair.Certificate(), nil
	}
	return issuer.Certificate(local)
}

// isBrowserSocket recognises Chromium's websockets, which fail if they are asked for a certificate before any page from that server was.
// They offer only HTTP/1.1, and like all its connections start with one of RFC 8701's reserved cipher suites.
func isBrowserSocket(hello *tls.ClientHelloInfo) bool {
	const reserved = 0x0a0a
	startsReserved := len(hello.CipherSuites) > 0 && hello.CipherSuites[0]&0x0f0f == reserved
	return startsReserved && slices.Equal(hello.SupportedProtos, []string{"http/1.1"})
}
