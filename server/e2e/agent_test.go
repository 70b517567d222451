package e2e

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
)

// The tests that need a second address or a power cut are among the faults.
func (b binary) testAgent(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"that reports the board and outlasts restarts": b.testAgentReports,
		"that stays out once revoked":                  b.testAgentRevoked,
		"that guards its name and its directory":       b.testAgentGuards,
		"that trusts one server":                       b.testAgentTrust,
		"that takes a silent link for dead":            b.testAgentSilence,
		"that names what is wrong with its settings":   b.testAgentSettings,
		"that takes several servers":                   b.testAgentMoves,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func agentSettings(t *testing.T, url string) (env []string, dir string) {
	dir = filepath.Join(t.TempDir(), "agent")
	return []string{"CORACLE_SERVER=" + url, "CORACLE_DATA_DIR=" + dir, "CORACLE_NAME=board-1"}, dir
}

func (b binary) testAgentReports(t *testing.T) {
	config := server.Config{DataDir: t.TempDir(), NodeGracePeriod: 1500 * time.Millisecond}
	c := start(t, config)
	env, dir := agentSettings(t, c.config.Host)
	token := c.operator().joinToken("")
	a := b.agent(t, append(env, "CORACLE_TOKEN="+token, "CORACLE_LABEL=zone=east, rack=2")).connects()
	node := c.awaitReadiness("board-1", corev1.ConditionTrue)
	equal(t, "labels", fmt.Sprint(node.Labels["zone"], node.Labels["rack"], node.Labels[corev1.LabelHostname], node.Labels[corev1.LabelOSStable]), "east2board-1linux")
	equal(t, "architecture", node.Status.NodeInfo.Architecture+node.Labels[corev1.LabelArchStable], runtime.GOARCH+runtime.GOARCH)
	equal(t, "CPUs", node.Status.Capacity.Cpu().Value(), int64(runtime.NumCPU()))
	equal(t, "memory", fmt.Sprint(node.Status.Capacity.Memory().Value()>>10), strings.Fields(string(must(os.ReadFile("/proc/meminfo"))))[1])
	equal(t, "kernel", node.Status.NodeInfo.KernelVersion+"\n", string(must(os.ReadFile("/proc/sys/kernel/osrelease"))))
	equal(t, "boot", node.Status.NodeInfo.BootID+"\n", string(must(os.ReadFile("/proc/sys/kernel/random/boot_id"))))
	saved := must(os.Stat(dir + "/identity.json"))
	equal(t, "the files and their mode", fmt.Sprint(len(must(os.ReadDir(dir))), saved.Mode()), "1 -rw-------")
	equal(t, "the join token is kept", bytes.Contains(must(os.ReadFile(dir+"/identity.json")), []byte(token[len(token)-20:])), false)

	c.stop()
	a.log.await(t, "connection refused")
	config.Listen = c.address()
	c = start(t, config)
	a.log.await(t, "connected again")
	equal(t, "refusals in the log", strings.Count(a.log.String(), "connection refused"), 1)
	a.stop()
	c.awaitReadiness("board-1", corev1.ConditionUnknown)

	// Neither the token nor the name is needed again, and any address of the server will do.
	b.agent(t, env[:2], "--label", "zone=west", "--label", "node-role.kubernetes.io/master=", "--server", "https://"+c.behindPoorLink().address).
		log.await(t, "refuses a part.*node-role")
	again := c.awaitReadiness("board-1", corev1.ConditionTrue)
	equal(t, "the Node", again.UID, node.UID)
	equal(t, "the label", again.Labels["zone"], "west")
	equal(t, "the identity has been written again", must(os.Stat(dir+"/identity.json")).ModTime(), saved.ModTime())
}

func (b binary) testAgentRevoked(t *testing.T) {
	c := start(t, server.Config{})
	env, _ := agentSettings(t, c.config.Host)
	first, second, third := c.operator().joinToken(""), c.operator().joinToken(""), c.operator().joinToken("")
	revoke := func(a *agentRun) {
		t.Helper()
		a.connects()
		c.remove(nodes + "/board-1")
		a.ends(needsChange, "revoked, and a join token is not used twice; to join again, run `coracle token create --join`")
	}
	revoke(b.agent(t, env, "--token", first))
	b.agent(t, env, "--token", first).ends(needsChange, "has been revoked")
	b.agent(t, env).ends(needsChange, "has been revoked")
	b.agent(t, env, "--token", second).connects().stop()
	spare := b.agent(t, env, "--token", third)
	spare.log.await(t, "goes unused")
	revoke(spare)
	b.agent(t, env, "--token", first).ends(needsChange, "has been revoked")
	equal(t, "Nodes", len(c.get(nodes).Items), 0)
	b.agent(t, env, "--token", third, "--name", "renamed").connects()
	c.awaitReadiness("renamed", corev1.ConditionTrue)
}

func (b binary) testAgentGuards(t *testing.T) {
	c := start(t, server.Config{})
	env, dir := agentSettings(t, c.config.Host)
	token, spare := c.operator().joinToken("--advertise mqtt"), c.operator().joinToken("")
	first := b.agent(t, env, "--token", token).connects()
	b.agent(t, env).ends(1, "already in use")

	other, _ := agentSettings(t, c.config.Host)
	b.agent(t, other, "--token", token).ends(1, "the name board-1 is taken")
	b.agent(t, other, "--token", token, "--name", "board-2", "--advertise", "ssh=22").ends(needsChange, "ssh")
	b.agent(t, other, "--token", token[:len(token)-1], "--name", "board-2").ends(needsChange, "has expired")
	b.agent(t, other).ends(needsChange, "has not joined")
	b.agent(t, other, "--token", token, "--name", "board-2").connects()
	first.stop()
	equal(t, "lines in the log of a board whose name was asked for", strings.Count(first.log.String(), "\n"), 2)

	b.agent(t, env, "--name", "board-3").ends(needsChange, "has joined as board-1")
	b.agent(t, env, "--name", "board-3", "--token", spare).ends(needsChange, "has joined as board-1")
	whole := must(os.ReadFile(dir + "/identity.json"))
	for _, damaged := range [][]byte{nil, whole[:len(whole)/2], bytes.Replace(whole, []byte("coracle_"), []byte("coracle-"), 1)} {
		check(t, os.WriteFile(dir+"/identity.json", damaged, 0o600))
		b.agent(t, env, "--token", spare).ends(needsChange, "identity.json is damaged")
	}

	// This is what a power cut leaves when the server has accepted a join.
	check(t, os.Remove(dir+"/identity.json"))
	check(t, os.WriteFile(dir+"/joining.json", whole, 0o600))
	c.operator().run("token revoke " + token)
	b.agent(t, env, "--token", token).connects()
	equal(t, "the identity", string(must(os.ReadFile(dir+"/identity.json"))), string(whole))
}

func (b binary) testAgentTrust(t *testing.T) {
	c, other := start(t, server.Config{}), start(t, server.Config{})
	env, dir := agentSettings(t, c.config.Host)
	token, foreign := c.operator().joinToken(""), other.operator().joinToken("")
	b.agent(t, env, "--token", foreign).ends(1, "is not the one that the token pins")
	equal(t, "files", len(must(os.ReadDir(dir))), 0)
	b.agent(t, env, "--token", token).connects().stop()

	lost := b.agent(t, env, "--token", token, "--server", other.config.Host)
	lost.log.await(t, "keeps trying.*not the server that the board joined")
	lost.stop()
	b.agent(t, env, "--token", foreign[:len(foreign)-1], "--server", other.config.Host).ends(needsChange, "has expired")
	b.agent(t, env).connects().stop() // a move that failed has lost nothing
	b.agent(t, env, "--token", foreign, "--server", other.config.Host).connects()
	other.awaitReadiness("board-1", corev1.ConditionTrue)
}

func (b binary) testAgentSilence(t *testing.T) {
	c := start(t, server.Config{NodeGracePeriod: 1500 * time.Millisecond})
	link := c.behindPoorLink()
	link.cut()
	env, _ := agentSettings(t, "https://"+link.address)
	a := b.agent(t, env[:2], "--token", c.operator().joinToken(""))
	a.log.await(t, "keeps trying")
	link.isDown.Store(false)
	a.connects()
	link.silences.Add(1)
	a.log.await(t, "connected again")
	name := c.get(nodes).Items[0].Metadata.Name
	equal(t, name+" is after the host", strings.HasPrefix(name, regexp.MustCompile(`^[a-z0-9]*`).FindString(strings.ToLower(must(os.Hostname())))), true)
	c.awaitReadiness(name, corev1.ConditionTrue)
}

func (b binary) testAgentSettings(t *testing.T) {
	env, _ := agentSettings(t, "https://127.0.0.1:1")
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
		b.agent(t, env, strings.Fields(args)...).ends(needsChange, saying)
	}
	b.agent(t, []string{"CORACLE_TOKEN=" + token}, "--help").ends(0, "$CORACLE_ADVERTISE_ADDRESS")
}

func TestAJoinTokenPinsTheCA(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	own := must(clientcmd.Load(c.server.Kubeconfig()))
	trust := own.Clusters["coracle"]
	trust.CertificateAuthorityData = slices.Concat(start(t, server.Config{}).config.CAData, c.config.CAData)
	o := operator{t, writeFile(t, string(must(clientcmd.Write(*own))))}
	token := o.joinToken("t --advertise web,mqtt --advertise web -n kube-public")
	block, _ := pem.Decode(c.config.CAData)
	pin := sha256.Sum256(must(x509.ParseCertificate(block.Bytes)).RawSubjectPublicKeyInfo)
	equal(t, "the token's form", regexp.MustCompile(fmt.Sprintf(`^coracle_join_%x_[A-Z2-7]{52}$`, pin)).MatchString(token), true)
	for _, part := range []string{`"user":"coracle:join"`, `"lifetimeSeconds":86400`, `"advertise":["mqtt","web"]`, `"namespace":"kube-public"`} {
		equal(t, "the spec has "+part, strings.Contains(c.specOf(tokenObjects+"/t"), part), true)
	}
	for flags, saying := range map[string]string{
		"--join --user u": "no --user", "--join --role view": "no --user", "--join -o kubeconfig": "no use", "--join --advertise=": "empty",
		"--join --advertise mqtt=1883": "only a service's name", "--user u --advertise mqtt": "needs --join", "--join " + token: "<a token>",
	} {
		o.fails("token create "+flags, saying)
	}
	o.run("token revoke " + token)
	c.expect(http.StatusNotFound, http.MethodGet, tokenObjects+"/t", "")

	trust.CertificateAuthorityData, trust.InsecureSkipTLSVerify = nil, true
	operator{t, writeFile(t, string(must(clientcmd.Write(*own))))}.fails("token create --join", "does not verify")
}
