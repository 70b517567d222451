package access_test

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

	"github.com/prometheus/client_golang/prometheus"
	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/access/authz"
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
	*access.Service
	t         *testing.T
	registry  *resources.Registry
	stopStore func()
}

// newFixture runs a store, but not the service's controllers.
func newFixture(t *testing.T) *fixture {
	store := must(sqlstore.Open(t.Context(), sqlstore.Options{Path: filepath.Join(t.TempDir(), "db")}))
	stopStore := controllertest.Run(t, func(ctx context.Context) error { return errors.Join(store.Run(ctx), store.Close()) })
	catalog := must(resources.NewCatalog(resources.CatalogOptions{
		ServiceRanges: resources.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}},
	}))
	rt := &reconcile.Runtime{
		Registry: resources.NewRegistry(resources.Options{Store: store, Catalog: catalog}),
		Store:    store, Logger: slog.Default(), Now: time.Now, Metrics: prometheus.NewRegistry(),
	}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	f := &fixture{t: t, registry: rt.Registry, stopStore: stopStore, Service: access.New(authn.Options{
		Runtime: rt, AdminToken: []byte(rand.Text()), SigningKey: func() (*ecdsa.PrivateKey, error) { return key, nil },
	})}
	f.create("namespaces", "", `{"metadata":{"name":"default"}}`)
	return f
}

func (f *fixture) create(resource, namespace, body string) resources.Object {
	req := &resources.Request{Resource: f.registry.Catalog().Find(resource), Namespace: namespace}
	obj := must(req.Decode(resources.Body{MediaType: "application/json", Data: []byte(body)}))
	result := must(f.registry.Create(f.t.Context(), req, obj))
	return must(req.Resource.Decode(&result.Record))
}

// createNodeToken creates a token for the node n1, whose secret is its name.
func (f *fixture) createNodeToken(name, moreSpec string) {
	const format = `{"metadata":{"name":%q},"spec":{"sha256":"%x","user":"system:node:n1","groups":["system:nodes"]%s}}`
	f.create("tokens", "", fmt.Sprintf(format, name, sha256.Sum256([]byte(name)), moreSpec))
}

func (f *fixture) mayGetSecret(token, name string) error {
	caller, err := f.Authenticate(f.t.Context(), nil, token)
	if err != nil {
		return err
	}
	return f.Authorize(f.t.Context(), caller.User, &authz.Attributes{Verb: "get", Resource: "secrets", Namespace: "default", Name: name})
}

func TestDecisionsReadNoDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.createNodeToken("node", "")
	account := f.create("serviceaccounts", "default", `{"metadata":{"name":"app"}}`)
	issued := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(3600))}}
	controllertest.Check(t, f.IssueToken(t.Context(), resources.KeyOf(account), issued))
	f.create("pods", "default", `{"metadata":{"name":"p"},
		"spec":{"nodeName":"n1","imagePullSecrets":[{"name":"a"}],"containers":[{"name":"c","image":"app:1"}]}}`)
	f.create("roles", "default", `{"metadata":{"name":"r"},
		"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["secrets"],"resourceNames":["a"]}]}`)
	f.create("rolebindings", "default", `{"metadata":{"name":"r"},
		"roleRef":{"kind":"Role","name":"r"},"subjects":[{"kind":"ServiceAccount","name":"app"}]}`)
	expectDecisions := func() {
		t.Helper()
		for _, token := range []string{"node", issued.Status.Token} {
			allowed, refused := f.mayGetSecret(token, "a"), f.mayGetSecret(token, "b")
			if allowed != nil || !apierrors.IsForbidden(refused) {
				t.Fatalf("got %v and %v", allowed, refused)
			}
		}
		if err := f.mayGetSecret("wrong", "a"); !errors.Is(err, authn.ErrInvalidCredential) {
			t.Fatal(err)
		}
	}
	expectDecisions()
	f.stopStore()
	expectDecisions()
}
