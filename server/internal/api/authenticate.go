package api

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/internal/access/authn"
)

// authenticateFor is authenticate, but gives the route a chance to make a credential valid that is not.
func (h *Handler) authenticateFor(r *request, route *Route) error {
	err := h.authenticate(r)
	if route.Readmit == nil || !errors.Is(err, authn.ErrInvalidCredential) {
		return err
	}
	if err := route.Readmit(r.http); err != nil {
		return err
	}
	r.writer.Header().Del("WWW-Authenticate")
	return h.authenticate(r)
}

// authenticate sets the request's caller, from its credentials and any impersonation.
func (h *Handler) authenticate(r *request) (err error) {
	chain, token := r.http.TLS.PeerCertificates, bearerToken(r.http)
	// A browser sends its certificate for whatever page asks. A token is sent only by a page that knows it.
	if len(chain) > 0 && h.isFromOtherOrigin(r.http) {
		if token == "" {
			return originNotAllowed()
		}
		chain = nil
	}
	r.caller, err = h.Access.Authenticate(r.context(), chain, token)
	if errors.Is(err, authn.ErrInvalidCredential) {
		r.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	if err != nil {
		return err
	}
	r.caller, err = h.Access.Impersonate(r.context(), r.caller, r.http.Header)
	return err
}

// bearerToken returns "" if the request has none.
func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	// A browser hangs up unless the server echoes a subprotocol, and the token must not be the one.
	if tokens, others := subprotocols(r); len(tokens) == 1 && len(others) > 0 && websocket.IsWebSocketUpgrade(r) {
		if token, err := base64.RawURLEncoding.DecodeString(tokens[0]); err == nil {
			return string(token)
		}
	}
	return ""
}
