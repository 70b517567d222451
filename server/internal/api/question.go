package api

import "net/http"

// serveQuestion serves the reviews, and the requests for a token.
func (h *Handler) serveQuestion(c *call) error {
	body, err := h.readBody(c.exchange)
	if err != nil {
		return err
	}
	if err := c.parseWriteOptions(body.MediaType); err != nil {
		return err
	}
	question, err := h.Registry.ReadQuestion(c.context(), &c.Request, body)
	if err != nil {
		return err
	}
	if err := h.Access.Review(c.context(), c.caller.User, &c.Request, question); err != nil {
		return err
	}
	c.reply.Code = http.StatusCreated
	c.reply.Body, err = c.format.AppendValue(c.reply.Body, question)
	return err
}
