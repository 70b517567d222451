package clients

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func runWatch(o e2e.CLI, args string) (out, remarks *e2e.Transcript) {
	out, remarks = new(e2e.Transcript), new(e2e.Transcript)
	ctx, cancel := context.WithCancel(context.WithoutCancel(o.T.Context()))
	ended := make(chan error)
	go func() { ended <- o.RunTo(ctx, out, remarks, "watch "+args) }()
	o.T.Cleanup(func() {
		cancel()
		e2e.Check(o.T, <-ended)
	})
	return out, remarks
}

func TestTheWatchCommandSurvivesARestartAndCompaction(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), HistoryAge: 50 * time.Millisecond}
	c := e2e.Start(t, config)
	link := c.BehindFaultyLink()
	c.Create(e2e.Nodes, zonedNode("a", "east"))
	c.Create(e2e.Nodes, zonedNode("same", "east"))
	c.Create(e2e.Nodes, zonedNode("elsewhere", "west"))
	c.Create("/api/v1/namespaces/kube-public/endpoints", zonedNode("mqtt", "east"))
	out, remarks := runWatch(e2e.CLI{T: t, Kubeconfig: e2e.WriteFile(t, link.Kubeconfig(c))}, "nodes -A endpoints -l zone=east")
	out.Await(t, `^EVENT +NAME +STATUS `, `^ADDED +node/a `, `^EVENT +NAMESPACE +NAME +ENDPOINTS `, `^ADDED +kube-public +endpoints/mqtt `)

	link.Cut()
	remarks.Await(t, "^Disconnected")
	c.Stop()
	config.Listen = c.Address()
	c = e2e.Start(t, config)
	c.Delete(e2e.Nodes + "/a")
	compactAll(c)
	link.IsDown.Store(false)
	remarks.Await(t, "^Connected again")
	out.Await(t, `^DELETED +node/a `)
	c.Create(e2e.Nodes, zonedNode("b", "east"))
	out.Await(t, `^ADDED +node/b `)
	e2e.Equal(t, "lines of\n"+out.String(), strings.Count(out.String(), "\n"), 7)
}

func TestTheWatchCommandTakesKubectlsNames(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	o := c.CLI()
	c.Create(e2e.Nodes, e2e.Named("a"))
	c.Create("/apis/coordination.k8s.io/v1/namespaces/kube-public/leases", e2e.Named("a"))
	c.Create("/apis/coordination.k8s.io/v1/namespaces/default/leases", e2e.Named("b"))
	for args, want := range map[string]string{
		"no":                               `"Node".*"name":"a"`,
		"Node,cm -n kube-system":           `"Node".*"name":"a"`,
		"namespace/kube-system":            `"Namespace".*"name":"kube-system"`,
		"leases.coordination.k8s.io":       `"Lease".*"name":"b"`,
		"lease.coordination -nkube-public": `"Lease".*"name":"a"`,
		"leases.v1.coordination.k8s.io -A --field-selector metadata.name=a": `"Lease".*"name":"a"`,
	} {
		out, _ := runWatch(o, "-ojson "+args)
		out.Await(t, `\A\{"type":"ADDED","object":\{"kind":`+want+`.*\}\}\n\z`)
	}
	o.Fails("watch", "say what")
	o.Fails("watch nodes boats", `no resource "boats"`)
	o.Fails("watch nodes.apps", "no resource")
	o.Fails("watch tokenreviews", "cannot be watched")
	o.Fails("watch nodes -o yaml", "--output")
	o.Fails("watch nodes --field-selector colour=red", "colour")
}

func TestTheWatchCommandShowsControlsAsText(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, `{"metadata":{"name":"a"},"status":{"nodeInfo":{"osImage":"x\u001b[2J\u009b\n\u202ey"}}}`)
	table, _ := runWatch(c.CLI(), "nodes -o wide")
	table.Await(t, regexp.QuoteMeta(`x\x1b[2J\u009b\n\u202ey`))
	lines, _ := runWatch(c.CLI(), "nodes -o json")
	lines.Await(t, regexp.QuoteMeta(`x\u001b[2J\u009b\n\u202ey`))
}
