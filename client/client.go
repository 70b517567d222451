// Package client reads, writes and watches the objects of a Coracle server.
//
// A refusal by the server is a *StatusError of k8s.io/apimachinery/pkg/api/errors, so IsNotFound, IsConflict and the
// like work on it. A Client and its Resources are safe for concurrent use.
//
// Given several servers of one cluster, a client stays with one until that is dead, silent or unavailable, and then tries
// each of the others once. Only a watch tries for longer. A write that may have been applied is never sent again.
package client

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/client/internal/transport"
)

// ErrUnknownOutcome is in the error of a write that may have been applied: the connection or the context ended after
// it was sent, or the server could not tell. Read the object before writing it again.
var ErrUnknownOutcome = transport.ErrUnknownOutcome

// Client talks to one cluster as one user. Making one opens no connection.
type Client struct{ transport *transport.Client }

// Config describes the servers and a user without a kubeconfig.
type Config struct {
	// URL is as in "https://hub.local:6443".
	URL string
	// URLs are more servers of the same cluster, to be tried in this order. With these, URL may be empty.
	URLs []string
	// CA holds the PEM certificates to trust. The default is the system's.
	CA []byte
	// ServerName is the name that the server's certificate must have. The default is the URL's host.
	ServerName string
	// Token is a bearer token.
	Token string
	// Certificate and Key, in PEM, are a client certificate.
	Certificate, Key []byte
}

// New makes a client from a Config.
func New(config Config) (*Client, error) { return newClient(transport.New(transport.Config(config))) }

// Load makes a client from the current context of a kubeconfig file.
// With an empty path it merges the files that KUBECONFIG names, or else reads ~/.kube/config.
func Load(path string) (*Client, error) { return newClient(transport.Load(path, "")) }

// FromKubeconfig is Load for the content of a file. Paths in it are relative to the working directory.
func FromKubeconfig(content []byte) (*Client, error) { return newClient(transport.Parse(content)) }

func newClient(t *transport.Client, err error) (*Client, error) {
	if err != nil {
		return nil, err
	}
	return &Client{transport: t}, nil
}

// Namespace returns the namespace of the kubeconfig's context, or "default".
func (c *Client) Namespace() string { return c.transport.Namespace() }

// CloseIdleConnections closes the connections that are kept for later requests. The client stays usable.
func (c *Client) CloseIdleConnections() { c.transport.CloseIdleConnections() }

// Nodes returns the Nodes.
func (c *Client) Nodes() *Resource[corev1.Node] {
	return For[corev1.Node](c, corev1.SchemeGroupVersion.WithResource("nodes"), "")
}

// Endpoints returns the Endpoints of a namespace, or with "" of all.
func (c *Client) Endpoints(namespace string) *Resource[corev1.Endpoints] {
	endpoints := For[corev1.Endpoints](c, corev1.SchemeGroupVersion.WithResource("endpoints"), namespace)
	endpoints.needsNamespace = true
	return endpoints
}
