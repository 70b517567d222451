package clients

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// In these tests, links to one server stand for the servers of a cluster.

func TestTheClientsWatchGoesOnAtAnotherServer(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	first, second := c.BehindFaultyLink(), c.BehindFaultyLink()
	c.Create(e2e.Nodes, e2e.Named("a"))
	w := e2e.WatchNodes(t, c.ClientAt(e2e.DeadURL, first.URL(), second.URL(), c.Config.Host),
		client.WatchOptions{PingInterval: time.Second})
	w.Expect("ADDED a", "BOOKMARK", "CONNECTED")

	first.Cut()
	c.Create(e2e.Nodes, e2e.Named("b"))
	w.Expect("DISCONNECTED", "CONNECTED", "ADDED b")

	second.Silences.Add(1)
	c.Delete(e2e.Nodes + "/a")
	w.Expect("DISCONNECTED", "CONNECTED", "DELETED a")
	second.Cut() // the watch has left it
	c.Create(e2e.Nodes, e2e.Named("c"))
	w.Expect("ADDED c")
}

func TestTheClientLeavesAServerThatFallsSilent(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	first := c.BehindFaultyLink()
	writer, reader := c.ClientAt(first.URL(), c.Config.Host).Nodes(), c.ClientAt(first.URL(), c.Config.Host).Nodes()
	e2e.Must(writer.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
	e2e.Must(reader.Get(t.Context(), "a"))
	first.Silences.Add(1)
	deleted := make(chan error)
	go func() { deleted <- writer.Delete(t.Context(), "a", metav1.DeleteOptions{}) }()
	e2e.Must(reader.Get(t.Context(), "a"))
	e2e.Equal(t, "the outcome is unknown", errors.Is(<-deleted, client.ErrUnknownOutcome), true)
	e2e.Must(writer.Get(t.Context(), "a"))
}

func TestCommandsAndKubeconfigsTakeSeveralServers(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	link, o := c.BehindFaultyLink(), c.CLI()
	servers := fmt.Sprintf(" --server %s,%s --server %s", e2e.DeadURL, link.URL(), c.Config.Host)
	o.JoinToken(servers)
	kubeconfig, _ := o.Run("token create --user u --role cluster-admin -o kubeconfig" + servers)
	e2e.Equal(t, "what kubectl uses", e2e.Connect(t, []byte(kubeconfig)).Config.Host, e2e.DeadURL)
	link.Cut()
	e2e.Must(clientFor(t, kubeconfig).Nodes().List(t.Context(), client.ListOptions{}))
	several := e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, kubeconfig)}
	several.Run("token list")

	several.Fails("token list --server "+e2e.DeadURL+","+link.URL(), "no server is available")
	several.Fails("token list --server=", "--server is empty")
	several.Fails("token list --server http://127.0.0.1:1", "https://HOST:PORT")
	for spoiled, saying := range map[string]string{"http://127.0.0.1:1": "https://HOST:PORT", "[]": "extension"} {
		e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, strings.Replace(kubeconfig, link.URL(), spoiled, 1))}.Fails("token list", saying)
	}
}
