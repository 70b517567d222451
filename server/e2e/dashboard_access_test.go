//go:build interop

package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

// hasForgotten checks that the page is signed out, and holds none of the given texts anywhere.
func (p *tab) hasForgotten(texts ...string) {
	p.t.Helper()
	p.shows("button", "Sign in")
	held := p.eval(`JSON.stringify([sessionStorage, localStorage, document.cookie, $('#token').value, document.documentElement.outerHTML])`)
	for _, text := range texts {
		equal(p.t, "the page holds "+text, strings.Contains(held, text), false)
	}
}

func (b *browser) testSignIn(t *testing.T) {
	viewer := start(t, server.Config{}).withFleet()
	token := viewer.config.BearerToken
	p := b.openTab(t, viewer.address())
	p.excuse("network:")
	p.load("/ui#/nodes")
	p.mentions("#sign-in", "coracle token create")
	for wrong, answer := range map[string]string{"wrong": "does not accept this token", "tōken": "not a token"} {
		p.fill("#token", wrong)
		p.press("Enter")
		p.mentions("#refusal", answer)
	}
	p.signIn(viewer.withToken(" " + token + " "))
	p.shows("#title, #user", "viewer", "Nodes")
	equal(t, "what outlives the tab", p.eval(`localStorage.length + document.cookie`), "0")

	p.load("/ui/")
	p.mentions(".nodes", "gateway")
	for _, url := range append(p.recorded(&p.requests), p.eval(`location.href`)) {
		equal(t, "a token in "+url, strings.Contains(url, token) || strings.Contains(url, base64.RawURLEncoding.EncodeToString([]byte(token))), false)
	}
	p.click("#sign-out")
	p.hasForgotten(token, "gateway", "kube-system")
	p.signIn(viewer)
	p.shows(".panel header", "Nodes 6", "Endpoints 3", "Events 4")
}

func (b *browser) testRevocation(t *testing.T) {
	c := start(t, server.Config{})
	viewer := c.withFleet()
	p := b.dashboard(viewer, "#/fleet?open=nodes//gateway")
	p.excuse("network:")
	p.mentions("#yaml", "gateway")
	c.remove(namedTokens + "/viewer")
	p.mentions("#refusal", "expired or has been revoked")
	p.hasForgotten(viewer.config.BearerToken, "gateway")
	p.signIn(c)
	p.mentions("#yaml", "gateway")
}

func (b *browser) testRights(t *testing.T) {
	c := start(t, server.Config{})
	c.withFleet()
	c.create(roleBindings, bindingOf("local", "view", "local"))
	p := b.dashboard(c.user("local"), "")
	elsewhere := "You may not see %s across all namespaces. If you have rights in one, enter it above."
	p.shows(".panel .remark", "You may not see nodes.", fmt.Sprintf(elsewhere, "endpoints"), fmt.Sprintf(elsewhere, "events"))
	p.shows(".tally strong", "–", "–", "–", "–", "–", "–")

	p.fill("#namespace input", "default")
	p.press("Enter")
	p.shows(".panel tbody a", "modbus", "camera", "mqtt", "NodeLost", "NodeReady", "NodeLost", "Registered")
	c.grant("nodes", "local", rule("watch", "", "nodes"))
	p.mentions(".nodes", "gateway")

	p.click(".endpoints tbody td.share")
	p.mentions("#yaml", "name: modbus")
	c.expect(http.StatusOK, http.MethodDelete, roleBindings+"/local", "")
	refused := "You may not see endpoints in the namespace default."
	p.shows(".endpoints .remark, dialog .remark", refused, refused)
	equal(t, "what is left of them", p.eval(`$('.endpoints tbody').textContent + $('#yaml').textContent`), "")
}
