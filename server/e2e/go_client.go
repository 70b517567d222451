package e2e

import (
	"context"
	"iter"
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/client"
)

// DeadURL refuses connections.
const DeadURL = "https://127.0.0.1:1"

// FrozenURL returns a URL that accepts connections and never answers, as the kernel does for a process that has been stopped.
func FrozenURL(t *testing.T) string {
	listener := Must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return "https://" + listener.Addr().String()
}

// URL returns the server's URL through the link.
func (l *FaultyLink) URL() string { return "https://" + l.Address }

// ClientAt returns a Go client with this caller's token, for one or more servers.
func (c *Cluster) ClientAt(urls ...string) *client.Client {
	via := Must(client.New(client.Config{URL: urls[0], URLs: urls[1:], CA: c.Config.CAData, Token: c.Config.BearerToken}))
	c.T.Cleanup(via.CloseIdleConnections)
	return via
}

// NodeWatch is a watch of the Go client that advances only when asked, so a test decides what happens between two events.
type NodeWatch struct {
	t    *testing.T
	Next func() (client.Event[corev1.Node], error, bool)
}

// WatchNodes starts a watch with progress events.
func WatchNodes(t *testing.T, via *client.Client, options client.WatchOptions) NodeWatch {
	ctx, cancel := context.WithTimeout(t.Context(), Timeout)
	options.Progress = true
	next, stop := iter.Pull2(via.Nodes().Watch(ctx, options))
	t.Cleanup(cancel)
	t.Cleanup(stop)
	return NodeWatch{t, next}
}

// Expect takes events such as "ADDED a", passing over the bookmarks that it does not ask for.
func (w NodeWatch) Expect(events ...string) (last client.Event[corev1.Node]) {
	w.t.Helper()
	for len(events) > 0 {
		var err error
		last, err, _ = w.Next()
		Check(w.t, err)
		got := string(last.Type)
		if last.Object != nil {
			got += " " + last.Object.Name
		}
		if last.Type != client.Bookmark || got == events[0] {
			Equal(w.t, "event", got, events[0])
			events = events[1:]
		}
	}
	return last
}
