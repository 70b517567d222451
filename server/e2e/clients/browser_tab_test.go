//go:build interop

package clients

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coracle/coracle/server/e2e"
)

// tab is a page with storage of its own. It fails the test on a script error, a breach of policy or a request to another origin.
type tab struct {
	t       *testing.T
	browser *browser
	session string
	origin  string
	// elsewhere has the other sites that the test has led the tab to.
	elsewhere []string

	lock     sync.Mutex
	errors   []string
	requests []string
	// sent has the messages that the page put on its sockets.
	sent    []string
	allowed []string
}

func (b *browser) openTab(t *testing.T, address string) *tab {
	t.Helper()
	profile := b.call(t, "", "Target.createBrowserContext", nil).At("browserContextId")
	target := b.call(t, "", "Target.createTarget", arguments{"url": "about:blank", "browserContextId": profile}).At("targetId")
	p := &tab{t: t, browser: b, origin: "https://" + address}
	p.session = b.call(t, "", "Target.attachToTarget", arguments{"targetId": target, "flatten": true}).At("sessionId")
	b.tabs.Store(p.session, p)
	for _, domain := range []string{"Page", "Runtime", "Log", "Network"} {
		p.call(domain+".enable", nil)
	}
	p.call("Emulation.setFocusEmulationEnabled", arguments{"enabled": true})
	p.resize(1280, 900)
	t.Cleanup(func() {
		b.call(t, "", "Target.disposeBrowserContext", arguments{"browserContextId": profile})
		for _, reported := range p.recorded(&p.errors) {
			if !slices.ContainsFunc(p.allowed, func(text string) bool { return strings.Contains(reported, text) }) {
				t.Errorf("the browser reported: %s", reported)
			}
		}
		for _, url := range p.recorded(&p.requests) {
			isElsewhere := slices.ContainsFunc(p.elsewhere, func(site string) bool { return strings.HasPrefix(url, site+"/") })
			if !isElsewhere && !strings.HasPrefix(url, p.origin+"/") && url != "wss://"+address+"/watch" {
				t.Errorf("the page asked for %s", url)
			}
		}
	})
	return p
}

// allowErrors allows the browser errors that mention a text: "network:" for a test in which requests are meant to fail.
func (p *tab) allowErrors(text string) { p.allowed = append(p.allowed, text) }

func (p *tab) record(message devToolsMessage) {
	var params struct {
		URL      string
		Request  struct{ URL string }
		Response struct{ PayloadData string }
		Entry    struct{ Source, Level, Text string }
	}
	_ = json.Unmarshal(message.Params, &params) // other events have other shapes
	p.lock.Lock()
	defer p.lock.Unlock()
	switch message.Method {
	case "Network.requestWillBeSent", "Network.webSocketCreated":
		p.requests = append(p.requests, params.URL+params.Request.URL)
	case "Network.webSocketFrameSent":
		p.sent = append(p.sent, params.Response.PayloadData)
	case "Runtime.exceptionThrown", "Runtime.consoleAPICalled":
		p.errors = append(p.errors, string(message.Params))
	case "Log.entryAdded":
		if entry := params.Entry; entry.Level != "verbose" {
			p.errors = append(p.errors, entry.Source+": "+entry.Text)
		}
	}
}

func (p *tab) recorded(list *[]string) []string {
	p.lock.Lock()
	defer p.lock.Unlock()
	return slices.Clone(*list)
}

func (p *tab) call(method string, args arguments) e2e.Reply {
	p.t.Helper()
	return p.browser.call(p.t, p.session, method, args)
}

func (p *tab) resize(width, height int) {
	p.call("Emulation.setDeviceMetricsOverride", arguments{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600})
}

func (p *tab) prefer(colorScheme string) {
	p.call("Emulation.setEmulatedMedia", arguments{"features": []arguments{{"name": "prefers-color-scheme", "value": colorScheme}}})
}

// eval returns the value of a script as text. In the script, $ and $$ find elements.
func (p *tab) eval(script string) string {
	p.t.Helper()
	var outcome struct {
		Result           struct{ Value any }
		ExceptionDetails json.RawMessage
	}
	got := p.call("Runtime.evaluate", arguments{
		"expression": script, "returnByValue": true, "awaitPromise": true, "includeCommandLineAPI": true,
	})
	e2e.Check(p.t, json.Unmarshal(got.Body, &outcome))
	if outcome.ExceptionDetails != nil {
		p.t.Fatalf("%s: %s", script, outcome.ExceptionDetails)
	}
	return fmt.Sprint(outcome.Result.Value)
}

// await waits until the value of a script passes a test.
func (p *tab) await(script, wanted string, passes func(got string) bool) {
	p.t.Helper()
	for deadline := time.Now().Add(e2e.Timeout); ; time.Sleep(25 * time.Millisecond) {
		if got := p.eval(script); passes(got) {
			return
		} else if time.Now().After(deadline) {
			p.t.Fatalf("%s: got %.2000q, want %s; the browser reported %q", script, got, wanted, p.recorded(&p.errors))
		}
	}
}

func (p *tab) awaitValue(script, want string) {
	p.t.Helper()
	p.await(script, want, func(got string) bool { return got == want })
}

// visibleText is a script for the text of what a selector finds, with "|" between elements and white space made single.
func visibleText(selector string) string {
	return fmt.Sprintf(`$$(%q).filter((e) => e.checkVisibility()).map((e) => e.innerText.replace(/\s+/g, ' ').trim()).join('|')`, selector)
}

// shows waits until the visible elements that a selector finds have just these texts.
func (p *tab) shows(selector string, texts ...string) {
	p.t.Helper()
	p.awaitValue(visibleText(selector), strings.Join(texts, "|"))
}

func (p *tab) mentions(selector, text string) {
	p.t.Helper()
	p.await(visibleText(selector), "a mention of "+text, func(got string) bool { return strings.Contains(got, text) })
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.awaitValue(fmt.Sprintf(`$(%q)?.checkVisibility()`, selector), "true")
	var x, y float64
	e2e.Must(fmt.Sscan(p.eval(fmt.Sprintf(`{
		$(%[1]q).scrollIntoView({block: 'nearest'});
		const box = $(%[1]q).getClientRects()[0];
		[box.x + box.width / 2, box.y + box.height / 2].join(' ')
	}`, selector)), &x, &y))
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		p.call("Input.dispatchMouseEvent", arguments{"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1})
	}
}

// fill replaces the text of a field.
func (p *tab) fill(selector, text string) {
	p.t.Helper()
	p.click(selector)
	p.eval(`document.activeElement.select()`)
	p.press("Backspace")
	p.call("Input.insertText", arguments{"text": text})
}

func (p *tab) press(key string) {
	code := map[string]int{"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "ArrowDown": 40}[key]
	p.call("Input.dispatchKeyEvent", arguments{
		"type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": map[string]string{"Enter": "\r"}[key],
	})
	p.call("Input.dispatchKeyEvent", arguments{"type": "keyUp", "key": key, "windowsVirtualKeyCode": code})
}

// load opens a path afresh.
func (p *tab) load(path string) {
	p.t.Helper()
	p.call("Page.navigate", arguments{"url": "about:blank"})
	p.call("Page.navigate", arguments{"url": p.origin + path})
	p.awaitValue(`location.protocol + document.readyState`, "https:complete")
}

func (p *tab) goTo(fragment string) {
	p.t.Helper()
	p.eval(fmt.Sprintf(`location.hash = %q`, fragment))
}

func (p *tab) signIn(as *e2e.Cluster) {
	p.t.Helper()
	p.fill("#token", as.Config.BearerToken)
	p.press("Enter")
	p.shows("#link", "Live")
}

// dashboard opens the page and signs in with the caller's token.
func (b *browser) dashboard(as *e2e.Cluster, fragment string) *tab {
	as.T.Helper()
	p := b.openTab(as.T, as.Address())
	p.load("/ui/" + fragment)
	p.signIn(as)
	return p
}
