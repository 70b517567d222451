package api

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ParseOrigin returns an origin as browsers spell it.
func ParseOrigin(text string) (string, error) {
	origin, err := url.Parse(strings.ToLower(strings.TrimSuffix(text, "/")))
	isPlain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || strings.ContainsRune(".-_:[]", r)
	}
	if err != nil || origin.Scheme == "" || origin.Hostname() == "" || *origin != (url.URL{Scheme: origin.Scheme, Host: origin.Host}) ||
		strings.ContainsFunc(origin.Host, func(r rune) bool { return !isPlain(r) }) {
		return "", fmt.Errorf("%q is no origin such as https://ui.example or http://localhost:3000; "+
			"name each in full, in ASCII and with no pattern", text)
	}
	usualPort := map[string]string{"http": ":80", "https": ":443"}[origin.Scheme]
	return strings.TrimSuffix(origin.String(), usualPort), nil
}

func originOf(r *http.Request) string {
	if values := r.Header["Origin"]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// isFromOtherOrigin reports whether a browser sent the request for a page that is neither this server's nor allowed.
// Some requests, such as for an image, name no origin, and are known by their Sec-Fetch-Site header.
func (h *Handler) isFromOtherOrigin(r *http.Request) bool {
	if origin := originOf(r); origin != "" {
		return !strings.EqualFold(origin, "https://"+r.Host) && !slices.Contains(h.AllowedOrigins, origin)
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return site != "" && site != "same-origin" && site != "none"
}

func originNotAllowed() error {
	return apierrors.NewForbidden(schema.GroupResource{}, "",
		errors.New("a page of another origin may not call, unless cors-allowed-origins names it"))
}

// applyCORS tells a browser that a page of an allowed origin may read the reply, and answers its preflight.
func (h *Handler) applyCORS(r *request) (isPreflight bool, err error) {
	origin := originOf(r.http)
	if origin == "" {
		return false, nil
	}
	asked := r.http.Header
	header := r.writer.Header()
	isPreflight = r.http.Method == http.MethodOptions && asked.Get("Access-Control-Request-Method") != ""
	header.Add("Vary", "Origin")
	if !slices.Contains(h.AllowedOrigins, origin) {
		return isPreflight, originNotAllowed()
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Allow-Credentials", "true")
	header.Set("Access-Control-Expose-Headers", "Date, ETag, Retry-After, Warning")
	if isPreflight {
		header.Set("Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE")
		header["Access-Control-Allow-Headers"] = asked["Access-Control-Request-Headers"]
		header.Set("Access-Control-Max-Age", "600")
		r.reply.Code = http.StatusNoContent
	}
	return isPreflight, nil
}
