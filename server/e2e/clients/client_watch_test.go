package clients

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func zonedNode(name, zone string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"zone":%q}}}`, name, zone)
}

// compactAll drops the history of everything that has been written so far.
func compactAll(c *e2e.Cluster) {
	mark := c.Create(e2e.ConfigMaps, `{"metadata":{"generateName":"mark-"}}`)
	c.Delete(e2e.ConfigMaps + "/" + mark.Metadata.Name)
	c.AwaitCompacted(mark.Version())
}

func TestTheClientsWatchGoesOnAfterARestartAndACut(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	link := c.BehindFaultyLink()
	c.Create(e2e.Nodes, zonedNode("a", "east"))
	c.Create(e2e.Nodes, zonedNode("elsewhere", "west"))
	c.Create(e2e.Nodes, zonedNode("unwanted", "east"))
	w := e2e.WatchNodes(t, clientFor(t, link.Kubeconfig(c)), client.WatchOptions{
		LabelSelector: "zone=east", FieldSelector: "metadata.name!=unwanted",
	})
	e2e.Equal(t, "version to resume from before the list is whole", w.Expect("ADDED a").ResourceVersion, "")
	w.Expect("BOOKMARK", "CONNECTED")

	c.Stop()
	w.Expect("DISCONNECTED")
	config.Listen = c.Address()
	c = e2e.Start(t, config)
	c.Create(e2e.Nodes, zonedNode("b", "east"))
	c.Delete(e2e.Nodes + "/b")
	w.Expect("CONNECTED", "ADDED b", "DELETED b")

	link.Cut()
	w.Expect("DISCONNECTED")
	moved := c.Patch(e2e.Nodes+"/a", zonedNode("a", "west"))
	link.IsDown.Store(false)
	e2e.Equal(t, "version", w.Expect("CONNECTED", "DELETED a").ResourceVersion, moved.Version())
}

func TestTheClientsWatchReportsTheDifferenceAfterCompaction(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"the present", "a version"} {
		t.Run("from "+from, func(t *testing.T) {
			t.Parallel()
			config := server.Config{DataDir: t.TempDir()}
			c := e2e.Start(t, config)
			for _, name := range []string{"changed", "gone", "remade", "same"} {
				c.Create(e2e.Nodes, zonedNode(name, "east"))
			}
			var w e2e.NodeWatch
			if via := newClient(c); from == "a version" {
				w = e2e.WatchNodes(t, via, client.WatchOptions{ResourceVersion: c.Get(e2e.Nodes).Version()})
			} else {
				w = e2e.WatchNodes(t, via, client.WatchOptions{})
				w.Expect("ADDED changed", "ADDED gone", "ADDED remade", "ADDED same")
			}
			w.Expect("CONNECTED")
			c.Stop()
			w.Expect("DISCONNECTED")

			config.Listen, config.HistoryAge = c.Address(), 50*time.Millisecond
			c = e2e.Start(t, config)
			c.Patch(e2e.Nodes+"/changed", zonedNode("changed", "west"))
			c.Delete(e2e.Nodes + "/gone")
			c.Delete(e2e.Nodes + "/remade")
			c.Create(e2e.Nodes, e2e.Named("remade"))
			c.Create(e2e.Nodes, e2e.Named("new"))
			compactAll(c)
			e2e.Equal(t, "last known state", w.Expect("CONNECTED", "DELETED gone").Object.Labels["zone"], "east")
			w.Expect("DELETED remade", "MODIFIED changed", "ADDED new", "ADDED remade", "BOOKMARK")
			c.Delete(e2e.Nodes + "/same")
			w.Expect("DELETED same")
		})
	}
}

func TestTheClientsWatchSaysWhenItsVersionIsUnusable(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{HistoryAge: 50 * time.Millisecond})
	old := c.Create(e2e.Nodes, e2e.Named("a")).Version()
	compactAll(c)
	for _, version := range []string{old, "999999999999"} {
		e2e.WatchNodes(t, newClient(c), client.WatchOptions{ResourceVersion: version}).Expect("CONNECTED", "RESET", "ADDED a", "BOOKMARK")
	}
}

func TestTheClientsWatchNoticesASilentLink(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{PingInterval: time.Hour})
	link := c.BehindFaultyLink()
	w := e2e.WatchNodes(t, clientFor(t, link.Kubeconfig(c)), client.WatchOptions{PingInterval: time.Second})
	w.Expect("CONNECTED")
	link.Silences.Add(1)
	c.Create(e2e.Nodes, e2e.Named("a"))
	e2e.Equal(t, "the cause is silence", errors.Is(w.Expect("DISCONNECTED").Cause, os.ErrDeadlineExceeded), true)
	w.Expect("CONNECTED", "ADDED a")
}

func TestTheClientsWatchOutlivesTheServersTimeout(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{MinRequestTimeout: 20 * time.Millisecond})
	w := e2e.WatchNodes(t, newClient(c), client.WatchOptions{})
	w.Expect("CONNECTED", "BOOKMARK", "BOOKMARK") // each connection ends with one
	c.Create(e2e.Nodes, e2e.Named("a"))
	w.Expect("ADDED a")
}

func TestTheClientsWatchEndsWithAPermanentError(t *testing.T) {
	t.Parallel()
	c, other := e2e.Start(t, server.Config{}), e2e.Start(t, server.Config{})
	version := c.Create(e2e.Nodes, e2e.Named("a")).Version()
	stranger := clientFor(t, strings.Replace(string(c.Server.Kubeconfig()), c.Config.BearerToken, "wrong", 1))
	misled := clientFor(t, strings.Replace(string(other.Server.Kubeconfig()), other.Address(), c.Address(), 1))
	ctx, cancel := context.WithTimeout(t.Context(), e2e.Timeout)
	defer cancel()
	ending := func(via *client.Client, options client.WatchOptions) error {
		var errs []error
		for _, err := range via.Nodes().Watch(ctx, options) {
			errs = append(errs, err)
			if err == nil {
				cancel()
			}
		}
		return errors.Join(errs...)
	}
	e2e.Equal(t, "a bad token", apierrors.IsUnauthorized(ending(stranger, client.WatchOptions{})), true)
	e2e.Equal(t, "a bad token on the socket", apierrors.IsUnauthorized(ending(stranger, client.WatchOptions{ResourceVersion: version})),
		true)
	e2e.Equal(t, "a bad selector", apierrors.IsBadRequest(ending(newClient(c), client.WatchOptions{LabelSelector: "a b"})), true)
	e2e.Equal(t, "another's CA", strings.Contains(ending(misled, client.WatchOptions{}).Error(), "certificate"), true)
	e2e.Equal(t, "a cancellation", errors.Is(ending(newClient(c), client.WatchOptions{}), context.Canceled), true)
}
