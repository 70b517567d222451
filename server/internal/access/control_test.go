package access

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
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type fixture struct {
	*Service
	t         *testing.T
	stopStore func()
}

// newFixture runs a store, but not the control's own loops.
func newFixture(t *testing.T, options sqlstore.Options) *fixture {
	options.Path = filepath.Join(t.TempDir(), "db")
	store := must(sqlstore.Open(t.Context(), options))
	catalog := must(resources.BuiltIn(resources.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}}, nil))
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	f := &fixture{t: t, Service: New(Options{
		Catalog: catalog, Store: store, Registry: resources.NewRegistry(store, catalog, slog.Default(), time.Now), Logger: slog.Default(),
		Now: time.Now, AdminToken: []byte(rand.Text()), SigningKey: func() (*ecdsa.PrivateKey, error) { return key, nil },
	})}
	f.stopStore = f.run(func(ctx context.Context) error { return errors.Join(store.Run(ctx), store.Close()) })
	f.create("namespaces", "", `{"metadata":{"name":"ns"}}`)
	return f
}

func (f *fixture) run(loop func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- loop(ctx) }()
	stop = sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			f.t.Error("a loop failed")
		}
	})
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) create(resource, namespace, body string) resources.Object {
	req := &resources.Request{Resource: f.Catalog.Find(resource), Namespace: namespace}
	result := must(f.Registry.Create(f.t.Context(), req, must(req.Decode(resources.Body{MediaType: "application/json", Data: []byte(body)}))))
	return must(req.Resource.Decode(&result.Record))
}

func (f *fixture) createToken(name, user string) {
	f.create("tokens", "", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"sha256":"%x","user":%q,"groups":["system:nodes"]}}`, name, sha256.Sum256([]byte(name)), user))
}

func (f *fixture) accountToken(account resources.Object, expiresAt time.Duration) string {
	claims := accountClaims{
		RegisteredClaims: jwt.RegisteredClaims{Audience: []string{ownAudience}},
		Subjects:         boundObjects{Namespace: "ns", Account: *referenceTo(account)}, ExpiresAtUptime: int64(expiresAt / time.Second),
	}
	return must(jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(must(f.SigningKey())))
}

func (f *fixture) mayGetSecret(token, name string) error {
	caller, err := f.Authenticate(f.t.Context(), nil, token)
	if err != nil {
		return err
	}
	return f.Authorize(f.t.Context(), caller.User, &Attributes{Verb: "get", Resource: "secrets", Namespace: "ns", Name: name})
}

func (f *fixture) await(what string, holds func() bool) {
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatal("gave up waiting until " + what)
		}
	}
}

func TestDecisionsReadNoDatabase(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{})
	f.createToken("node", "system:node:n1")
	account := f.accountToken(f.create("serviceaccounts", "ns", `{"metadata":{"name":"app"}}`), time.Hour)
	f.create("pods", "ns", `{"metadata":{"name":"p"},"spec":{"nodeName":"n1","imagePullSecrets":[{"name":"a"}],"containers":[{"name":"c","image":"app:1"}]}}`)
	f.create("roles", "ns", `{"metadata":{"name":"r"},"rules":[{"verbs":["get"],"apiGroups":[""],"resources":["secrets"],"resourceNames":["a"]}]}`)
	f.create("rolebindings", "ns", `{"metadata":{"name":"r"},"roleRef":{"kind":"Role","name":"r"},"subjects":[{"kind":"ServiceAccount","name":"app"}]}`)
	for range 2 {
		for _, token := range []string{"node", account} {
			if allowed, refused := f.mayGetSecret(token, "a"), f.mayGetSecret(token, "b"); allowed != nil || !apierrors.IsForbidden(refused) {
				t.Fatalf("got %v and %v", allowed, refused)
			}
		}
		if err := f.mayGetSecret("wrong", "a"); !errors.Is(err, ErrInvalidCredential) {
			t.Fatal(err)
		}
		f.stopStore()
	}
}

func TestACopyThatCompactionOvertookIsReadAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t, sqlstore.Options{HistoryAge: time.Millisecond})
	f.createToken("old", "ann")
	must(f.Authenticate(t.Context(), nil, "old"))
	f.createToken("new", "ann")
	gone := must(f.Registry.Delete(t.Context(), &resources.Request{Resource: f.Catalog.Stored(storedTokens), Name: "old"}, new(metav1.DeleteOptions)))
	f.await("the delete is compacted", func() bool {
		oldest, _, _ := f.Store.Bounds(t.Context())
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
	f.run(f.Run)
	account := f.create("serviceaccounts", "ns", `{"metadata":{"name":"app"}}`)
	expiresAt := f.Store.Uptime().Truncate(time.Second) + time.Second
	token := f.accountToken(account, expiresAt)
	f.await("the token expires", func() bool { return errors.Is(f.mayGetSecret(token, "a"), ErrInvalidCredential) })
	f.await("that is saved", func() bool { return f.Store.SavedUptime() >= expiresAt })
	if f.Store.Uptime() > expiresAt.Truncate(time.Minute)+time.Minute {
		t.Error("it was saved only along with the others of its minute")
	}
}
