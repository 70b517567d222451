//go:build faults

package faults

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// agentNetwork is a server and an agent, each in a network namespace of its own, with a cable between them.
type agentNetwork struct {
	*e2e.Cluster
	agent      *e2e.Background
	hub, field host
}

// newAgentNetwork leaves the agent with no network. The server is at 198.51.100.1.
func newAgentNetwork(t *testing.T, b e2e.Binary, grace string, agentFlags ...string) agentNetwork {
	machine := newBoard(t, b, "--listen", ":6443", "--node-grace-period", grace)
	serving := machine.serve(startOptions{namespaces: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS})
	serving.serves()
	p := agentNetwork{Cluster: machine.connect(), hub: hostOf(serving)}
	p.hub.ip("link set lo up")
	p.HTTP.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		err = p.hub.inside(func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, "127.0.0.1:6443")
			return err
		})
		return conn, err
	}
	token := runTool(t, "nsenter", fmt.Sprint("--target=", serving.process.Pid), "--net", "sh", "-c",
		`"$0" token create --join --advertise mqtt,web --kubeconfig "$1/admin.kubeconfig" 2>/dev/null`, string(b), machine.dir)
	env, _ := e2e.AgentSettings(t, "https://198.51.100.1:6443")
	command := b.Command(t, env, append([]string{"agent", "--token", token}, agentFlags...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS}
	p.agent = e2e.RunInBackground(t, command)
	p.field = hostOf(&program{t: t, process: command.Process})
	p.agent.Log.Await(t, "network is unreachable")
	p.field.ip("link set lo up")
	p.hub.ip(fmt.Sprint("link add port type veth peer name eth0 netns ", command.Process.Pid))
	p.hub.ip("link add switch type bridge")
	p.hub.ip("address add 198.51.100.1/24 dev switch")
	p.hub.ip("link set port master switch addrgenmode none up")
	p.hub.ip("link set switch addrgenmode none up")
	p.field.ip("link set eth0 addrgenmode none up")
	return p
}

func (p agentNetwork) listen(address string) (listener net.Listener) {
	e2e.Check(p.T, p.field.inside(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(p.T.Context(), "tcp4", address)
		return err
	}))
	p.T.Cleanup(func() { listener.Close() })
	return listener
}

func (p agentNetwork) awaitService(name, want string) {
	p.T.Helper()
	e2e.Eventually(p.T, fmt.Sprintf("%s is %q", name, want), func() bool {
		got := ""
		for _, subset := range e2e.DecodedAt[corev1.Endpoints](p.Cluster, "/api/v1/namespaces/default/endpoints/"+name).Subsets {
			for _, address := range subset.Addresses {
				got += fmt.Sprintf("ready at %s:%d", address.IP, subset.Ports[0].Port)
			}
			for _, address := range subset.NotReadyAddresses {
				got += fmt.Sprintf("down at %s:%d", address.IP, subset.Ports[0].Port)
			}
		}
		return got == want
	})
}

func (p agentNetwork) awaitAddresses(want string) {
	p.T.Helper()
	e2e.Eventually(p.T, "the Node's addresses are "+want, func() bool {
		var got []string
		for _, address := range e2e.DecodedAt[corev1.Node](p.Cluster, e2e.Nodes+"/board-1").Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				got = append(got, address.Address)
			}
		}
		return strings.Join(got, " ") == want
	})
}

func testAgentsNetwork(t *testing.T) {
	b := e2e.Build(t)
	p := newAgentNetwork(t, b, "3s", "--advertise", "mqtt=1883")
	p.listen(":1883")
	p.field.ip("address add 198.51.100.7/24 dev eth0")
	p.awaitService("mqtt", "ready at 198.51.100.7:1883")

	p.hub.ip("link set port nomaster") // both ends keep their link, and hear nothing
	p.AwaitReadiness("board-1", corev1.ConditionUnknown)
	p.awaitService("mqtt", "down at 198.51.100.7:1883")
	p.agent.Log.Await(t, "the server has been silent")
	p.hub.ip("link set port master switch")
	p.AwaitReadiness("board-1", corev1.ConditionTrue)
	p.awaitService("mqtt", "ready at 198.51.100.7:1883")

	p.field.ip("address del 198.51.100.7/24 dev eth0")
	p.field.ip("address add 198.51.100.8/24 dev eth0")
	p.agent.Log.Await(t, "has lost the address 198.51.100.7")
	p.awaitService("mqtt", "ready at 198.51.100.8:1883")

	e2e.Check(t, p.field.inside(func() error { return os.WriteFile("/proc/sys/net/ipv6/conf/eth0/use_tempaddr", []byte("2"), 0) }))
	p.field.ip("link add docker0 type veth peer name vpn")
	p.field.ip("link set docker0 up")
	p.field.ip("link set vpn up")
	p.field.ip("address add 172.17.0.1/16 dev docker0")
	p.field.ip("address add 169.254.0.8/16 dev eth0")
	p.field.ip("address add 2001:db8::8/64 dev eth0 nodad mngtmpaddr")
	e2e.Eventually(t, "there is a temporary address", func() bool {
		return runTool(t, "nsenter", fmt.Sprint("--target=", p.agent.Command.Process.Pid), "--net", "ip",
			"-6", "address", "show", "temporary", "-tentative") != ""
	})
	p.field.ip("address add 10.0.0.8 peer 10.0.0.1 dev vpn")
	p.awaitAddresses("198.51.100.8 10.0.0.8 2001:db8::8")
	p.field.ip("link set docker0 down")
	p.awaitAddresses("198.51.100.8 2001:db8::8")
	p.agent.Stop()
}

func testAgentsServices(t *testing.T) {
	b := e2e.Build(t)
	p := newAgentNetwork(t, b, "15s", "--advertise", "mqtt=1883,web=8080/healthz", "--check-interval",
		"100ms", "--advertise-address", "203.0.113.0/24")
	var isIll atomic.Bool
	//nolint:errcheck // it ends with its listener
	go http.Serve(p.listen(":8080"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isIll.Load() || r.URL.Path != "/healthz" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	private := p.listen("127.0.0.1:1883")
	p.field.ip("address add 198.51.100.7/24 dev eth0")
	p.agent.Log.Await(t, "nothing is advertised")
	p.AwaitReadiness("board-1", corev1.ConditionTrue)

	p.field.ip("address add 203.0.113.7/24 dev eth0")
	p.awaitService("web", "ready at 203.0.113.7:8080")
	p.awaitService("mqtt", "down at 203.0.113.7:1883")
	p.agent.Log.Await(t, "service=mqtt.*answers on loopback")
	e2e.Check(t, private.Close())
	public := p.listen(":1883")
	isIll.Store(true)
	p.awaitService("mqtt", "ready at 203.0.113.7:1883")
	p.awaitService("web", "down at 203.0.113.7:8080")
	e2e.Check(t, public.Close())
	isIll.Store(false)
	p.awaitService("mqtt", "down at 203.0.113.7:1883")
	p.awaitService("web", "ready at 203.0.113.7:8080")
	e2e.Equal(t, "lines about web", strings.Count(p.agent.Log.String(), "service=web"), 2)

	p.field.ip("address del 203.0.113.7/24 dev eth0")
	p.awaitService("web", "")
}

// sumFromProc is the sum of the numbers that a pattern finds in one of the agent's files in /proc.
func (p agentNetwork) sumFromProc(file, pattern string) (sum int) {
	content := e2e.Must(os.ReadFile(filepath.Join("/proc", strconv.Itoa(p.agent.Command.Process.Pid), file)))
	for _, number := range regexp.MustCompile(pattern).FindSubmatch(content)[1:] {
		sum += e2e.Must(strconv.Atoi(string(number)))
	}
	return sum
}

// With -v, this prints the agent's costs at the default settings. Each of -rounds lasts for two pings.
func testIdleAgent(t *testing.T) {
	b := e2e.Build(t)
	p := newAgentNetwork(t, b, "15s", "--advertise", "web=8080/")
	checks := make(chan struct{}, 1)
	//nolint:errcheck // it ends with its listener
	go http.Serve(p.listen(":8080"), http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		select {
		case checks <- struct{}{}:
		default:
		}
	}))
	awaitChecks := func(count int) {
		for range count {
			e2e.Eventually(t, "the service is checked", func() bool { return len(checks) > 0 })
			<-checks
		}
	}
	p.field.ip("address add 198.51.100.7/24 dev eth0")
	p.awaitService("web", "ready at 198.51.100.7:8080")
	awaitChecks(2)
	const bytes, packets = `eth0: *(\d+)(?: +\d+){7} +(\d+)`, `eth0: *\d+ +(\d+)(?: +\d+){7} +(\d+)`
	state := func() string {
		return fmt.Sprint(p.Get(e2e.Nodes).Version(), p.sumFromProc("io", `\nwrite_bytes: (\d+)`), p.agent.Log)
	}
	before, bytesBefore, packetsBefore, since := state(), p.sumFromProc("net/dev", bytes), p.sumFromProc("net/dev", packets), time.Now()
	awaitChecks(2 * *faultRounds)
	e2e.Equal(t, "the server's revision, the agent's writes and its log", state(), before)
	perDay := float64(24*time.Hour) / float64(time.Since(since))
	t.Logf("a day: %.0f bytes in %.0f Ethernet frames; memory: %d KiB resident, of which %d KiB is anonymous",
		float64(p.sumFromProc("net/dev", bytes)-bytesBefore)*perDay, float64(p.sumFromProc("net/dev", packets)-packetsBefore)*perDay,
		p.sumFromProc("status", `VmRSS:\s*(\d+)`), p.sumFromProc("status", `RssAnon:\s*(\d+)`))
}

func testCutInJoin(t *testing.T) {
	b := e2e.Build(t)
	c, board := e2e.Start(t, server.Config{}), newBoard(t, b)
	var name, token string
	run := func(how startOptions) *program {
		p := board.start(how, "agent", "--server", c.Config.Host, "--data-dir", board.dir, "--name", name, "--token", token)
		e2e.Eventually(t, "the agent connects", func() bool { return p.hasEnded() || strings.Contains(p.output(), "msg=connected") })
		return p
	}
	joins := 0
	board.cutAtEachStep(func(how startOptions) *program {
		e2e.Check(t, os.RemoveAll(filepath.Dir(board.dir)))
		board.disk.sync()
		joins++
		name, token = fmt.Sprint("board-", joins), c.CLI().JoinToken("")
		return run(how)
	}, func(bool) {
		if e2e.DecodedAt[corev1.Node](c, e2e.Nodes+"/"+name).Name != "" {
			c.CLI().Run("token revoke " + token)
		}
		p := run(startOptions{})
		e2e.Equal(t, "the agent has given up with "+p.output(), p.hasEnded(), false)
		c.AwaitReadiness(name, corev1.ConditionTrue)
		p.stop()
	})

	const nobody = 65534
	e2e.Check(t, os.Remove(board.dir+"/identity.json"))
	e2e.Check(t, os.Chown(board.dir, nobody, nobody))
	name, token = "by-hand", c.CLI().JoinToken("")
	run(startOptions{}).stop()
	e2e.Equal(t, "the owner of an identity that root has made",
		e2e.Must(os.Stat(board.dir+"/identity.json")).Sys().(*syscall.Stat_t).Uid, nobody)
}
