package server

import (
	"context"
	"crypto/tls"
	"net"
)

// startTLS sets up the serving certificate, and the kubeconfig that trusts it.
func (s *Server) startTLS(_ context.Context, p *parts) (*tls.Config, error) {
	s.kubeconfig = p.identity.Kubeconfig(s.url)
	host, _, _ := net.SplitHostPort(p.config.Listen) // Listen has parsed it
	certificate, err := p.identity.ServingCertificate(host)
	if err == nil && p.dir != nil {
		// Whoever finds the server ready goes straight for this file.
		err = p.identity.SaveKubeconfig(p.dir, s.url)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, DynamicRecordSizingDisabled: true}, err
}
