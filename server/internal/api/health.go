package api

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/server/internal/release"
)

// The routes in this file need no credentials, so they give nothing away and pass no gate.

func checkReadOnly(x *exchange) error {
	if x.request.Method != http.MethodGet && x.request.Method != http.MethodHead {
		return methodNotAllowed(x)
	}
	return nil
}

func (h *Handler) serveHealth(x *exchange, probe string) error {
	if err := checkReadOnly(x); err != nil {
		return err
	}
	if probe != "livez" {
		if _, _, err := h.Store.Bounds(x.context()); err != nil || h.watches.running.Err() != nil {
			return apierrors.NewServiceUnavailable("not ready")
		}
	}
	x.reply.ContentType, x.reply.Body = "text/plain; charset=utf-8", append(x.reply.Body, "ok"...)
	return nil
}

func serveVersion(x *exchange) error {
	if err := checkReadOnly(x); err != nil {
		return err
	}
	text, err := json.MarshalIndent(release.Info(), "", "  ")
	x.reply.ContentType, x.reply.Body = runtime.ContentTypeJSON, append(x.reply.Body, text...)
	return err
}
