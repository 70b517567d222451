package api

import (
	"github.com/coracle/coracle/sqlstore"
)

func (h *Handler) serveGet(c *call) error {
	notOlderThan, err := parseVersion(c.query.Get("resourceVersion"))
	if err != nil {
		return err
	}
	if err := h.checkReached(c, notOlderThan); err != nil {
		return err
	}
	record, err := h.Registry.Get(c.context(), &c.Request)
	if err != nil {
		return err
	}
	return c.replyRecord(&record)
}

func (c *call) replyRecord(record *sqlstore.Record) (err error) {
	c.reply.Body, err = c.encoder().AppendRecord(c.reply.Body, record)
	return err
}

func (h *Handler) storeOf(c *call) *sqlstore.Store { return h.Store.For(c.Resource.StoredAs()) }

// checkReached fails with sqlstore.ErrFuture for a revision that has not been committed.
func (h *Handler) checkReached(c *call, revision int64) error {
	if revision == 0 {
		return nil
	}
	_, newest, err := h.storeOf(c).Bounds(c.context())
	if err == nil && revision > newest {
		return sqlstore.ErrFuture
	}
	return err
}

func (h *Handler) serveList(c *call) error {
	pager, err := h.newPager(c)
	if err != nil {
		return err
	}
	return c.encoder().WriteList(c.reply, pager.list(c.context()))
}
