package access

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestAPageOfAnotherOriginCannotUseTheBrowsersCertificate(t *testing.T) {
	t.Parallel()
	own := e2e.NewSigner()
	c := proxied(t, server.Config{
		ClientCAFile: own.File(t), CORSAllowedOrigins: []string{"HTTPS://ui.example:443/"},
	}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Access-Control-Allow-Origin", "*")
	})
	browser := c.WithCertificate(own.Certify("ann", "system:masters"))
	const allowed, foreign, watch = "Origin: https://ui.example", "Origin: https://ui.example.evil.test", e2e.Nodes + "?watch=true"
	for _, from := range []string{
		foreign, "Origin: null", "Origin: http://" + c.Address(), "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site",
	} {
		browser.ExpectGet(http.StatusForbidden, e2e.Nodes, from)
		browser.Expect(http.StatusForbidden, http.MethodPost, e2e.Nodes, e2e.Named("a"), from, "Content-Type:")
		_, code, _ := browser.Dial(watch, from)
		e2e.Equal(t, "a socket with "+from, code, http.StatusForbidden)
	}
	for _, from := range []string{allowed, "Origin: " + c.Config.Host, "Sec-Fetch-Site: none", "Sec-Fetch-Site: same-origin"} {
		browser.Expect(http.StatusOK, http.MethodGet, e2e.Nodes, "", from)
		browser.Socket(watch, from)
	}
	// A page that knows a token gets that token's rights, and not the certificate's.
	browser.ExpectGet(http.StatusForbidden, e2e.Nodes, foreign, "Authorization: Bearer "+c.User("bob").Config.BearerToken)
	browser.Socket(watch, foreign, "Authorization:", "Sec-WebSocket-Protocol: x, "+e2e.TokenProtocol(c.Config.BearerToken))

	anonymous := c.WithToken("")
	preflight := []string{"Access-Control-Request-Method: PATCH", "Access-Control-Request-Headers: authorization"}
	answer := anonymous.Expect(http.StatusNoContent, http.MethodOptions, e2e.Nodes, "", append(preflight, allowed)...).Header
	e2e.Equal(t, "headers", answer.Get("Access-Control-Allow-Headers"), "authorization")
	for origin, got := range map[string]e2e.Reply{
		"https://ui.example": anonymous.Expect(http.StatusUnauthorized, http.MethodGet, e2e.Nodes, "", allowed),
		"":                   anonymous.Expect(http.StatusForbidden, http.MethodOptions, e2e.Nodes, "", append(preflight, foreign)...),
	} {
		e2e.Equal(t, "allowed origin", got.Header.Get("Access-Control-Allow-Origin"), origin)
	}

	page := browser.Read(e2e.Services + "/web/proxy/").Header
	e2e.Equal(t, "a proxied page is sandboxed", strings.HasPrefix(page.Get("Content-Security-Policy"), "sandbox "), true)
	e2e.Equal(t, "the target's CORS", page.Get("Access-Control-Allow-Origin"), "")
}

func TestAnOriginMustBeSpelledOut(t *testing.T) {
	t.Parallel()
	for _, given := range []string{"*", ".*", "ui.example", `https://ui\.example$`, "https://*.example", "https://ui.example/app", "null"} {
		_, err := server.Start(t.Context(), server.Config{InMemory: true, CORSAllowedOrigins: []string{given}})
		if err == nil || !strings.Contains(err.Error(), "cors-allowed-origins") {
			t.Errorf("%s: got %v", given, err)
		}
	}
}
