package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

func TestAPageOfAnotherOriginCannotUseTheBrowsersCertificate(t *testing.T) {
	t.Parallel()
	own := newSigner()
	c := proxied(t, server.Config{ClientCAFile: own.file(t), CORSAllowedOrigins: []string{"HTTPS://ui.example:443/"}}, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header().Set("Access-Control-Allow-Origin", "*")
	})
	browser := c.withCertificate(own.certify("ann", "system:masters"))
	const allowed, foreign, watch = "Origin: https://ui.example", "Origin: https://ui.example.evil.test", nodes + "?watch=true"
	for _, from := range []string{foreign, "Origin: null", "Origin: http://" + c.address(), "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site"} {
		browser.isRefused(http.StatusForbidden, nodes, from)
		browser.expect(http.StatusForbidden, http.MethodPost, nodes, named("a"), from, "Content-Type:")
		_, code, _ := browser.dial(watch, from)
		equal(t, "a socket with "+from, code, http.StatusForbidden)
	}
	for _, from := range []string{allowed, "Origin: " + c.config.Host, "Sec-Fetch-Site: none", "Sec-Fetch-Site: same-origin"} {
		browser.expect(http.StatusOK, http.MethodGet, nodes, "", from)
		browser.socket(watch, from)
	}
	// A page that knows a token gets that token's rights, and not the certificate's.
	browser.isRefused(http.StatusForbidden, nodes, foreign, "Authorization: Bearer "+c.user("bob").config.BearerToken)
	browser.socket(watch, foreign, "Authorization:", "Sec-WebSocket-Protocol: x, "+tokenProtocol(c.config.BearerToken))

	anonymous, preflight := c.withToken(""), []string{"Access-Control-Request-Method: PATCH", "Access-Control-Request-Headers: authorization"}
	answer := anonymous.expect(http.StatusNoContent, http.MethodOptions, nodes, "", append(preflight, allowed)...).header
	equal(t, "headers", answer.Get("Access-Control-Allow-Headers"), "authorization")
	for origin, got := range map[string]reply{
		"https://ui.example": anonymous.expect(http.StatusUnauthorized, http.MethodGet, nodes, "", allowed),
		"":                   anonymous.expect(http.StatusForbidden, http.MethodOptions, nodes, "", append(preflight, foreign)...),
	} {
		equal(t, "allowed origin", got.header.Get("Access-Control-Allow-Origin"), origin)
	}

	page := browser.read(services + "/web/proxy/").header
	equal(t, "a proxied page is sandboxed", strings.HasPrefix(page.Get("Content-Security-Policy"), "sandbox "), true)
	equal(t, "the target's CORS", page.Get("Access-Control-Allow-Origin"), "")
}

func TestAnOriginMustBeSpelledOut(t *testing.T) {
	t.Parallel()
	for _, given := range []string{"*", ".*", "ui.example", `https://ui\.example$`, "https://*.example", "https://ui.example/app", "null"} {
		if _, err := server.Start(t.Context(), server.Config{InMemory: true, CORSAllowedOrigins: []string{given}}); err == nil || !strings.Contains(err.Error(), "cors-allowed-origins") {
			t.Errorf("%s: got %v", given, err)
		}
	}
}
