//go:build interop

package clients

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const (
	nodeLinks    = ".nodes tbody a"
	genericLinks = ".generic tbody a"
)

func TestInteropDashboard(t *testing.T) {
	b := startBrowser(t)
	for name, test := range map[string]func(*testing.T){
		"sign-in": b.testSignIn, "revocation": b.testRevocation, "rights": b.testRights,
		"back after signing out": b.testBackAfterSignOut, "back while signed in": b.testBackWhileSignedIn,
		"back to the form": b.testBackToTheForm, "duplicated tab": b.testSignOutInADuplicatedTab,
		"fleet": b.testFleet, "navigation": b.testNavigation, "ages": b.testAges, "crowd": b.testManyNodes, "screens": b.testScreens,
		"hostile text": b.testHostileText, "yaml": b.testYAML, "secrets": b.testSecrets,
		"resume": b.testResume, "compaction": b.testCompaction, "silence": b.testSilence, "definition": b.testDefinition,
		"the example in the manual": b.testExampleInTheManual,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (b *browser) testFleet(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	p := b.dashboard(withFleet(c), "")
	p.shows(".tally li", "5 Nodes ready", "0 Not ready", "1 Unknown", "5 Addresses ready", "1 Not ready", "2 Warnings")
	p.shows(".nodes tbody tr:nth-child(2) td", "cold-store", "Ready for 7h", "192.0.2.13 2001:db8::13",
		"Alpine Linux v3.22", "riscv64", "4", "1.9 GiB")
	p.shows(".endpoints tbody tr:first-child .place",
		"192.0.2.14:502 pump-house not ready", "192.0.2.11:502 greenhouse-1 ready", "192.0.2.12:502 greenhouse-2 ready")
	p.shows(".events tbody :is(a, .badge)", "NodeLost", "Warning", "NodeReady", "NodeLost", "Warning", "Registered")

	c.Patch(e2e.Nodes+"/weather-mast/status", `{"status":{`+readiness("False", "The disk is full.", 3*time.Hour)+`}}`)
	c.Patch(e2e.Nodes+"/pump-house/status", `{"status":{`+readiness("True", "", 0)+`}}`)
	c.Delete(e2e.Nodes + "/gateway")
	c.Create(e2e.Nodes, e2e.Named("bare"))
	c.Create(defaultEvents, nodeEvent("e", "Normal", "Newest", "bare", "", 0))
	c.Patch("/api/v1/namespaces/default/endpoints/modbus",
		`{"subsets":[{"addresses":[{"ip":"2001:db8::1"}],"ports":[{"port":502,"protocol":"UDP"}]}]}`)
	p.shows(nodeLinks, "weather-mast", "bare", "cold-store", "greenhouse-1", "greenhouse-2", "pump-house")
	p.shows(".nodes tbody tr:nth-child(-n+2) .health", "Not ready for 3h The disk is full.", "Unknown")
	p.shows(".tally li", "4 Nodes ready", "1 Not ready", "1 Unknown", "4 Addresses ready", "0 Not ready", "2 Warnings")
	p.shows(".events tbody tr:first-child a", "Newest")
	p.mentions(".endpoints", "[2001:db8::1]:502/UDP")

	p.fill("#filter", "GREEN site=s1")
	p.shows(nodeLinks, "greenhouse-1")
	p.shows(".panel header", "Nodes 1 of 6", "Endpoints 0 of 3", "Events 0 of 5")
	p.shows(".events .remark", "No events match the filter.")
	e2e.Equal(t, "sockets", len(slices.DeleteFunc(p.recorded(&p.requests), func(url string) bool {
		return !strings.HasPrefix(url, "wss:")
	})), 1)
}

func (b *browser) testNavigation(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.ConfigMaps, e2e.WithData("first", "1"))
	c.Create("/api/v1/namespaces/kube-system/configmaps", e2e.WithData("first-too", "1"))
	p := b.dashboard(c, "")
	p.click(`nav [data-page="kinds"]`)
	p.fill("#filter", "configm")
	p.shows(".kinds a", "ConfigMap")
	p.click(".kinds a")
	p.shows("th", "Name", "Namespace", "Data", "Age")
	p.fill("#filter", "first")
	p.shows(genericLinks, "first", "first-too")
	p.awaitValue(`$('#namespace select').options[1]?.text`, "default")
	p.eval(`$('#namespace select').focus()`)
	p.press("ArrowDown")
	p.shows(genericLinks, "first")

	// From here on by keyboard alone.
	p.press("Tab")
	for p.eval(`document.activeElement.innerText`) != "first" {
		e2e.Equal(t, "the focus has left the page", p.eval(`document.activeElement === document.body`), "false")
		p.press("Tab")
	}
	p.press("Enter")
	p.mentions("#yaml", `v: "1"`)
	c.Patch(e2e.ConfigMaps+"/first", `{"data":{"w":"2"}}`)
	p.mentions("#yaml", `w: "2"`)
	p.press("Escape")
	p.awaitValue(`location.hash`, "#/kinds/configmaps?namespace=default&filter=first")
	e2e.Equal(t, "focus", p.eval(`document.activeElement.innerText`), "first")
	p.shows("tbody td:nth-child(-n+2)", "first", "2")

	p.eval(`history.back()`)
	p.mentions("#yaml", "name: first")
	p.load(p.eval(`location.pathname + location.hash`))
	p.mentions("#yaml", "name: first")
	e2e.Equal(t, "filter", p.eval(`$('#filter').value`), "first")
	c.Delete(e2e.ConfigMaps + "/first")
	p.mentions("dialog .remark", "has been deleted")

	p.goTo("#/kinds/nothing")
	p.shows("main .remark", "This server does not serve nothing.")
	p.goTo("#/%zz?open=nodes//none,a%3Db")
	p.shows(".remark", "There is no such page.", "There is no such object.")
	p.goTo("#/endpoints?namespace=default/configmaps/x?")
	p.shows("main .remark", "There are no endpoints in the namespace default/configmaps/x?.")
	stops := 0
	for _, message := range p.recorded(&p.sent) {
		stops += strings.Count(message, `"stop"`)
	}
	e2e.Equal(t, "left pages stop their watches", stops >= 5, true)
}

func (b *browser) testAges(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	c.Create(defaultEvents, nodeEvent("a", "Normal", "Seen", "n", "", 0))
	p := b.openTab(t, c.Address())
	p.call("Page.addScriptToEvaluateOnNewDocument", arguments{
		"source": `{ const now = Date.now; window.lead = 9e9; Date.now = () => now() + lead }`,
	})
	p.load("/ui/#/kinds/events")
	p.signIn(c)
	p.await(visibleText("td time"), "an age by the server's clock", func(got string) bool { return strings.HasSuffix(got, "s") })
	p.eval(`lead += 3 * 3600_000`)
	p.shows("td time", "3h")
}

func (b *browser) testManyNodes(t *testing.T) {
	const count = 2000
	c := e2e.Start(t, server.Config{})
	setHealth := func(i int, status string) {
		c.Expect(http.StatusOK, http.MethodPatch, fmt.Sprintf("%s/n%d/status", e2e.Nodes, i),
			`{"status":{`+readiness(status, "", 0)+`}}`, e2e.MergePatch)
	}
	for i := range count {
		c.Create(e2e.Nodes, fmt.Sprintf(`{"metadata":{"name":"n%d"},"status":{%s}}`, i, readiness("True", "", 9*time.Hour)))
	}
	p := b.dashboard(c, "")
	p.shows(".nodes .more", "See all 2,000 nodes")
	p.click(".nodes .more")
	p.click("button.more")
	p.awaitValue(`$$('tbody tr').length + ' ' + document.activeElement.innerText`, "400 n200")

	const top, inUse = `document.activeElement.getBoundingClientRect().top`, `document.activeElement.innerText + ' ' + getSelection()`
	p.eval(`{ const link = $$('tbody a')[300]; link.focus(); getSelection().selectAllChildren(link) }`)
	before := p.eval(top)
	for i := 1500; i < 1550; i++ {
		setHealth(i, "False")
	}
	p.mentions(".tally", "50 Not ready")
	e2e.Equal(t, "the row in use has not moved", p.eval(`Math.abs(`+top+` - `+before+`) < 10 && `+inUse), "n300 n300")
	for i := count - 1; i >= 1550; i-- {
		setHealth(i, "False")
	}
	setHealth(300, "True")
	p.shows(".tally li", "1,500 Nodes ready", "500 Not ready", "0 Unknown")
	e2e.Equal(t, "the row in use stays, though past the limit", p.eval(inUse), "n300 n300")
	e2e.Equal(t, "order", p.eval(`$$('tbody a').findIndex((a, i) => a.innerText !== 'n' + (1500 + i))`), "400")

	setHealth(300, "False")
	p.awaitValue(`$('tbody a') === document.activeElement`, "true")
	c.Delete(e2e.Nodes + "/n300")
	p.awaitValue(`document.activeElement.tagName`, "H2")
}
