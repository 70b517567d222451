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

	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
)

// storePageBytes is how much of a list is in memory at a time.
const storePageBytes = 128 << 10

// position is where a list starts. Encoded, it is a continue token.
type position struct {
	Revision int64  `json:"rv,omitempty"`
	From     string `json:"from"`
	// Remaining is counted for the first page and carried along, so that later pages cost no more.
	Remaining int64 `json:"left,omitempty"`
}

func (p position) token() string {
	text, _ := json.Marshal(p) // numbers and a string cannot fail
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseToken(token string) (p position, err error) {
	text, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || json.Unmarshal(text, &p) != nil || p.From == "" || p.Revision < 0 {
		return p, apierrors.NewBadRequest("the continue token is not one that this server gave out")
	}
	return p, nil
}

// pager reads what one list request asks for, in as many pages of the store as that takes.
type pager struct {
	store     *sqlstore.Store
	selection sqlstore.Selection
	start     position
	limit     int
	// followHead reads each page at the newest revision instead of all at one.
	followHead bool
}

func (h *Handler) newPager(c *call) (*pager, error) {
	options, err := c.listOptions("list")
	if err != nil {
		return nil, err
	}
	p := &pager{store: h.Store, selection: options.selection, limit: int(min(options.Limit, math.MaxInt32))}
	switch match := options.ResourceVersionMatch; {
	case options.Continue != "" && options.revision != 0:
		err = apierrors.NewBadRequest("a continued list takes its resourceVersion from the token, and cannot name another")
	case options.Continue != "":
		p.start, err = parseToken(options.Continue)
	case match == metav1.ResourceVersionMatchExact, match == "" && p.limit > 0:
		p.start.Revision = options.revision
	default:
		err = h.checkReached(c.context(), options.revision)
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
	query := sqlstore.ListQuery{Selection: p.selection, From: p.start.From, MaxBytes: storePageBytes}
	for listed := 0; ; {
		if !p.followHead {
			query.Revision = p.start.Revision
		}
		if p.limit > 0 {
			query.MaxRecords = p.limit - listed
		}
		page, err := p.store.List(ctx, query)
		if err != nil {
			return metav1.ListMeta{}, p.explain(err)
		}
		if !p.followHead {
			p.start.Revision = page.Revision
		}
		if err := visit(&page); err != nil {
			return metav1.ListMeta{}, err
		}
		listed += len(page.Records)
		query.From = page.Next
		if page.Next == "" {
			return metav1.ListMeta{ResourceVersion: strconv.FormatInt(page.Revision, 10)}, nil
		}
		if p.limit > 0 && listed == p.limit {
			query.Revision = page.Revision
			return p.continuation(ctx, query)
		}
	}
}

func (p *pager) continuation(ctx context.Context, rest sqlstore.ListQuery) (meta metav1.ListMeta, err error) {
	next := position{Revision: rest.Revision, From: rest.From}
	if p.selection.Labels == nil && p.selection.Fields == nil {
		if next.Remaining = p.start.Remaining - int64(p.limit); next.Remaining <= 0 {
			next.Remaining, err = p.store.Count(ctx, rest)
		}
		meta.RemainingItemCount = &next.Remaining
	}
	meta.ResourceVersion, meta.Continue = strconv.FormatInt(next.Revision, 10), next.token()
	return meta, err
}

// explain offers a continued list whose snapshot is gone a token that goes on without it.
func (p *pager) explain(err error) error {
	if p.start.From == "" || !errors.Is(err, sqlstore.ErrCompacted) && !errors.Is(err, sqlstore.ErrFuture) {
		return err
	}
	expired := apierrors.NewResourceExpired(
		"the continue token has expired: list again, or go on from the token in this Status and accept a mix of versions")
	expired.ErrStatus.Continue = position{From: p.start.From}.token()
	return expired
}
