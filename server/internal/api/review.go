package api

import (
	"net/http"
)

// review serves the access and token reviews, and the requests for a token. Each is answered, and nothing is stored.
func (h *Handler) review(r *request) error {
	body, err := h.readBodyAndOptions(r)
	if err != nil {
		return err
	}
	review, err := h.Registry.DecodeReview(r.context(), &r.scope, body)
	if err != nil {
		return err
	}
	if err := h.Access.Review(r.context(), r.caller.User, &r.scope, review); err != nil {
		return err
	}
	r.reply.Code = http.StatusCreated
	r.reply.Body, err = r.format.AppendValue(r.reply.Body, review)
	return err
}
