package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/coracle/coracle/server/internal/credentials"
	"github.com/coracle/coracle/server/internal/datadir"
)

// kubeconfigRetry is the time between attempts to write a kubeconfig that the disk refused.
const kubeconfigRetry = 5 * time.Second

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
	s.kubeconfig = p.identity.Kubeconfig(s.url)
	if p.dir != nil {
		// Whoever finds the server ready goes straight for this file.
		s.saveKubeconfig(ctx, p)
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true, Time: p.config.Now,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			if settings.own != nil && !strings.EqualFold(hello.ServerName, credentials.InternalName) {
				return settings.own.Certificate(), nil
			}
			return issuer.Certificate(hello.Conn.LocalAddr().(*net.TCPAddr).AddrPort().Addr())
		},
	}, nil
}

// saveKubeconfig does not stop the start, because a server on a full disk is needed to make room.
func (s *Server) saveKubeconfig(ctx context.Context, p *parts) {
	err := p.identity.SaveKubeconfig(p.dir, s.url)
	if err == nil {
		return
	}
	p.config.Logger.Warn("the kubeconfig could not be brought up to date; it will be tried again",
		"file", p.dir.Path(datadir.Kubeconfig), "server", s.url, "error", err)
	s.run(ctx, func(ctx context.Context) error {
		for {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(kubeconfigRetry):
			}
			if p.identity.SaveKubeconfig(p.dir, s.url) == nil {
				return nil
			}
		}
	})
}
