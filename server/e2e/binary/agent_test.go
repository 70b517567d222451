package binary

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// The tests that need a second address or a power cut are among the faults.
func testAgent(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"that reports the board and outlasts restarts": testAgentReports,
		"that stays out once revoked":                  testAgentRevoked,
		"that guards its name and its directory":       testAgentGuards,
		"that trusts one server":                       testAgentTrust,
		"that takes a silent link for dead":            testAgentSilence,
		"that names what is wrong with its settings":   testAgentSettings,
		"that takes several servers":                   testAgentMoves,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testAgentReports(t *testing.T) {
	b := e2e.Build(t)
	config := server.Config{DataDir: t.TempDir(), NodeGracePeriod: 1500 * time.Millisecond}
	c := e2e.Start(t, config)
	env, dir := e2e.AgentSettings(t, c.Config.Host)
	token := c.CLI().JoinToken("")
	a := b.Agent(t, append(env, "CORACLE_TOKEN="+token, "CORACLE_LABEL=zone=east, rack=2")).AwaitConnected()
	node := c.AwaitReadiness("board-1", corev1.ConditionTrue)
	e2e.Equal(t, "labels", fmt.Sprint(node.Labels["zone"], node.Labels["rack"], node.Labels[corev1.LabelHostname],
		node.Labels[corev1.LabelOSStable]), "east2board-1linux")
	e2e.Equal(t, "architecture", node.Status.NodeInfo.Architecture+node.Labels[corev1.LabelArchStable], runtime.GOARCH+runtime.GOARCH)
	e2e.Equal(t, "CPUs", node.Status.Capacity.Cpu().Value(), int64(runtime.NumCPU()))
	e2e.Equal(t, "memory", fmt.Sprint(node.Status.Capacity.Memory().Value()>>10),
		strings.Fields(string(e2e.Must(os.ReadFile("/proc/meminfo"))))[1])
	e2e.Equal(t, "kernel", node.Status.NodeInfo.KernelVersion+"\n", string(e2e.Must(os.ReadFile("/proc/sys/kernel/osrelease"))))
	e2e.Equal(t, "boot", node.Status.NodeInfo.BootID+"\n", string(e2e.Must(os.ReadFile("/proc/sys/kernel/random/boot_id"))))
	saved := e2e.Must(os.Stat(dir + "/identity.json"))
	e2e.Equal(t, "the files and their mode", fmt.Sprint(len(e2e.Must(os.ReadDir(dir))), saved.Mode()), "1 -rw-------")
	e2e.Equal(t, "the join token is kept", bytes.Contains(e2e.Must(os.ReadFile(dir+"/identity.json")), []byte(token[len(token)-20:])),
		false)

	c.Stop()
	a.Log.Await(t, "connection refused")
	config.Listen = c.Address()
	c = e2e.Start(t, config)
	a.Log.Await(t, "connected again")
	e2e.Equal(t, "refusals in the log", strings.Count(a.Log.String(), "connection refused"), 1)
	a.Stop()
	c.AwaitReadiness("board-1", corev1.ConditionUnknown)

	// Neither the token nor the name is needed again, and any address of the server will do.
	b.Agent(t, env[:2], "--label", "zone=west", "--label", "node-role.kubernetes.io/master=",
		"--server", "https://"+c.BehindFaultyLink().Address).
		Log.Await(t, "refuses a part.*node-role")
	again := c.AwaitReadiness("board-1", corev1.ConditionTrue)
	e2e.Equal(t, "the Node", again.UID, node.UID)
	e2e.Equal(t, "the label", again.Labels["zone"], "west")
	e2e.Equal(t, "the identity has been written again", e2e.Must(os.Stat(dir+"/identity.json")).ModTime(), saved.ModTime())
}

func testAgentRevoked(t *testing.T) {
	b := e2e.Build(t)
	c := e2e.Start(t, server.Config{})
	env, _ := e2e.AgentSettings(t, c.Config.Host)
	first, second, third := c.CLI().JoinToken(""), c.CLI().JoinToken(""), c.CLI().JoinToken("")
	revoke := func(a *e2e.Background) {
		t.Helper()
		a.AwaitConnected()
		c.Delete(e2e.Nodes + "/board-1")
		a.ExpectExit(e2e.ExitNeedsChange, "revoked, and a join token is not used twice; to join again, run `coracle token create --join`")
	}
	revoke(b.Agent(t, env, "--token", first))
	b.Agent(t, env, "--token", first).ExpectExit(e2e.ExitNeedsChange, "has been revoked")
	b.Agent(t, env).ExpectExit(e2e.ExitNeedsChange, "has been revoked")
	b.Agent(t, env, "--token", second).AwaitConnected().Stop()
	spare := b.Agent(t, env, "--token", third)
	spare.Log.Await(t, "goes unused")
	revoke(spare)
	b.Agent(t, env, "--token", first).ExpectExit(e2e.ExitNeedsChange, "has been revoked")
	e2e.Equal(t, "Nodes", len(c.Get(e2e.Nodes).Items), 0)
	b.Agent(t, env, "--token", third, "--name", "renamed").AwaitConnected()
	c.AwaitReadiness("renamed", corev1.ConditionTrue)
}

func testAgentGuards(t *testing.T) {
	b := e2e.Build(t)
	c := e2e.Start(t, server.Config{})
	env, dir := e2e.AgentSettings(t, c.Config.Host)
	token, spare := c.CLI().JoinToken("--advertise mqtt"), c.CLI().JoinToken("")
	first := b.Agent(t, env, "--token", token).AwaitConnected()
	b.Agent(t, env).ExpectExit(1, "already in use")

	other, _ := e2e.AgentSettings(t, c.Config.Host)
	b.Agent(t, other, "--token", token).ExpectExit(1, "the name board-1 is taken")
	b.Agent(t, other, "--token", token, "--name", "board-2", "--advertise", "ssh=22").ExpectExit(e2e.ExitNeedsChange, "ssh")
	b.Agent(t, other, "--token", token[:len(token)-1], "--name", "board-2").ExpectExit(e2e.ExitNeedsChange, "has expired")
	b.Agent(t, other).ExpectExit(e2e.ExitNeedsChange, "has not joined")
	b.Agent(t, other, "--token", token, "--name", "board-2").AwaitConnected()
	first.Stop()
	e2e.Equal(t, "lines in the log of a board whose name was asked for", strings.Count(first.Log.String(), "\n"), 2)

	b.Agent(t, env, "--name", "board-3").ExpectExit(e2e.ExitNeedsChange, "has joined as board-1")
	b.Agent(t, env, "--name", "board-3", "--token", spare).ExpectExit(e2e.ExitNeedsChange, "has joined as board-1")
	whole := e2e.Must(os.ReadFile(dir + "/identity.json"))
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], bytes.Replace(whole, []byte("coracle_"), []byte("coracle-"), 1)} {
		e2e.Check(t, os.WriteFile(dir+"/identity.json", damaged, 0o600))
		b.Agent(t, env, "--token", spare).ExpectExit(e2e.ExitNeedsChange, "identity.json is damaged")
	}

	// This is what a power cut leaves when the server has accepted a join.
	e2e.Check(t, os.Remove(dir+"/identity.json"))
	e2e.Check(t, os.WriteFile(dir+"/joining.json", whole, 0o600))
	c.CLI().Run("token revoke " + token)
	b.Agent(t, env, "--token", token).AwaitConnected()
	e2e.Equal(t, "the identity", string(e2e.Must(os.ReadFile(dir+"/identity.json"))), string(whole))
}

func testAgentTrust(t *testing.T) {
	b := e2e.Build(t)
	c, other := e2e.Start(t, server.Config{}), e2e.Start(t, server.Config{})
	env, dir := e2e.AgentSettings(t, c.Config.Host)
	token, foreign := c.CLI().JoinToken(""), other.CLI().JoinToken("")
	b.Agent(t, env, "--token", foreign).ExpectExit(1, "is not the one that the token pins")
	e2e.Equal(t, "files", len(e2e.Must(os.ReadDir(dir))), 0)
	b.Agent(t, env, "--token", token).AwaitConnected().Stop()

	lost := b.Agent(t, env, "--token", token, "--server", other.Config.Host)
	lost.Log.Await(t, "keeps trying.*not the server that the board joined")
	lost.Stop()
	b.Agent(t, env, "--token", foreign[:len(foreign)-1], "--server", other.Config.Host).ExpectExit(e2e.ExitNeedsChange, "has expired")
	b.Agent(t, env).AwaitConnected().Stop() // a move that failed has lost nothing
	b.Agent(t, env, "--token", foreign, "--server", other.Config.Host).AwaitConnected()
	other.AwaitReadiness("board-1", corev1.ConditionTrue)
}

func testAgentSilence(t *testing.T) {
	b := e2e.Build(t)
	c := e2e.Start(t, server.Config{NodeGracePeriod: 1500 * time.Millisecond})
	link := c.BehindFaultyLink()
	link.Cut()
	env, _ := e2e.AgentSettings(t, "https://"+link.Address)
	a := b.Agent(t, env[:2], "--token", c.CLI().JoinToken(""))
	a.Log.Await(t, "keeps trying")
	link.IsDown.Store(false)
	a.AwaitConnected()
	link.Silences.Add(1)
	a.Log.Await(t, "connected again")
	name := c.Get(e2e.Nodes).Items[0].Metadata.Name
	e2e.Equal(t, name+" is after the host",
		strings.HasPrefix(name, regexp.MustCompile(`^[a-z0-9]*`).FindString(strings.ToLower(e2e.Must(os.Hostname())))), true)
	c.AwaitReadiness(name, corev1.ConditionTrue)
}

func testAgentSettings(t *testing.T) {
	b := e2e.Build(t)
	env, _ := e2e.AgentSettings(t, "https://127.0.0.1:1")
	token := "coracle_join_" + strings.Repeat("0", 64) + "_" + strings.Repeat("A", 52)
	for args, saying := range map[string]string{
		"":                            "has not joined",
		token:                         "only flags",
		"--tokn=" + token:             "unknown flag",
		"--name " + token:             "cannot name a Node",
		"--token " + token[:40]:       "not a whole join token",
		"--data-dir=":                 "--data-dir DIR",
		"--server http://127.0.0.1:1": "https://HOST:PORT",
		"--server https://127.0.0.1:1,127.0.0.1:2": "https://HOST:PORT",
		"--label zone":                      "KEY=VALUE",
		"--label a=b/c":                     "b/c",
		"--label kubernetes.io/arch=z80":    "itself",
		"--advertise mqtt=65536":            "from 1 to 65535",
		"--advertise MQTT=1":                "lower-case",
		"--advertise dns=53/udp":            "only TCP",
		"--advertise a=1 --advertise a=2":   "twice",
		"--advertise-address 127.0.0.1":     "would not lead",
		"--advertise-address 192.0.2.1:443": "is not an IP",
		"--check-interval 0s":               "at least",
	} {
		b.Agent(t, env, strings.Fields(args)...).ExpectExit(e2e.ExitNeedsChange, saying)
	}
	b.Agent(t, []string{"CORACLE_TOKEN=" + token}, "--help").ExpectExit(0, "$CORACLE_ADVERTISE_ADDRESS")
}

func TestAJoinTokenPinsTheCA(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	own := e2e.Must(clientcmd.Load(c.Server.Kubeconfig()))
	trust := own.Clusters["coracle"]
	trust.CertificateAuthorityData = slices.Concat(e2e.Start(t, server.Config{}).Config.CAData, c.Config.CAData)
	o := e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, string(e2e.Must(clientcmd.Write(*own))))}
	token := o.JoinToken("t --advertise web,mqtt --advertise web -n kube-public")
	block, _ := pem.Decode(c.Config.CAData)
	pin := sha256.Sum256(e2e.Must(x509.ParseCertificate(block.Bytes)).RawSubjectPublicKeyInfo)
	e2e.Equal(t, "the token's form", regexp.MustCompile(fmt.Sprintf(`^coracle_join_%x_[A-Z2-7]{52}$`, pin)).MatchString(token), true)
	for _, part := range []string{
		`"user":"coracle:join"`, `"lifetimeSeconds":86400`, `"advertise":["mqtt","web"]`, `"namespace":"kube-public"`,
	} {
		e2e.Equal(t, "the spec has "+part, strings.Contains(c.SpecOf(e2e.Tokens+"/t"), part), true)
	}
	for flags, saying := range map[string]string{
		"--join --user u": "no --user", "--join --role view": "no --user", "--join -o kubeconfig": "no use", "--join --advertise=": "empty",
		"--join --advertise mqtt=1883": "only a service's name", "--user u --advertise mqtt": "needs --join",
		"--join " + token: "<a token>",
	} {
		o.Fails("token create "+flags, saying)
	}
	o.Run("token revoke " + token)
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.Tokens+"/t", "")

	trust.CertificateAuthorityData, trust.InsecureSkipTLSVerify = nil, true
	e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, string(e2e.Must(clientcmd.Write(*own))))}.Fails("token create --join", "does not verify")
}

func testAgentMoves(t *testing.T) {
	b := e2e.Build(t)
	c, stranger := e2e.Start(t, server.Config{NodeGracePeriod: e2e.ShortGrace}), e2e.Start(t, server.Config{})
	first, second := c.BehindFaultyLink(), c.BehindFaultyLink()
	token := c.CLI().JoinToken("")
	env, _ := e2e.AgentSettings(t,
		strings.Join([]string{stranger.Config.Host, e2e.DeadURL, e2e.FrozenURL(t), first.URL(), second.URL(), c.Config.Host}, ", "))
	b.Agent(t, env, "--token", token, "--server", stranger.Config.Host, "--server", stranger.BehindFaultyLink().URL()).
		ExpectExit(1, "is not the one that the token pins")

	a := b.Agent(t, env, "--token", token)
	a.Log.Await(t, "msg=connected server="+first.Address)
	c.AwaitReadiness("board-1", corev1.ConditionTrue)
	first.Cut()
	a.Log.Await(t, "connected again\" server="+second.Address)
	second.Silences.Add(1)
	a.Log.Await(t, "silent for 1.5s")
	a.Log.Await(t, "connected again\" server="+c.Address())
	c.AwaitReadiness("board-1", corev1.ConditionTrue)
}
