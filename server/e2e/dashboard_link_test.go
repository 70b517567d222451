//go:build interop

package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

// overPoorLink shows the nodes "gone" and "kept", after running a script in the new page.
func (b *browser) overPoorLink(c *cluster, script string) (*tab, *poorLink) {
	c.create(nodes, named("gone"))
	c.create(nodes, named("kept"))
	link := c.behindPoorLink()
	p := b.openTab(c.t, link.address)
	p.excuse("network:")
	p.call("Page.addScriptToEvaluateOnNewDocument", arguments{"source": script})
	p.load("/ui/#/nodes")
	p.signIn(c)
	p.shows(nodeLinks, "gone", "kept")
	return p, link
}

// nodeWatches says how each watch of nodes began: "afresh" or "resumed".
func (p *tab) nodeWatches() (starts []string) {
	for _, message := range p.recorded(&p.sent) {
		if strings.Contains(message, nodes+"?") {
			starts = append(starts, map[bool]string{true: "resumed", false: "afresh"}[strings.Contains(message, "resourceVersion=")])
		}
	}
	return starts
}

func (p *tab) seesTheOutage() {
	p.t.Helper()
	p.mentions(".outage", "Disconnected since")
	p.shows("#link, "+nodeLinks, "Offline", "gone", "kept")
}

func (p *tab) recovers() {
	p.t.Helper()
	p.shows(nodeLinks, "kept", "new")
	p.shows("#link, .top .outage", "Live", "")
}

func (b *browser) testResume(t *testing.T) {
	c := start(t, server.Config{})
	p, link := b.overPoorLink(c, "")
	link.cut()
	p.seesTheOutage()
	c.remove(nodes + "/gone")
	c.create(nodes, named("new"))
	link.isDown.Store(false)
	p.recovers()
	equal(t, "how the watches began", strings.Join(p.nodeWatches(), " "), "afresh resumed")
}

func (b *browser) testCompaction(t *testing.T) {
	c := start(t, server.Config{HistoryAge: 200 * time.Millisecond})
	p, link := b.overPoorLink(c, "")
	link.cut()
	p.seesTheOutage()
	c.remove(nodes + "/gone")
	version := c.create(nodes, named("new")).version()
	c.patch(nodes+"/new", `{"metadata":{"labels":{"a":"b"}}}`)
	c.awaitCompacted(version)
	link.isDown.Store(false)
	p.recovers()
	equal(t, "how the watches began", strings.Join(p.nodeWatches(), " "), "afresh resumed afresh")
}

func (b *browser) testSilence(t *testing.T) {
	c := start(t, server.Config{})
	p, link := b.overPoorLink(c, `{
		const [haste, wait, now] = [5, setTimeout, performance.now.bind(performance)];
		window.setTimeout = (action, delay) => wait(action, delay / haste);
		performance.now = () => now() * haste;
	}`)
	eventually(t, "a quiet link outlasts a ping", func() bool {
		sent := p.recorded(&p.sent)
		return strings.Count(strings.Join(sent[len(sent)-2:], ""), `"ping"`) == 2
	})
	link.isDown.Store(true)
	link.silences.Add(1)
	p.seesTheOutage()
	c.remove(nodes + "/gone")
	c.create(nodes, named("new"))
	link.isDown.Store(false)
	p.recovers()
}

func (b *browser) testDefinition(t *testing.T) {
	c := start(t, server.Config{})
	c.defineLamps("Watts")
	c.create(lamps, lamp("a"))
	p, link := b.overPoorLink(c, "")
	p.turnTo("#/kinds/lamps.example.com?namespace=default")
	p.shows("th, td", "Name", "Watts", "a", "5")
	c.showLampsBy("Colour", "Watts")
	p.shows("th, td", "Name", "Colour", "Watts", "a", "red", "5")

	link.cut()
	p.mentions(".outage", "Disconnected since")
	c.create(lamps, lamp("b"))
	c.showLampsBy("Watts")
	link.isDown.Store(false)
	p.shows("th, td", "Name", "Watts", "a", "5", "b", "5")

	c.remove(lampDefinition)
	p.shows("main .remark", "This server does not serve lamps.")
}
