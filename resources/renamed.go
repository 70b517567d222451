package resources

import (
	"context"
	"log/slog"
	"net"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// This file forwards the old names until their callers have moved.

func BuiltIn(ranges ServiceRanges, switches map[string]bool) (*Catalog, error) {
	return NewCatalog(CatalogOptions{ServiceRanges: ranges, Switches: switches})
}

func NewRegistry(store *sqlstore.Store, catalog *Catalog, logger *slog.Logger, now func() time.Time) *Registry {
	late := &Options{Dial: new(net.Dialer).DialContext}
	r := NewRegistryFrom(Options{
		Store: store, Catalog: catalog, Logger: logger, Now: now,
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			return late.Dial(ctx, network, address)
		},
		ReviewAccess: func(ctx context.Context, review *authorizationv1.SubjectAccessReview) error {
			return late.ReviewAccess(ctx, review)
		},
	})
	r.late = late
	return r
}

func (r *Registry) DialWebhooksWith(dial func(ctx context.Context, network, address string) (net.Conn, error)) {
	r.late.Dial = dial
}

func (r *Registry) ReviewAccessWith(review func(context.Context, *authorizationv1.SubjectAccessReview) error) {
	r.late.ReviewAccess = review
}

func (r *Resource) Answers(subresource string) bool  { return r.IsReview(subresource) }
func (r *Resource) Acts(subresource string) bool     { return r.IsAction(subresource) }
func (r *Resource) Connects(subresource string) bool { return r.IsConnect(subresource) }

func (r *Registry) Settled(ctx context.Context) (*Catalog, error) { return r.AwaitCatalog(ctx) }

func (r *Registry) ReadQuestion(ctx context.Context, req *Request, body Body) (Object, error) {
	return r.DecodeReview(ctx, req, body)
}

func (r *Registry) Act(ctx context.Context, req *Request, body Body) (*metav1.Status, error) {
	return r.RunAction(ctx, req, body)
}

func (r *Registry) AdmitProxying(ctx context.Context, req *Request, path string) (string, error) {
	return r.AdmitConnect(ctx, req, path)
}

func OwnedBy(owner types.UID) sqlstore.Tag { return OwnerTag(owner) }
func Blocks(owner types.UID) sqlstore.Tag  { return BlockingOwnerTag(owner) }
func AwaitsCollector() sqlstore.Tag        { return GCFinalizerTag() }
func Uses(used sqlstore.Key) sqlstore.Tag  { return InUseTag(used) }
