package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/coracle/coracle/server/internal/credentials"
)

// tlsSettings are the settings for TLS, checked.
type tlsSettings struct {
	hosts []string
	own   *credentials.Pair // nil unless the user has one
}

func readTLSSettings(config *Config) (settings tlsSettings, err error) {
	for _, name := range config.TLSNames {
		host, err := credentials.ParseHost(name)
		if err != nil {
			return settings, fmt.Errorf("tls-san: %w", err)
		}
		settings.hosts = append(settings.hosts, host)
	}
	listenHost, _, _ := net.SplitHostPort(config.Listen) // listening reports a bad one
	if host, err := credentials.ParseHost(listenHost); err == nil {
		settings.hosts = append(settings.hosts, host)
	}
	switch {
	case (config.TLSCertFile == "") != (config.TLSKeyFile == ""):
		return settings, errors.New("set both tls-cert-file and tls-key-file, or neither")
	case config.TLSCertFile != "":
		if settings.own, err = credentials.LoadPair(config.TLSCertFile, config.TLSKeyFile, config.Logger); err != nil {
			return settings, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
		}
	}
	return settings, nil
}

// startTLS sets up the serving certificate, and the kubeconfig that trusts it.
func (s *Server) startTLS(ctx context.Context, p *parts) (*tls.Config, error) {
	settings := p.tls
	issuer, err := p.identity.NewIssuer(settings.hosts)
	if err != nil {
		return nil, err
	}
	s.keepAdminFiles(ctx, p)
	security := &tls.Config{
		MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true, Time: p.config.Now,
		// A certificate is judged with each request, since it can be revoked. Browsers offer only those of these authorities.
		ClientAuth: tls.RequestClientCert, ClientCAs: poolOf(p.clientAuthorities),
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			local := hello.Conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr()
			if strings.EqualFold(hello.ServerName, credentials.JoinName) {
				return issuer.Chain(local)
			}
			if settings.own != nil && !strings.EqualFold(hello.ServerName, credentials.InternalName) {
				return settings.own.Certificate(), nil
			}
			return issuer.Certificate(local)
		},
	}
	unasking := security.Clone()
	unasking.ClientAuth, unasking.NextProtos = tls.NoClientCert, []string{"http/1.1"}
	security.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if isBrowserSocket(hello) {
			return unasking, nil
		}
		return nil, nil
	}
	return security, nil
}

// isBrowserSocket knows Chromium's websockets, which fail if they are asked for a certificate before any page from that server was.
// They offer only HTTP/1.1, and like all its connections start with one of RFC 8701's reserved cipher suites.
func isBrowserSocket(hello *tls.ClientHelloInfo) bool {
	const reserved = 0x0a0a
	return len(hello.CipherSuites) > 0 && hello.CipherSuites[0]&0x0f0f == reserved && slices.Equal(hello.SupportedProtos, []string{"http/1.1"})
}
