//go:build interop

package clients

import (
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// overFaultyLink shows the nodes "gone" and "kept", after running a script in the new page.
func (b *browser) overFaultyLink(c *e2e.Cluster, script string) (*tab, *e2e.FaultyLink) {
	c.Create(e2e.Nodes, e2e.Named("gone"))
	c.Create(e2e.Nodes, e2e.Named("kept"))
	link := c.BehindFaultyLink()
	p := b.openTab(c.T, link.Address)
	p.allowErrors("network:")
	p.call("Page.addScriptToEvaluateOnNewDocument", arguments{"source": script})
	p.load("/ui/#/nodes")
	p.signIn(c)
	p.shows(nodeLinks, "gone", "kept")
	return p, link
}

// nodeWatches says how each watch of nodes began: "afresh" or "resumed".
func (p *tab) nodeWatches() (starts []string) {
	for _, message := range p.recorded(&p.sent) {
		if strings.Contains(message, e2e.Nodes+"?") {
			starts = append(starts, map[bool]string{true: "resumed", false: "afresh"}[strings.Contains(message, "resourceVersion=")])
		}
	}
	return starts
}

func (p *tab) expectOutage() {
	p.t.Helper()
	p.mentions(".outage", "Disconnected since")
	p.shows("#link, "+nodeLinks, "Offline", "gone", "kept")
}

func (p *tab) expectRecovery() {
	p.t.Helper()
	p.shows(nodeLinks, "kept", "new")
	p.shows("#link, .top .outage", "Live", "")
}

func (b *browser) testResume(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	p, link := b.overFaultyLink(c, "")
	link.Cut()
	p.expectOutage()
	c.Delete(e2e.Nodes + "/gone")
	c.Create(e2e.Nodes, e2e.Named("new"))
	link.IsDown.Store(false)
	p.expectRecovery()
	e2e.Equal(t, "how the watches began", strings.Join(p.nodeWatches(), " "), "afresh resumed")
}

func (b *browser) testCompaction(t *testing.T) {
	c := e2e.Start(t, server.Config{HistoryAge: 200 * time.Millisecond})
	p, link := b.overFaultyLink(c, "")
	link.Cut()
	p.expectOutage()
	c.Delete(e2e.Nodes + "/gone")
	version := c.Create(e2e.Nodes, e2e.Named("new")).Version()
	c.Patch(e2e.Nodes+"/new", `{"metadata":{"labels":{"a":"b"}}}`)
	c.AwaitCompacted(version)
	link.IsDown.Store(false)
	p.expectRecovery()
	e2e.Equal(t, "how the watches began", strings.Join(p.nodeWatches(), " "), "afresh resumed afresh")
}

func (b *browser) testSilence(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	p, link := b.overFaultyLink(c, `{
		const [haste, wait, now] = [5, setTimeout, performance.now.bind(performance)];
		window.setTimeout = (action, delay) => wait(action, delay / haste);
		performance.now = () => now() * haste;
	}`)
	e2e.Eventually(t, "a quiet link outlasts a ping", func() bool {
		sent := p.recorded(&p.sent)
		return strings.Count(strings.Join(sent[len(sent)-2:], ""), `"ping"`) == 2
	})
	link.IsDown.Store(true)
	link.Silences.Add(1)
	p.expectOutage()
	c.Delete(e2e.Nodes + "/gone")
	c.Create(e2e.Nodes, e2e.Named("new"))
	link.IsDown.Store(false)
	p.expectRecovery()
}

func (b *browser) testDefinition(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	defineLamps(c, "Watts")
	c.Create(lamps, lamp("a"))
	p, link := b.overFaultyLink(c, "")
	p.goTo("#/kinds/lamps.example.com?namespace=default")
	p.shows("th, td", "Name", "Watts", "a", "5")
	showLampsBy(c, "Colour", "Watts")
	p.shows("th, td", "Name", "Colour", "Watts", "a", "red", "5")

	link.Cut()
	p.mentions(".outage", "Disconnected since")
	c.Create(lamps, lamp("b"))
	showLampsBy(c, "Watts")
	link.IsDown.Store(false)
	p.shows("th, td", "Name", "Watts", "a", "5", "b", "5")

	c.Delete(lampDefinition)
	p.shows("main .remark", "This server does not serve lamps.")
}
