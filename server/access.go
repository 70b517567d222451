package server

import (
	"context"
	"crypto/x509"
	"fmt"
	"sync"

	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/api"
	"github.com/coracle/coracle/server/internal/credentials"
)

func (s *Server) readAccessSettings(_ context.Context, p *parts) (err error) {
	for _, given := range p.config.CORSAllowedOrigins {
		origin, err := api.ParseOrigin(given)
		if err != nil {
			return fmt.Errorf("cors-allowed-origins: %w", err)
		}
		p.api.AllowedOrigins = append(p.api.AllowedOrigins, origin)
	}
	if file := p.config.ClientCAFile; file != "" {
		if p.clientAuthorities, err = credentials.LoadAuthorities(file); err != nil {
			return fmt.Errorf("client-ca-file: %w", err)
		}
	}
	return nil
}

func (s *Server) startAccess(ctx context.Context, p *parts) error {
	p.clientAuthorities = append(p.clientAuthorities, p.identity.Authority())
	p.api.Access = access.New(authn.Options{
		Runtime: p.runtime, AdminToken: p.identity.AdminToken(), ClientAuthorities: p.clientAuthorities,
		SigningKey: sync.OnceValues(p.identity.SigningKey),
	})
	p.registry.ReviewAccessWith(p.api.Access.ReviewAccess)
	s.run(ctx, p.api.Access.Run)
	return nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}
