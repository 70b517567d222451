package api

import (
	"encoding/base64"
	"errors"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/internal/access/authn"
)

// identify settles who the request acts as.
func (h *Handler) identify(x *exchange) (err error) {
	r := x.request
	chain, token := r.TLS.PeerCertificates, bearerToken(r)
	// A browser shows its certificate for whatever page asks. A token is shown only by a page that knows it.
	if len(chain) > 0 && h.isForeign(r) {
		if chain = nil; token == "" {
			return foreignOrigin()
		}
	}
	if x.caller, err = h.Access.Authenticate(r.Context(), chain, token); errors.Is(err, authn.ErrInvalidCredential) {
		x.writer.Header().Set("WWW-Authenticate", "Bearer")
	}
	if err == nil {
		x.caller, err = h.Access.Impersonate(r.Context(), x.caller, r.Header)
	}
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
