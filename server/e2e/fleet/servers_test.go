//go:build interop

package fleet

import (
	"bufio"
	"context"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/e2e"
)

// serverProcess is one of several servers that share a database. It reaches the database over a link of its own.
type serverProcess struct {
	e2e.Process
	toDatabase *e2e.FaultyLink
}

// startServers starts three servers on one database.
func startServers(t *testing.T, b e2e.Binary, database string, grace time.Duration) (servers []serverProcess) {
	for range 3 {
		via := e2e.Must(url.Parse(database))
		link := e2e.FaultyLinkTo(t, via.Host)
		via.Host = link.Address
		command := b.Command(t, nil, "serve", "--datastore", via.String(), "--data-dir", t.TempDir(), "--node-grace-period", grace.String())
		log := new(e2e.Transcript)
		command.Stderr = log
		lines := bufio.NewScanner(e2e.Must(command.StdoutPipe()))
		e2e.Check(t, command.Start())
		t.Cleanup(func() {
			_ = command.Wait() // it is killed when the test ends
			if t.Failed() || strings.Contains(log.String(), "will be tried again") {
				t.Errorf("the test failed or the fleet complained, and a server logged:\n%s", log)
			}
		})
		var path string
		for path == "" && lines.Scan() {
			_, path, _ = strings.Cut(lines.Text(), "export KUBECONFIG=")
		}
		path = strings.Trim(path, "'")
		servers = append(servers, serverProcess{
			e2e.Process{Cluster: e2e.Connect(t, e2e.Must(os.ReadFile(path))), Command: command, Kubeconfig: path}, link,
		})
	}
	return servers
}

func (s serverProcess) signal(signal syscall.Signal) {
	e2e.Check(s.T, s.Command.Process.Signal(signal))
}

func (s serverProcess) awaitAgents(count int) {
	s.T.Helper()
	e2e.Eventually(s.T, "the server has its agents", func() bool { return int(s.Scrape()["coracle_connected_agents"]) == count })
}

func (s serverProcess) awaitDatabase() { s.AwaitCode(http.StatusOK, "/readyz") }

func urlsOf(servers []serverProcess) (urls []string) {
	for _, s := range servers {
		urls = append(urls, s.Config.Host)
	}
	return urls
}

func startingAt(servers []serverProcess, first int) []serverProcess {
	return slices.Concat(servers[first:], servers[:first])
}

// roamingAgent is a board that moves from server to server as the agent does, but can have any address.
type roamingAgent struct {
	name, report   string
	sockets, pings atomic.Int64
	die            context.CancelFunc
}

func startRoamingAgent(servers []serverProcess, name, report string) *roamingAgent {
	ctx, die := context.WithCancel(servers[0].T.Context())
	r := &roamingAgent{name: name, report: report, die: die}
	go func() {
		for i, delay := 0, time.Duration(0); ctx.Err() == nil; i++ {
			pings := r.pings.Load()
			r.visit(ctx, servers[i%len(servers)])
			if r.pings.Load() > pings {
				delay = 0
			}
			delay = min(max(2*delay, 100*time.Millisecond), 2*time.Second)
			time.Sleep(delay/2 + rand.N(delay/2))
		}
	}()
	return r
}

func (r *roamingAgent) visit(ctx context.Context, s serverProcess) {
	dialer := websocket.Dialer{TLSClientConfig: s.TLS, HandshakeTimeout: 3 * time.Second}
	header := http.Header{"Authorization": {"Bearer secret-of-" + r.name}}
	conn, _, err := dialer.DialContext(ctx, "wss://"+s.Address()+e2e.AgentPath, header) //nolint:bodyclose // it is in memory
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var first struct{ PingSeconds float64 }
	if conn.ReadJSON(&first) != nil || conn.WriteMessage(websocket.TextMessage, []byte(r.report)) != nil {
		return
	}
	r.sockets.Add(1)
	heard := func() error {
		return conn.SetReadDeadline(time.Now().Add(time.Duration(1.5 * first.PingSeconds * float64(time.Second))))
	}
	answer := conn.PingHandler()
	conn.SetPingHandler(func(data string) error {
		r.pings.Add(1)
		_ = heard() // a failure ends the reading too
		return answer(data)
	})
	for err = heard(); err == nil; {
		_, _, err = conn.ReadMessage()
	}
}

// awaitPings waits for pings, three of which make a grace period.
func (r *roamingAgent) awaitPings(t *testing.T, pings int64) {
	t.Helper()
	until := r.pings.Load() + pings
	e2e.Eventually(t, "the pings have come", func() bool { return r.pings.Load() >= until })
}

// changesSince names the objects of a collection that have been written after a revision, once for each write.
func changesSince(c *e2e.Cluster, revision, collection string) string {
	c.T.Helper()
	stream := c.WatchHTTP(collection + "?watch=true&timeoutSeconds=1&resourceVersion=" + revision)
	var names []string
	for e, err := stream.Next(); err == nil; e, err = stream.Next() {
		names = append(names, e.Object.Metadata.Name)
	}
	return strings.Join(names, " ")
}
