//go:build interop

package clients

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// expectSignedOut checks that the page is signed out, and holds none of the given texts anywhere.
func (p *tab) expectSignedOut(texts ...string) {
	p.t.Helper()
	p.shows("button", "Sign in")
	held := p.eval(`JSON.stringify([sessionStorage, localStorage, document.cookie, $('#token').value, document.documentElement.outerHTML])`)
	for _, text := range texts {
		e2e.Equal(p.t, "the page holds "+text, strings.Contains(held, text), false)
	}
}

func (b *browser) testSignIn(t *testing.T) {
	viewer := withFleet(e2e.Start(t, server.Config{}))
	token := viewer.Config.BearerToken
	p := b.openTab(t, viewer.Address())
	p.allowErrors("network:")
	p.load("/ui#/nodes")
	p.mentions("#sign-in", "coracle token create")
	for wrong, answer := range map[string]string{"wrong": "does not accept this token", "tōken": "not a token"} {
		p.fill("#token", wrong)
		p.press("Enter")
		p.mentions("#refusal", answer)
	}
	p.signIn(viewer.WithToken(" " + token + " "))
	p.shows("#title, #user", "viewer", "Nodes")
	e2e.Equal(t, "what outlives the tab", p.eval(`localStorage.length + document.cookie`), "0")

	p.load("/ui/")
	p.mentions(".nodes", "gateway")
	for _, url := range append(p.recorded(&p.requests), p.eval(`location.href`)) {
		e2e.Equal(t, "a token in "+url, strings.Contains(url, token) ||
			strings.Contains(url, base64.RawURLEncoding.EncodeToString([]byte(token))), false)
	}
	p.click("#sign-out")
	p.expectSignedOut(token, "gateway", "kube-system")
	p.signIn(viewer)
	p.shows(".panel header", "Nodes 6", "Endpoints 3", "Events 4")
}

func (b *browser) testRevocation(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	viewer := withFleet(c)
	p := b.dashboard(viewer, "#/fleet?open=nodes//gateway")
	p.allowErrors("network:")
	p.mentions("#yaml", "gateway")
	c.Delete(e2e.Tokens + "/viewer")
	p.mentions("#refusal", "expired or has been revoked")
	p.expectSignedOut(viewer.Config.BearerToken, "gateway")
	p.signIn(c)
	p.mentions("#yaml", "gateway")
}

func (b *browser) testRights(t *testing.T) {
	c := e2e.Start(t, server.Config{})
	withFleet(c)
	c.Create(e2e.RoleBindings, e2e.BindingOf("local", "view", "local"))
	p := b.dashboard(c.User("local"), "")
	elsewhere := "You may not see %s across all namespaces. If you have rights in one, enter it above."
	p.shows(".panel .remark", "You may not see nodes.", fmt.Sprintf(elsewhere, "endpoints"), fmt.Sprintf(elsewhere, "events"))
	p.shows(".tally strong", "–", "–", "–", "–", "–", "–")

	p.fill("#namespace input", "default")
	p.press("Enter")
	p.shows(".panel tbody a", "modbus", "camera", "mqtt", "NodeLost", "NodeReady", "NodeLost", "Registered")
	c.Grant("nodes", "local", e2e.Rule("watch", "", "nodes"))
	p.mentions(".nodes", "gateway")

	p.click(".endpoints tbody td.share")
	p.mentions("#yaml", "name: modbus")
	c.Expect(http.StatusOK, http.MethodDelete, e2e.RoleBindings+"/local", "")
	refused := "You may not see endpoints in the namespace default."
	p.shows(".endpoints .remark, dialog .remark", refused, refused)
	e2e.Equal(t, "what is left of them", p.eval(`$('.endpoints tbody').textContent + $('#yaml').textContent`), "")
}
