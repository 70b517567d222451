package link

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
)

// InternalName is the name under which a server shows a certificate from its own CA, at any address.
const InternalName = "coracle.internal"

// Authority returns the server's own CA, which must be among those that the link trusts. It sends no token.
func (l *Link) Authority(ctx context.Context) (*x509.Certificate, error) {
	transport := l.transport.Clone()
	defer transport.CloseIdleConnections()
	if l.base.Scheme != "https" || transport.TLSClientConfig == nil || l.config.Insecure {
		return nil, errors.New("the kubeconfig does not verify the server by a CA")
	}
	transport.TLSClientConfig.ServerName = InternalName
	request, err := l.newRequest(ctx, Request{Path: "/livez"})
	if err != nil {
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("reaching %s: %w", l.base, err)
	}
	chain := response.TLS.VerifiedChains[0]
	return chain[len(chain)-1], response.Body.Close()
}
