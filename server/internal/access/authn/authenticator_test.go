package authn

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type fixture struct {
	*Authenticator
	t *testing.T
}

// newFixture runs a store, but neither the cache's loop nor the authenticator's controllers.
func newFixture(t *testing.T, options sqlstore.Options) *fixture {
	options.Path = filepath.Join(t.TempDir(), "db")
	store := must(sqlstore.Open(t.Context(), options))
	controllertest.Run(t, func(ctx context.Context) error { return errors.Join(store.Run(ctx), store.Close()) })
	catalog := must(resources.NewCatalog(resources.CatalogOptions{
		ServiceRanges: resources.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}},
	}))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	rt := &reconcile.Runtime{
		Registry: resources.NewRegistry(resources.Options{Store: store, Catalog: catalog}),
		Store:    store, Logger: slog.Default(), Now: time.Now, Metrics: prometheus.NewRegistry(),
	}
	f := &fixture{t: t, Authenticator: New(Options{
		Runtime: rt, AdminToken: []byte(rand.Text()), SigningKey: func() (*ecdsa.PrivateKey, error) { return key, nil },
	})}
	f.create("namespaces", "", `{"metadata":{"name":"ns"}}`)
	return f
}

func (f *fixture) create(resource, namespace, body string) resources.Object {
	req := &resources.Request{Resource: f.runtime.Registry.Catalog().Find(resource), Namespace: namespace}
	obj := must(req.Decode(resources.Body{MediaType: "application/json", Data: []byte(body)}))
	result := must(f.runtime.Registry.Create(f.t.Context(), req, obj))
	return must(req.Resource.Decode(&result.Record))
}

func (f *fixture) createToken(name, user string) {
	const format = `{"metadata":{"name":%q},"spec":{"sha256":"%x","user":%q,"groups":["system:nodes"]}}`
	f.create("tokens", "", fmt.Sprintf(format, name, sha256.Sum256([]byte(name)), user))
}

func (f *fixture) accountToken(account resources.Object, expiresAt time.Duration) string {
	claims := accountClaims{
		RegisteredClaims: jwt.RegisteredClaims{Audience: []string{serverAudience}},
		Subjects:         boundObjects{Namespace: "ns", Account: *referenceTo(account)}, ExpiresAtUptime: int64(expiresAt / time.Second),
	}
	return must(jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(must(f.SigningKey())))
}

func TestATableThatCompactionOvertookIsReadAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{HistoryAge: time.Millisecond})
	f.createToken("old", "ann")
	must(f.Authenticate(t.Context(), nil, "old"))
	f.createToken("new", "ann")
	old := &resources.Request{Resource: f.runtime.Registry.Catalog().Find("tokens"), Name: "old"}
	gone := must(f.runtime.Registry.Delete(t.Context(), old, new(metav1.DeleteOptions)))
	controllertest.Eventually(t, "the delete is compacted", func() bool {
		oldest, _, _ := f.store.Bounds(t.Context())
		return oldest >= gone.Record.Revision
	})
	must(f.Authenticate(t.Context(), nil, "new"))
	if _, err := f.Authenticate(t.Context(), nil, "old"); !errors.Is(err, ErrInvalidCredential) {
		t.Fatal(err)
	}
}

func TestTheExpiryOfAnAccountTokenOutlastsACrash(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{})
	controllertest.Run(t, f.Run)
	account := f.create("serviceaccounts", "ns", `{"metadata":{"name":"app"}}`)
	expiresAt := f.store.Uptime().Truncate(time.Second) + time.Second
	token := f.accountToken(account, expiresAt)
	controllertest.Eventually(t, "the token expires", func() bool {
		_, err := f.Authenticate(t.Context(), nil, token)
		return errors.Is(err, ErrInvalidCredential)
	})
	controllertest.Eventually(t, "that is saved", func() bool { return f.store.Clock().Saved() >= expiresAt })
	if f.store.Uptime() > expiresAt.Truncate(time.Minute)+time.Minute {
		t.Error("it was saved only along with the others of its minute")
	}
}
