//go:build interop

package clients

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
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
	e2e.Check(p.t, json.Unmarshal(p.call("Page.getNavigationHistory", nil).Body, &history))
	earlier := history.Entries[history.CurrentIndex-1]
	p.call("Page.navigateToHistoryEntry", arguments{"entryId": earlier.ID})
	p.awaitValue(`location.href + document.readyState`, earlier.URL+"complete")
}

// expectFromCache fails if the browser has loaded the page afresh, which would prove nothing.
func (p *tab) expectFromCache(without ...string) {
	p.t.Helper()
	e2e.Equal(p.t, "the page came from the back/forward cache", p.eval(`'cached' in window`), "true")
	for _, text := range without {
		e2e.Equal(p.t, "the cache held "+text, p.eval(`cached.includes(`+string(e2e.Must(json.Marshal(text)))+`)`), "false")
	}
}

func (b *browser) testBackAfterSignOut(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	viewer := withFleet(c)
	p := b.dashboard(viewer, "#/nodes?open=nodes//gateway")
	p.mentions("#yaml", "gateway")
	p.leave()
	p.call("Page.navigate", arguments{"url": p.origin + "/ui/"})
	p.shows("#link", "Live")
	p.click("#sign-out")
	p.back()
	p.back()
	p.expectSignedOut(viewer.Config.BearerToken, "gateway", "kube-system")
	p.expectFromCache("gateway", "kube-system")
	e2e.Eventually(t, "no watch is open", func() bool {
		return strings.Contains(string(c.Read("/metrics").Body), "\ncoracle_open_watches 0\n")
	})
}

func (b *browser) testBackWhileSignedIn(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	p := b.dashboard(withFleet(c), "#/nodes")
	p.leave()
	c.Create(e2e.Nodes, e2e.Named("newcomer"))
	p.back()
	p.expectFromCache()
	p.mentions(".nodes", "newcomer")

	// A session that begins after a sign-out lasts like any other.
	p.click("#sign-out")
	p.signIn(c)
	p.leave()
	p.back()
	p.shows("#user", "admin")
	// The name is shown before the socket has opened. If the test ended here, closing the tab would abort the handshake,
	// which Chromium reports as an error.
	p.shows("#link", "Live")
}

func (b *browser) testSignOutInADuplicatedTab(t *testing.T) {
	viewer := withFleet(e2e.Start(t, server.Config{}))
	p := b.dashboard(viewer, "#/nodes")
	p.call("Runtime.evaluate", arguments{"expression": `void (window.copy = open('/ui/'))`, "userGesture": true})
	p.awaitValue(`copy.document.querySelector('#link')?.textContent`, "Live")
	p.eval(`copy.document.querySelector('#sign-out').click()`)
	p.expectSignedOut(viewer.Config.BearerToken, "gateway")
}

func (b *browser) testBackToTheForm(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	p := b.openTab(t, c.Address())
	p.load("/ui/")
	p.fill("#token", c.Config.BearerToken)
	p.leave()
	p.back()
	p.expectFromCache(c.Config.BearerToken)
	p.expectSignedOut(c.Config.BearerToken)
}
