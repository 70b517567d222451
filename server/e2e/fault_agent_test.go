//go:build faults

package e2e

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
)

// plant is a server and an agent, each in a network namespace of its own, with a cable between them.
type plant struct {
	*cluster
	agent      *agentRun
	hub, field host
}

// newPlant leaves the agent with no network. The server is at 198.51.100.1.
func (b binary) newPlant(t *testing.T, grace string, agentFlags ...string) plant {
	machine := b.newBoard(t, "--listen", ":6443", "--node-grace-period", grace)
	serving := machine.serve(launch{namespaces: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS})
	serving.serves()
	p := plant{cluster: machine.connect(), hub: hostOf(serving)}
	p.hub.ip("link set lo up")
	p.http.Transport.(*http.Transport).DialContext = func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
		err = p.hub.inside(func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, "127.0.0.1:6443")
			return err
		})
		return conn, err
	}
	token := runTool(t, "nsenter", fmt.Sprint("--target=", serving.process.Pid), "--net", "sh", "-c",
		`"$0" token create --join --advertise mqtt,web --kubeconfig "$1/admin.kubeconfig" 2>/dev/null`, string(b), machine.dir)
	env, _ := agentSettings(t, "https://198.51.100.1:6443")
	command := b.command(t, env, append([]string{"agent", "--token", token}, agentFlags...)...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS}
	p.agent = runAgent(t, command)
	p.field = hostOf(&program{t: t, process: command.Process})
	p.agent.log.await(t, "network is unreachable")
	p.field.ip("link set lo up")
	p.hub.ip(fmt.Sprint("link add port type veth peer name eth0 netns ", command.Process.Pid))
	p.hub.ip("link add switch type bridge")
	p.hub.ip("address add 198.51.100.1/24 dev switch")
	p.hub.ip("link set port master switch addrgenmode none up")
	p.hub.ip("link set switch addrgenmode none up")
	p.field.ip("link set eth0 addrgenmode none up")
	return p
}

func (p plant) listen(address string) (listener net.Listener) {
	check(p.t, p.field.inside(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(p.t.Context(), "tcp4", address)
		return err
	}))
	p.t.Cleanup(func() { listener.Close() })
	return listener
}

func (p plant) awaitService(name, want string) {
	p.t.Helper()
	eventually(p.t, fmt.Sprintf("%s is %q", name, want), func() bool {
		got := ""
		for _, subset := range decodedAt[corev1.Endpoints](p.cluster, "/api/v1/namespaces/default/endpoints/"+name).Subsets {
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

func (p plant) awaitAddresses(want string) {
	p.t.Helper()
	eventually(p.t, "the Node's addresses are "+want, func() bool {
		var got []string
		for _, address := range decodedAt[corev1.Node](p.cluster, nodes+"/board-1").Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				got = append(got, address.Address)
			}
		}
		return strings.Join(got, " ") == want
	})
}

func (b binary) testAgentsNetwork(t *testing.T) {
	p := b.newPlant(t, "3s", "--advertise", "mqtt=1883")
	p.listen(":1883")
	p.field.ip("address add 198.51.100.7/24 dev eth0")
	p.awaitService("mqtt", "ready at 198.51.100.7:1883")

	p.hub.ip("link set port nomaster") // both ends keep their link, and hear nothing
	p.awaitReadiness("board-1", corev1.ConditionUnknown)
	p.awaitService("mqtt", "down at 198.51.100.7:1883")
	p.agent.log.await(t, "the server has been silent")
	p.hub.ip("link set port master switch")
	p.awaitReadiness("board-1", corev1.ConditionTrue)
	p.awaitService("mqtt", "ready at 198.51.100.7:1883")

	p.field.ip("address del 198.51.100.7/24 dev eth0")
	p.field.ip("address add 198.51.100.8/24 dev eth0")
	p.agent.log.await(t, "has lost the address 198.51.100.7")
	p.awaitService("mqtt", "ready at 198.51.100.8:1883")

	check(t, p.field.inside(func() error { return os.WriteFile("/proc/sys/net/ipv6/conf/eth0/use_tempaddr", []byte("2"), 0) }))
	p.field.ip("link add docker0 type veth peer name vpn")
	p.field.ip("link set docker0 up")
	p.field.ip("link set vpn up")
	p.field.ip("address add 172.17.0.1/16 dev docker0")
	p.field.ip("address add 169.254.0.8/16 dev eth0")
	p.field.ip("address add 2001:db8::8/64 dev eth0 nodad mngtmpaddr")
	eventually(t, "there is a temporary address", func() bool {
		return runTool(t, "nsenter", fmt.Sprint("--target=", p.agent.command.Process.Pid), "--net", "ip", "-6", "address", "show", "temporary", "-tentative") != ""
	})
	p.field.ip("address add 10.0.0.8 peer 10.0.0.1 dev vpn")
	p.awaitAddresses("198.51.100.8 10.0.0.8 2001:db8::8")
	p.field.ip("link set docker0 down")
	p.awaitAddresses("198.51.100.8 2001:db8::8")
	p.agent.stop()
}

func (b binary) testAgentsServices(t *testing.T) {
	p := b.newPlant(t, "15s", "--advertise", "mqtt=1883,web=8080/healthz", "--check-interval", "100ms", "--advertise-address", "203.0.113.0/24")
	var isIll atomic.Bool
	go http.Serve(p.listen(":8080"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // it ends with its listener
		if isIll.Load() || r.URL.Path != "/healthz" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	private := p.listen("127.0.0.1:1883")
	p.field.ip("address add 198.51.100.7/24 dev eth0")
	p.agent.log.await(t, "nothing is advertised")
	p.awaitReadiness("board-1", corev1.ConditionTrue)

	p.field.ip("address add 203.0.113.7/24 dev eth0")
	p.awaitService("web", "ready at 203.0.113.7:8080")
	p.awaitService("mqtt", "down at 203.0.113.7:1883")
	p.agent.log.await(t, "service=mqtt.*answers on loopback")
	check(t, private.Close())
	public := p.listen(":1883")
	isIll.Store(true)
	p.awaitService("mqtt", "ready at 203.0.113.7:1883")
	p.awaitService("web", "down at 203.0.113.7:8080")
	check(t, public.Close())
	isIll.Store(false)
	p.awaitService("mqtt", "down at 203.0.113.7:1883")
	p.awaitService("web", "ready at 203.0.113.7:8080")
	equal(t, "lines about web", strings.Count(p.agent.log.String(), "service=web"), 2)

	p.field.ip("address del 203.0.113.7/24 dev eth0")
	p.awaitService("web", "")
}

// figure is the sum of the numbers that a pattern finds in one of the agent's files in /proc.
func (p plant) figure(file, pattern string) (sum int) {
	content := must(os.ReadFile(filepath.Join("/proc", strconv.Itoa(p.agent.command.Process.Pid), file)))
	for _, number := range regexp.MustCompile(pattern).FindSubmatch(content)[1:] {
		sum += must(strconv.Atoi(string(number)))
	}
	return sum
}

// With -v, this prints the agent's costs at the default settings. Each of -rounds lasts for two pings.
func (b binary) testIdleAgent(t *testing.T) {
	p := b.newPlant(t, "15s", "--advertise", "web=8080/")
	checks := make(chan struct{}, 1)
	go http.Serve(p.listen(":8080"), http.HandlerFunc(func(http.ResponseWriter, *http.Request) { //nolint:errcheck // it ends with its listener
		select {
		case checks <- struct{}{}:
		default:
		}
	}))
	awaitChecks := func(count int) {
		for range count {
			eventually(t, "the service is checked", func() bool { return len(checks) > 0 })
			<-checks
		}
	}
	p.field.ip("address add 198.51.100.7/24 dev eth0")
	p.awaitService("web", "ready at 198.51.100.7:8080")
	awaitChecks(2)
	const bytes, packets = `eth0: *(\d+)(?: +\d+){7} +(\d+)`, `eth0: *\d+ +(\d+)(?: +\d+){7} +(\d+)`
	state := func() string {
		return fmt.Sprint(p.get(nodes).version(), p.figure("io", `\nwrite_bytes: (\d+)`), p.agent.log)
	}
	before, bytesBefore, packetsBefore, since := state(), p.figure("net/dev", bytes), p.figure("net/dev", packets), time.Now()
	awaitChecks(2 * *faultRounds)
	equal(t, "the server's revision, the agent's writes and its log", state(), before)
	perDay := float64(24*time.Hour) / float64(time.Since(since))
	t.Logf("a day: %.0f bytes in %.0f Ethernet frames; memory: %d KiB resident, of which %d KiB is anonymous",
		float64(p.figure("net/dev", bytes)-bytesBefore)*perDay, float64(p.figure("net/dev", packets)-packetsBefore)*perDay,
		p.figure("status", `VmRSS:\s*(\d+)`), p.figure("status", `RssAnon:\s*(\d+)`))
}

func (b binary) testCutInJoin(t *testing.T) {
	c, board := start(t, server.Config{}), b.newBoard(t)
	var name, token string
	run := func(how launch) *program {
		p := board.start(how, "agent", "--server", c.config.Host, "--data-dir", board.dir, "--name", name, "--token", token)
		eventually(t, "the agent connects", func() bool { return p.hasEnded() || strings.Contains(p.output(), "msg=connected") })
		return p
	}
	joins := 0
	board.cutAtEachStep(func(how launch) *program {
		check(t, os.RemoveAll(filepath.Dir(board.dir)))
		board.disk.sync()
		joins++
		name, token = fmt.Sprint("board-", joins), c.operator().joinToken("")
		return run(how)
	}, func(bool) {
		if decodedAt[corev1.Node](c, nodes+"/"+name).Name != "" {
			c.operator().run("token revoke " + token)
		}
		p := run(launch{})
		equal(t, "the agent has given up with "+p.output(), p.hasEnded(), false)
		c.awaitReadiness(name, corev1.ConditionTrue)
		p.stop()
	})

	const nobody = 65534
	check(t, os.Remove(board.dir+"/identity.json"))
	check(t, os.Chown(board.dir, nobody, nobody))
	name, token = "by-hand", c.operator().joinToken("")
	run(launch{}).stop()
	equal(t, "the owner of an identity that root has made", must(os.Stat(board.dir+"/identity.json")).Sys().(*syscall.Stat_t).Uid, nobody)
}
