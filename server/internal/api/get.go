package api

import (
	"github.com/coracle/coracle/sqlstore"
)

func (h *Handler) get(r *request) error {
	notOlderThan, err := parseVersion(r.query.Get("resourceVersion"))
	if err != nil {
		return err
	}
	if err := h.checkCommitted(r, notOlderThan); err != nil {
		return err
	}
	record, err := h.Registry.Get(r.context(), &r.scope)
	if err != nil {
		return err
	}
	return r.replyRecord(&record)
}

// checkCommitted fails with sqlstore.ErrFuture for a revision that has not been committed.
func (h *Handler) checkCommitted(r *request, revision int64) error {
	if revision == 0 {
		return nil
	}
	_, newest, err := h.storeOf(r).Bounds(r.context())
	if err == nil && revision > newest {
		return sqlstore.ErrFuture
	}
	return err
}
