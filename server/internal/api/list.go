package api

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/internal/apistatus"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
)

// A list has up to pagesPerList pages in memory. Large pages are faster, so the lists in flight share out Options.ListPageBytes.
const (
	pagesPerList = 3
	maxPageBytes = 512 << 10
	minPageBytes = 32 << 10
)

// list parses the options, works out where the list starts, and then reads it a page at a time as it is written out.
func (h *Handler) list(r *request) error {
	options, err := r.parseListOptions("list")
	if err != nil {
		return err
	}
	pager, err := h.newPager(r, options)
	if err != nil {
		return err
	}
	return r.encoder().WriteList(r.reply, pager.list(r.context()))
}

// continueToken says where a list starts.
type continueToken struct {
	Revision int64  `json:"rv,omitempty"`
	From     string `json:"from"`
	// Remaining is counted for the first page and carried along, so that later pages cost no more.
	Remaining int64 `json:"left,omitempty"`
}

func (p continueToken) encode() string {
	text, _ := json.Marshal(p) // numbers and a string cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func decodeContinueToken(token string) (p continueToken, err error) {
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &p) != nil || p.From == "" || p.Revision < 0 {
		return p, apierrors.NewBadRequest("the continue token is not one that this server gave out")
	}
	return p, nil
}

// pager reads what one list request asks for, in as many pages of the store as that takes.
type pager struct {
	handler   *Handler
	request   *request
	selection sqlstore.Selection
	start     continueToken
	limit     int
	// followHead reads each page at the newest revision instead of all at one.
	followHead bool
}

// newPager finds the start of a list, from its continue token or its resourceVersion.
func (h *Handler) newPager(r *request, options *listOptions) (p *pager, err error) {
	p = &pager{handler: h, request: r, selection: options.selection, limit: int(min(options.Limit, math.MaxInt32))}
	switch match := options.ResourceVersionMatch; {
	case options.Continue != "" && options.revision != 0:
		err = apierrors.NewBadRequest("a continued list takes its resourceVersion from the token, and cannot name another")
	case options.Continue != "":
		p.start, err = decodeContinueToken(options.Continue)
	case match == metav1.ResourceVersionMatchExact, match == "" && p.limit > 0:
		p.start.Revision = options.revision
	default:
		err = h.checkCommitted(r, options.revision)
	}
	return p, err
}

func (p *pager) list(ctx context.Context) wire.List {
	return wire.List{
		MayContinue: p.limit > 0,
		Pages:       func(visit func(*sqlstore.Page) error) (metav1.ListMeta, error) { return p.pages(ctx, visit) },
	}
}

func (p *pager) pages(ctx context.Context, visit func(*sqlstore.Page) error) (metav1.ListMeta, error) {
	query := sqlstore.ListQuery{Selection: p.selection, Revision: p.start.Revision, From: p.start.From, MaxRecords: p.limit}
	p.handler.listsInFlight.Add(1)
	defer p.handler.listsInFlight.Add(-1)
	page, isLast, err := p.read(ctx, &query)
	if err != nil {
		return metav1.ListMeta{}, p.explainExpiry(err)
	}
	p.start.Revision = query.Revision
	p.warnOfDamage(page)
	if isLast {
		err = visit(&page)
	} else {
		err = p.readAhead(ctx, &query, page, visit)
	}
	if err != nil {
		return metav1.ListMeta{}, err
	}
	query.Revision = page.Revision
	return p.metadata(ctx, query)
}

// warnOfDamage names the objects that a list leaves out.
// The headers are sent with the first page, so for later pages it can only name those that the store already knows of.
func (p *pager) warnOfDamage(first sqlstore.Page) {
	keys := p.handler.Store.Integrity().KnownDamaged()
	if first.Next == "" {
		keys = nil
	}
	for _, record := range first.Damaged {
		keys = append(keys, record.Key)
	}
	byName := p.selection
	byName.Labels, byName.Fields = nil, nil
	for _, key := range keys {
		if byName.Matches(&sqlstore.Record{Key: key}) {
			p.request.warn(key.Describe() + " is damaged, and left out of this list; delete it or replace it")
		}
	}
}

// read returns a page and moves the query past it.
func (p *pager) read(ctx context.Context, query *sqlstore.ListQuery) (page sqlstore.Page, isLast bool, err error) {
	share := p.handler.ListPageBytes / pagesPerList / max(1, int(p.handler.listsInFlight.Load()))
	query.MaxBytes = min(maxPageBytes, max(minPageBytes, share))
	page, err = p.handler.Store.List(ctx, *query)
	query.From = page.Next
	if !p.followHead {
		query.Revision = page.Revision
	}
	if p.limit > 0 {
		query.MaxRecords -= len(page.Records)
	}
	return page, page.Next == "" || p.limit > 0 && query.MaxRecords == 0, err
}

// readAhead visits the first page and the rest, reading each while the one before it goes out.
func (p *pager) readAhead(ctx context.Context, query *sqlstore.ListQuery, first sqlstore.Page, visit func(*sqlstore.Page) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	pages := make(chan sqlstore.Page, 1)
	pages <- first
	go func() {
		defer close(pages)
		if err := p.readRest(ctx, query, pages); err != nil {
			stop(p.explainExpiry(err))
		}
	}()
	for page := range pages {
		if err := visit(&page); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (p *pager) readRest(ctx context.Context, query *sqlstore.ListQuery, pages chan<- sqlstore.Page) (err error) {
	defer apistatus.RecoverPanic(&err, p.handler.Logger, p.request.http.URL.Path) // it has a goroutine of its own
	for {
		page, isLast, err := p.read(ctx, query)
		if err != nil {
			return err
		}
		select {
		case pages <- page:
		case <-ctx.Done():
		}
		if isLast {
			return nil
		}
	}
}

func (p *pager) metadata(ctx context.Context, rest sqlstore.ListQuery) (meta metav1.ListMeta, err error) {
	meta.ResourceVersion = strconv.FormatInt(rest.Revision, 10)
	if rest.From == "" {
		return meta, nil
	}
	next := continueToken{Revision: rest.Revision, From: rest.From}
	if p.selection.Labels == nil && p.selection.Fields == nil {
		next.Remaining = p.start.Remaining - int64(p.limit)
		if next.Remaining <= 0 {
			next.Remaining, err = p.handler.Store.Count(ctx, rest)
		}
		meta.RemainingItemCount = &next.Remaining
	}
	meta.Continue = next.encode()
	return meta, err
}

// explainExpiry words the error of a continued list whose revision is gone, and adds a token that goes on at the newest.
func (p *pager) explainExpiry(err error) error {
	if p.start.From == "" || !errors.Is(err, sqlstore.ErrCompacted) && !errors.Is(err, sqlstore.ErrFuture) {
		return err
	}
	expired := apierrors.NewResourceExpired(
		"the continue token has expired: list again, or go on from the token in this Status and accept a mix of versions")
	expired.ErrStatus.Continue = continueToken{From: p.start.From}.encode()
	return expired
}
