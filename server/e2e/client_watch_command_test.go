package e2e

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

// transcript is the output of a command that is still running.
type transcript struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

func (s *transcript) await(t *testing.T, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)" + pattern)
		eventually(t, "the output has "+pattern, func() bool { return line.MatchString(s.String()) })
	}
}

func (o operator) watch(args string) (out, remarks *transcript) {
	out, remarks = new(transcript), new(transcript)
	ctx, cancel := context.WithCancel(context.WithoutCancel(o.t.Context()))
	ended := make(chan error)
	go func() { ended <- o.runTo(ctx, out, remarks, "watch "+args) }()
	o.t.Cleanup(func() {
		cancel()
		check(o.t, <-ended)
	})
	return out, remarks
}

func TestTheWatchCommandSurvivesARestartAndCompaction(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), HistoryAge: 50 * time.Millisecond}
	c := start(t, config)
	link := c.behindPoorLink()
	c.create(nodes, zonedNode("a", "east"))
	c.create(nodes, zonedNode("same", "east"))
	c.create(nodes, zonedNode("elsewhere", "west"))
	c.create("/api/v1/namespaces/kube-public/endpoints", zonedNode("mqtt", "east"))
	out, remarks := operator{t, writeFile(t, link.kubeconfig(c))}.watch("nodes -A endpoints -l zone=east")
	out.await(t, `^EVENT +NAME +STATUS `, `^ADDED +node/a `, `^EVENT +NAMESPACE +NAME +ENDPOINTS `, `^ADDED +kube-public +endpoints/mqtt `)

	link.cut()
	remarks.await(t, "^Disconnected")
	c.stop()
	config.Listen = c.address()
	c = start(t, config)
	c.remove(nodes + "/a")
	c.compactAll()
	link.isDown.Store(false)
	remarks.await(t, "^Connected again")
	out.await(t, `^DELETED +node/a `)
	c.create(nodes, zonedNode("b", "east"))
	out.await(t, `^ADDED +node/b `)
	equal(t, "lines of\n"+out.String(), strings.Count(out.String(), "\n"), 7)
}

func TestTheWatchCommandTakesKubectlsNames(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	o := c.operator()
	c.create(nodes, named("a"))
	c.create("/apis/coordination.k8s.io/v1/namespaces/kube-public/leases", named("a"))
	c.create("/apis/coordination.k8s.io/v1/namespaces/default/leases", named("b"))
	for args, want := range map[string]string{
		"no":                               `"Node".*"name":"a"`,
		"Node,cm -n kube-system":           `"Node".*"name":"a"`,
		"namespace/kube-system":            `"Namespace".*"name":"kube-system"`,
		"leases.coordination.k8s.io":       `"Lease".*"name":"b"`,
		"lease.coordination -nkube-public": `"Lease".*"name":"a"`,
		"leases.v1.coordination.k8s.io -A --field-selector metadata.name=a": `"Lease".*"name":"a"`,
	} {
		out, _ := o.watch("-ojson " + args)
		out.await(t, `\A\{"type":"ADDED","object":\{"kind":`+want+`.*\}\}\n\z`)
	}
	o.fails("watch", "say what")
	o.fails("watch nodes boats", `no resource "boats"`)
	o.fails("watch nodes.apps", "no resource")
	o.fails("watch tokenreviews", "cannot be watched")
	o.fails("watch nodes -o yaml", "--output")
	o.fails("watch nodes --field-selector colour=red", "colour")
}

func TestTheWatchCommandShowsControlsAsText(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(nodes, `{"metadata":{"name":"a"},"status":{"nodeInfo":{"osImage":"x\u001b[2J\u009b\n\u202ey"}}}`)
	table, _ := c.operator().watch("nodes -o wide")
	table.await(t, regexp.QuoteMeta(`x\x1b[2J\u009b\n\u202ey`))
	lines, _ := c.operator().watch("nodes -o json")
	lines.await(t, regexp.QuoteMeta(`x\u001b[2J\u009b\n\u202ey`))
}
