package e2e

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
)

// nodeWatch advances only when asked, so a test decides what happens between two events.
type nodeWatch struct {
	t    *testing.T
	next func() (client.Event[corev1.Node], error, bool)
}

func watchNodes(t *testing.T, via *client.Client, options client.WatchOptions) nodeWatch {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	options.Progress = true
	next, stop := iter.Pull2(via.Nodes().Watch(ctx, options))
	t.Cleanup(cancel)
	t.Cleanup(stop)
	return nodeWatch{t, next}
}

// expect takes events such as "ADDED a", passing over the bookmarks that it does not ask for.
func (w nodeWatch) expect(events ...string) (last client.Event[corev1.Node]) {
	w.t.Helper()
	for len(events) > 0 {
		var err error
		last, err, _ = w.next()
		check(w.t, err)
		got := string(last.Type)
		if last.Object != nil {
			got += " " + last.Object.Name
		}
		if last.Type != client.Bookmark || got == events[0] {
			equal(w.t, "event", got, events[0])
			events = events[1:]
		}
	}
	return last
}

func zonedNode(name, zone string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"zone":%q}}}`, name, zone)
}

// compactAll drops the history of everything that has been written so far.
func (c *cluster) compactAll() {
	mark := c.create(configMaps, `{"metadata":{"generateName":"mark-"}}`)
	c.remove(configMaps + "/" + mark.Metadata.Name)
	c.awaitCompacted(mark.version())
}

func TestTheClientsWatchGoesOnAfterARestartAndACut(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	link := c.behindPoorLink()
	c.create(nodes, zonedNode("a", "east"))
	c.create(nodes, zonedNode("elsewhere", "west"))
	c.create(nodes, zonedNode("unwanted", "east"))
	w := watchNodes(t, clientFor(t, link.kubeconfig(c)), client.WatchOptions{LabelSelector: "zone=east", FieldSelector: "metadata.name!=unwanted"})
	equal(t, "version to resume from before the list is whole", w.expect("ADDED a").ResourceVersion, "")
	w.expect("BOOKMARK", "CONNECTED")

	c.stop()
	w.expect("DISCONNECTED")
	config.Listen = c.address()
	c = start(t, config)
	c.create(nodes, zonedNode("b", "east"))
	c.remove(nodes + "/b")
	w.expect("CONNECTED", "ADDED b", "DELETED b")

	link.cut()
	w.expect("DISCONNECTED")
	moved := c.patch(nodes+"/a", zonedNode("a", "west"))
	link.isDown.Store(false)
	equal(t, "version", w.expect("CONNECTED", "DELETED a").ResourceVersion, moved.version())
}

func TestTheClientsWatchReportsTheDifferenceAfterCompaction(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"the present", "a version"} {
		t.Run("from "+from, func(t *testing.T) {
			t.Parallel()
			config := server.Config{DataDir: t.TempDir()}
			c := start(t, config)
			for _, name := range []string{"changed", "gone", "remade", "same"} {
				c.create(nodes, zonedNode(name, "east"))
			}
			var w nodeWatch
			if via := c.client(); from == "a version" {
				w = watchNodes(t, via, client.WatchOptions{ResourceVersion: c.get(nodes).version()})
			} else {
				w = watchNodes(t, via, client.WatchOptions{})
				w.expect("ADDED changed", "ADDED gone", "ADDED remade", "ADDED same")
			}
			w.expect("CONNECTED")
			c.stop()
			w.expect("DISCONNECTED")

			config.Listen, config.HistoryAge = c.address(), 50*time.Millisecond
			c = start(t, config)
			c.patch(nodes+"/changed", zonedNode("changed", "west"))
			c.remove(nodes + "/gone")
			c.remove(nodes + "/remade")
			c.create(nodes, named("remade"))
			c.create(nodes, named("new"))
			c.compactAll()
			equal(t, "last known state", w.expect("CONNECTED", "DELETED gone").Object.Labels["zone"], "east")
			w.expect("DELETED remade", "MODIFIED changed", "ADDED new", "ADDED remade", "BOOKMARK")
			c.remove(nodes + "/same")
			w.expect("DELETED same")
		})
	}
}

func TestTheClientsWatchSaysWhenItsVersionIsUnusable(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{HistoryAge: 50 * time.Millisecond})
	old := c.create(nodes, named("a")).version()
	c.compactAll()
	for _, version := range []string{old, "999999999999"} {
		watchNodes(t, c.client(), client.WatchOptions{ResourceVersion: version}).expect("CONNECTED", "RESET", "ADDED a", "BOOKMARK")
	}
}

func TestTheClientsWatchNoticesASilentLink(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{PingInterval: time.Hour})
	link := c.behindPoorLink()
	w := watchNodes(t, clientFor(t, link.kubeconfig(c)), client.WatchOptions{PingInterval: time.Second})
	w.expect("CONNECTED")
	link.silences.Add(1)
	c.create(nodes, named("a"))
	equal(t, "the cause is silence", errors.Is(w.expect("DISCONNECTED").Cause, os.ErrDeadlineExceeded), true)
	w.expect("CONNECTED", "ADDED a")
}

func TestTheClientsWatchOutlivesTheServersTimeout(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{MinRequestTimeout: 20 * time.Millisecond})
	w := watchNodes(t, c.client(), client.WatchOptions{})
	w.expect("CONNECTED", "BOOKMARK", "BOOKMARK") // each connection ends with one
	c.create(nodes, named("a"))
	w.expect("ADDED a")
}

func TestTheClientsWatchEndsWithAPermanentError(t *testing.T) {
	t.Parallel()
	c, other := start(t, server.Config{}), start(t, server.Config{})
	version := c.create(nodes, named("a")).version()
	stranger := clientFor(t, strings.Replace(string(c.server.Kubeconfig()), c.config.BearerToken, "wrong", 1))
	misled := clientFor(t, strings.Replace(string(other.server.Kubeconfig()), other.address(), c.address(), 1))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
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
	equal(t, "a bad token", apierrors.IsUnauthorized(ending(stranger, client.WatchOptions{})), true)
	equal(t, "a bad token on the socket", apierrors.IsUnauthorized(ending(stranger, client.WatchOptions{ResourceVersion: version})), true)
	equal(t, "a bad selector", apierrors.IsBadRequest(ending(c.client(), client.WatchOptions{LabelSelector: "a b"})), true)
	equal(t, "another's CA", strings.Contains(ending(misled, client.WatchOptions{}).Error(), "certificate"), true)
	equal(t, "a cancellation", errors.Is(ending(c.client(), client.WatchOptions{}), context.Canceled), true)
}
