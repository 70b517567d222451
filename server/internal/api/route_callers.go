package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/gorilla/websocket"

	"github.com/coracle/coracle/server/internal/access/authn"
)

// Action answers a POST with a status code and JSON. An error is sent as a Status.
type Action func(ctx context.Context, caller authn.Caller, body []byte) (code int, reply []byte, err error)

// Socket refuses a caller, or returns what takes over the websocket once the request has been left behind.
type Socket func(caller authn.Caller, r *http.Request) (adopt func(*websocket.Conn), err error)

// identifyFor gives a route the chance to readmit a caller whose credential is not valid.
func (h *Handler) identifyFor(x *exchange, route Route) error {
	err := h.identify(x)
	if route.Readmit == nil || !errors.Is(err, authn.ErrInvalidCredential) {
		return err
	}
	if err := route.Readmit(x.request); err != nil {
		return err
	}
	x.writer.Header().Del("WWW-Authenticate")
	return h.identify(x)
}

func (h *Handler) serveAction(x *exchange, act Action) error {
	if x.request.Method != http.MethodPost {
		return methodNotAllowed(x)
	}
	if err := x.enter(h.writes); err != nil {
		return err
	}
	body, err := h.readBody(x)
	if err != nil {
		return err
	}
	code, reply, err := act(x.context(), x.caller, body.Data)
	if err == nil {
		x.reply.Code, x.reply.ContentType, x.reply.Body = code, "application/json", append(x.reply.Body, reply...)
	}
	return err
}

func (h *Handler) serveSocket(x *exchange, admit Socket) error {
	adopt, err := admit(x.caller, x.request)
	if err != nil {
		return err
	}
	conn, err := h.upgrade(x)
	if err == nil {
		adopt(conn)
	}
	return err
}
