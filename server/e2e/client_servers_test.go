package e2e

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/client"
	"github.com/coracle/coracle/server"
)

// In these tests, links to one server stand for the servers of a cluster.

const deadURL = "https://127.0.0.1:1"

// frozenURL takes connections, as the kernel does for a process that has been stopped.
func frozenURL(t *testing.T) string {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	return "https://" + listener.Addr().String()
}

func (l *poorLink) url() string { return "https://" + l.address }

func (c *cluster) clientAt(urls ...string) *client.Client {
	via := must(client.New(client.Config{URL: urls[0], URLs: urls[1:], CA: c.config.CAData, Token: c.config.BearerToken}))
	c.t.Cleanup(via.CloseIdleConnections)
	return via
}

func TestTheClientsWatchGoesOnAtAnotherServer(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	first, second := c.behindPoorLink(), c.behindPoorLink()
	c.create(nodes, named("a"))
	w := watchNodes(t, c.clientAt(deadURL, first.url(), second.url(), c.config.Host), client.WatchOptions{PingInterval: time.Second})
	w.expect("ADDED a", "BOOKMARK", "CONNECTED")

	first.cut()
	c.create(nodes, named("b"))
	w.expect("DISCONNECTED", "CONNECTED", "ADDED b")

	second.silences.Add(1)
	c.remove(nodes + "/a")
	w.expect("DISCONNECTED", "CONNECTED", "DELETED a")
	second.cut() // the watch has left it
	c.create(nodes, named("c"))
	w.expect("ADDED c")
}

func TestTheClientLeavesAServerThatFallsSilent(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	first := c.behindPoorLink()
	writer, reader := c.clientAt(first.url(), c.config.Host).Nodes(), c.clientAt(first.url(), c.config.Host).Nodes()
	must(writer.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}))
	must(reader.Get(t.Context(), "a"))
	first.silences.Add(1)
	deleted := make(chan error)
	go func() { deleted <- writer.Delete(t.Context(), "a", metav1.DeleteOptions{}) }()
	must(reader.Get(t.Context(), "a"))
	equal(t, "the outcome is unknown", errors.Is(<-deleted, client.ErrUnknownOutcome), true)
	must(writer.Get(t.Context(), "a"))
}

func TestCommandsAndKubeconfigsTakeSeveralServers(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	link, o := c.behindPoorLink(), c.operator()
	servers := fmt.Sprintf(" --server %s,%s --server %s", deadURL, link.url(), c.config.Host)
	o.joinToken(servers)
	kubeconfig, _ := o.run("token create --user u --role cluster-admin -o kubeconfig" + servers)
	equal(t, "what kubectl uses", connect(t, []byte(kubeconfig)).config.Host, deadURL)
	link.cut()
	must(clientFor(t, kubeconfig).Nodes().List(t.Context(), client.ListOptions{}))
	several := operator{t, writeFile(t, kubeconfig)}
	several.run("token list")

	several.fails("token list --server "+deadURL+","+link.url(), "no server is available")
	several.fails("token list --server=", "--server is empty")
	several.fails("token list --server http://127.0.0.1:1", "https://HOST:PORT")
	for spoiled, saying := range map[string]string{"http://127.0.0.1:1": "https://HOST:PORT", "[]": "extension"} {
		operator{t, writeFile(t, strings.Replace(kubeconfig, link.url(), spoiled, 1))}.fails("token list", saying)
	}
}

func (b binary) testAgentMoves(t *testing.T) {
	c, stranger := start(t, server.Config{NodeGracePeriod: shortGrace}), start(t, server.Config{})
	first, second := c.behindPoorLink(), c.behindPoorLink()
	token := c.operator().joinToken("")
	env, _ := agentSettings(t, strings.Join([]string{stranger.config.Host, deadURL, frozenURL(t), first.url(), second.url(), c.config.Host}, ", "))
	b.agent(t, env, "--token", token, "--server", stranger.config.Host, "--server", stranger.behindPoorLink().url()).ends(1, "is not the one that the token pins")

	a := b.agent(t, env, "--token", token)
	a.log.await(t, "msg=connected server="+first.address)
	c.awaitReadiness("board-1", corev1.ConditionTrue)
	first.cut()
	a.log.await(t, "connected again\" server="+second.address)
	second.silences.Add(1)
	a.log.await(t, "silent for 1.5s")
	a.log.await(t, "connected again\" server="+c.address())
	c.awaitReadiness("board-1", corev1.ConditionTrue)
}
