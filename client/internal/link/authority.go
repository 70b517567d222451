package link

import (
	"context"
	"crypto/x509"
	"errors"
	"net/url"
)

// InternalName is the name under which a server shows a certificate from its own CA, at any address.
const InternalName = "coracle.internal"

// Authority returns the server's own CA, which must be among those that the link trusts. It sends no token.
func (l *Link) Authority(ctx context.Context) (*x509.Certificate, error) {
	transport := l.transport.Clone()
	defer transport.CloseIdleConnections()
	if l.servers[0].Scheme != "https" || transport.TLSClientConfig == nil || l.config.Insecure {
		return nil, errors.New("the kubeconfig does not verify the server by a CA")
	}
	transport.TLSClientConfig.ServerName = InternalName
	return inTurn(ctx, l, func(server *url.URL) (*x509.Certificate, error) {
		response, err := send(ctx, transport, server, Request{Path: "/livez"})
		if err != nil {
			return nil, err
		}
		chain := response.TLS.VerifiedChains[0]
		return chain[len(chain)-1], response.Body.Close()
	})
}
