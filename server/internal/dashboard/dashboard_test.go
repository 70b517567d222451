package dashboard

import (
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func ask(t *testing.T, method, target, ifNoneMatch string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(t.Context(), method, target, nil)
	request.Header.Set("If-None-Match", ifNoneMatch)
	reply := httptest.NewRecorder()
	Handler().ServeHTTP(reply, request)
	return reply
}

func TestEveryAnswerCarriesThePolicy(t *testing.T) {
	for request, code := range map[string]int{
		"GET /ui/": 200, "HEAD /ui/main.js": 200, "GET /ui": 302, "POST /ui/": 405, "DELETE /ui/main.js": 405,
		"GET /ui/nothing": 404, "GET /ui/.": 404, "GET /ui//main.js": 404, "GET /ui/main.js/": 404, "GET /uix": 404,
		"GET /ui/../dashboard.go": 404, "GET /ui/%2e%2e/static/main.js": 404, "GET /ui/%3Cscript%3E%00": 404,
	} {
		method, target, _ := strings.Cut(request, " ")
		reply := ask(t, method, target, "")
		if reply.Code != code || strings.Contains(reply.Body.String(), "<script>") {
			t.Errorf("%s: got %d %.100q, want %d", request, reply.Code, reply.Body, code)
		}
		directives := strings.Split(reply.Header().Get("Content-Security-Policy"), "; ")
		for _, want := range []string{
			"default-src 'none'", "script-src 'self'", "style-src 'self'", "img-src 'self'", "connect-src 'self'", "base-uri 'none'",
			"form-action 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'", "trusted-types 'none'",
		} {
			if !slices.Contains(directives, want) {
				t.Errorf("%s: the policy lacks %s", request, want)
			}
		}
		for name, want := range map[string]string{
			"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Referrer-Policy": "same-origin",
			"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Resource-Policy": "same-origin",
		} {
			if got := reply.Header().Get(name); got != want {
				t.Errorf("%s: %s is %q, want %q", request, name, got, want)
			}
		}
	}
}

func TestTheBarePathRedirects(t *testing.T) {
	if got := ask(t, http.MethodGet, "/ui?to=elsewhere", "").Header().Get("Location"); got != "/ui/" {
		t.Errorf("sent to %q", got)
	}
}

func TestACachedCopyIsCheckedEachTime(t *testing.T) {
	header := ask(t, http.MethodGet, "/ui/main.js", "").Header()
	if got := header.Get("Cache-Control"); got != "no-cache" {
		t.Errorf("Cache-Control is %q", got)
	}
	if reply := ask(t, http.MethodGet, "/ui/main.js", header.Get("ETag")); reply.Code != http.StatusNotModified || reply.Body.Len() > 0 {
		t.Errorf("with its own tag: got %d and %d bytes", reply.Code, reply.Body.Len())
	}
	if reply := ask(t, http.MethodGet, "/ui/dom.js", header.Get("ETag")); reply.Code != http.StatusOK {
		t.Errorf("with the tag of other content: got %d", reply.Code)
	}
}

func TestThePageUsesAllItsFilesAndNoOthers(t *testing.T) {
	reference := regexp.MustCompile(`(?:href="|src="|from '|url\()([^"')]+)`)
	types := map[string]string{".html": "text/html;", ".css": "text/css;", ".js": "text/javascript;", ".svg": "image/svg+xml"}
	reached := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if reached["static/"+name] {
			return
		}
		reached["static/"+name] = true
		reply := ask(t, http.MethodGet, "/ui/"+name, "")
		if got := reply.Header().Get("Content-Type"); reply.Code != http.StatusOK || !strings.HasPrefix(got, types[path.Ext(name)]) {
			t.Errorf("%s: got %d, as %s", name, reply.Code, got)
		}
		for _, match := range reference.FindAllStringSubmatch(reply.Body.String(), -1) {
			visit(strings.TrimPrefix(match[1], "./"))
		}
	}
	visit("index.html")
	embedded, err := fs.Glob(static, "static/*")
	if used := slices.Sorted(maps.Keys(reached)); err != nil || !slices.Equal(used, embedded) {
		t.Errorf("the page uses %v of %v: %v", used, embedded, err)
	}
}
