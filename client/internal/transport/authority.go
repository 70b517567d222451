package transport

import (
	"context"
	"crypto/x509"
	"errors"
	"net/url"
)

// InternalName is the name under which a server shows a certificate from its own CA, at any address.
const InternalName = "coracle.internal"

// Authority returns the server's own CA, which must be among those that the client trusts. It sends no token.
func (c *Client) Authority(ctx context.Context) (*x509.Certificate, error) {
	transport := c.transport.Clone()
	defer transport.CloseIdleConnections()
	if c.servers[0].Scheme != "https" || transport.TLSClientConfig == nil || c.config.Insecure {
		return nil, errors.New("the kubeconfig does not verify the server by a CA")
	}
	transport.TLSClientConfig.ServerName = InternalName
	return tryEachServer(ctx, c, func(server *url.URL) (*x509.Certificate, error) {
		response, err := send(ctx, transport, server, Request{Path: "/livez"})
		if err != nil {
			return nil, err
		}
		chain := response.TLS.VerifiedChains[0]
		return chain[len(chain)-1], response.Body.Close()
	})
}
