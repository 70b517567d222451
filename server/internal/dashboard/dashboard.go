// Package dashboard serves the read-only web page. Its files hold no data, so they need no credentials:
// the page asks the API for everything, with the user's token.
package dashboard

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed static
var static embed.FS

const root = "/ui/"

// With no Trusted Types policy allowed, the browser refuses to parse any string as markup or script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves /ui and everything under /ui/. It keeps nothing between requests.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")

	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard can only be read", http.StatusMethodNotAllowed)
		return
	}
	if r.URL.Path+"/" == root {
		http.Redirect(w, r, root, http.StatusFound)
		return
	}
	name, under := strings.CutPrefix(r.URL.Path, root)
	name = cmp.Or(name, "index.html")
	content, err := static.ReadFile("static/" + name)
	if !under || err != nil {
		http.Error(w, "the dashboard has no such file", http.StatusNotFound)
		return
	}
	// The names stay the same across releases, so a browser must ask each time whether its copy is current.
	header.Set("Cache-Control", "no-cache")
	sum := sha256.Sum256(content)
	header.Set("ETag", fmt.Sprintf(`"%x"`, sum[:16]))
	header.Set("Content-Type", contentType(name))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}

// contentType does without package mime, which would load the system's tables and keep them.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "application/octet-stream"
	}
}
