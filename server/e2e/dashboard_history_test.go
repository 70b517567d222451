//go:build interop

package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

// leave goes to another site, and marks the page so that back can tell whether it is the same one.
func (p *tab) leave() {
	p.t.Helper()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("elsewhere")) }))
	p.t.Cleanup(site.Close)
	p.elsewhere = append(p.elsewhere, site.URL)
	// This listener runs after the page's own, and so sees what goes into the cache.
	p.eval(`addEventListener('pagehide', () => {
		window.cached = document.documentElement.outerHTML + document.querySelector('#token').value;
	})`)
	p.call("Page.navigate", arguments{"url": site.URL})
	p.shows("body", "elsewhere")
}

// back presses the Back button.
func (p *tab) back() {
	p.t.Helper()
	var history struct {
		CurrentIndex int
		Entries      []struct {
			ID  int
			URL string
		}
	}
	check(p.t, json.Unmarshal(p.call("Page.getNavigationHistory", nil).body, &history))
	earlier := history.Entries[history.CurrentIndex-1]
	p.call("Page.navigateToHistoryEntry", arguments{"entryId": earlier.ID})
	p.awaitValue(`location.href + document.readyState`, earlier.URL+"complete")
}

// cameFromTheCache fails if the browser has loaded the page afresh, which would prove nothing.
func (p *tab) cameFromTheCache(without ...string) {
	p.t.Helper()
	equal(p.t, "the page came from the back/forward cache", p.eval(`'cached' in window`), "true")
	for _, text := range without {
		equal(p.t, "the cache held "+text, p.eval(`cached.includes(`+string(must(json.Marshal(text)))+`)`), "false")
	}
}

func (b *browser) testBackAfterSignOut(t *testing.T) {
	c := start(t, server.Config{})
	viewer := c.withFleet()
	p := b.dashboard(viewer, "#/nodes?open=nodes//gateway")
	p.mentions("#yaml", "gateway")
	p.leave()
	p.call("Page.navigate", arguments{"url": p.origin + "/ui/"})
	p.shows("#link", "Live")
	p.click("#sign-out")
	p.back()
	p.back()
	p.hasForgotten(viewer.config.BearerToken, "gateway", "kube-system")
	p.cameFromTheCache("gateway", "kube-system")
	eventually(t, "no watch is open", func() bool { return strings.Contains(string(c.read("/metrics").body), "\ncoracle_open_watches 0\n") })
}

func (b *browser) testBackWhileSignedIn(t *testing.T) {
	c := start(t, server.Config{})
	p := b.dashboard(c.withFleet(), "#/nodes")
	p.leave()
	c.create(nodes, named("newcomer"))
	p.back()
	p.cameFromTheCache()
	p.mentions(".nodes", "newcomer")

	// A session that begins after a sign-out lasts like any other.
	p.click("#sign-out")
	p.signIn(c)
	p.leave()
	p.back()
	p.shows("#user", "admin")
}

func (b *browser) testSignOutInADuplicatedTab(t *testing.T) {
	viewer := start(t, server.Config{}).withFleet()
	p := b.dashboard(viewer, "#/nodes")
	p.call("Runtime.evaluate", arguments{"expression": `void (window.copy = open('/ui/'))`, "userGesture": true})
	p.awaitValue(`copy.document.querySelector('#link')?.textContent`, "Live")
	p.eval(`copy.document.querySelector('#sign-out').click()`)
	p.hasForgotten(viewer.config.BearerToken, "gateway")
}

func (b *browser) testBackToTheForm(t *testing.T) {
	c := start(t, server.Config{})
	p := b.openTab(t, c.address())
	p.load("/ui/")
	p.fill("#token", c.config.BearerToken)
	p.leave()
	p.back()
	p.cameFromTheCache(c.config.BearerToken)
	p.hasForgotten(c.config.BearerToken)
}
