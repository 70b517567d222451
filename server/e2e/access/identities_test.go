package access

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestANamedTokenHasItsOwnRoleAndOnlyItsHashIsKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := e2e.Start(t, server.Config{DataDir: dir})
	c.Create("/api/v1/namespaces", e2e.Named("shop"))
	const shop = "/api/v1/namespaces/shop/configmaps"
	reader := c.TokenFor("reader", `"user":"ann","role":{"kind":"ClusterRole","name":"view","namespace":"shop"}`)
	plain := c.TokenFor("plain", `"user":"ann"`)
	e2e.Equal(t, "user", reader.WhoAmI(), "ann")
	reader.Read(shop)
	reader.ExpectGet(http.StatusForbidden, e2e.ConfigMaps)
	reader.ExpectGet(http.StatusForbidden, "/api/v1/configmaps")
	reader.Expect(http.StatusForbidden, http.MethodPost, shop, e2e.Named("a"))
	plain.ExpectGet(http.StatusForbidden, shop)

	token := reader.Config.BearerToken
	c.Expect(http.StatusForbidden, http.MethodPost, e2e.Tokens, e2e.TokenObject("thief", token, `"user":"bob"`))
	c.Expect(http.StatusUnprocessableEntity, http.MethodPatch, e2e.Tokens+"/plain",
		`{"spec":{"groups":["system:masters"]}}`, e2e.MergePatch)
	c.WithToken(c.Read(e2e.Tokens+"/reader").At("spec.sha256")).ExpectGet(http.StatusUnauthorized, shop)
	c.Expect(http.StatusNotAcceptable, http.MethodGet, e2e.Tokens, "", "Accept: application/vnd.kubernetes.protobuf")
	for _, file := range e2e.Must(filepath.Glob(filepath.Join(dir, "*"))) {
		e2e.Equal(t, file+" holds the token", bytes.Contains(e2e.Must(os.ReadFile(file)), []byte(token)), false)
	}
	c.Stop()
	c = e2e.Start(t, server.Config{DataDir: dir})
	c.WithToken(token).Read(shop)

	orphan := c.TokenFor("orphan", `"user":"bob","role":{"kind":"ClusterRole","name":"view","namespace":"shop"}`)
	c.Patch(e2e.Tokens+"/orphan", `{"metadata":{"ownerReferences":null}}`)
	orphan.Read(shop)
	c.Delete("/api/v1/namespaces/shop")
	c.AwaitCode(http.StatusNotFound, e2e.Tokens+"/reader")
	c.Create("/api/v1/namespaces", e2e.Named("shop"))
	orphan.ExpectGet(http.StatusForbidden, shop)
}

func TestAChangeOfRightsHoldsFromTheNextRequest(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for range 100 {
		ann := c.User("ann")
		ann.ExpectGet(http.StatusForbidden, e2e.ConfigMaps)
		c.Create(e2e.RoleBindings, e2e.BindingOf("view", "view", "ann"))
		ann.Read(e2e.ConfigMaps)
		c.Delete(e2e.RoleBindings + "/view")
		ann.ExpectGet(http.StatusForbidden, e2e.ConfigMaps)
		c.Delete(e2e.Tokens + "/ann")
		ann.ExpectGet(http.StatusUnauthorized, e2e.ConfigMaps)
	}
}

func TestMakingATokenTakesTheRightsThatItGives(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	ann := c.User("ann")
	c.Grant("maker", "ann", e2e.Rule("create", "coracle.internal", "tokens"),
		`{"verbs":["impersonate"],"apiGroups":[""],"resources":["users"],"resourceNames":["bob"]}`)
	c.Create(e2e.RoleBindings, e2e.BindingOf("view", "view", "ann"))
	for spec, want := range map[string]int{
		`"user":"bob"`: http.StatusCreated,
		`"user":"cy"`:  http.StatusForbidden,
		`"user":"bob","groups":["system:masters"]`:                                       http.StatusForbidden,
		`"user":"bob","role":{"kind":"ClusterRole","name":"view","namespace":"default"}`: http.StatusCreated,
		`"user":"bob","role":{"kind":"ClusterRole","name":"edit","namespace":"default"}`: http.StatusForbidden,
		`"user":"bob","role":{"kind":"ClusterRole","name":"view"}`:                       http.StatusForbidden,
		`"user":"bob","role":{"kind":"ClusterRole","name":"later"}`:                      http.StatusNotFound,
	} {
		ann.Expect(want, http.MethodPost, e2e.Tokens, e2e.TokenObject(strings.ToLower(rand.Text()), rand.Text(), spec))
	}
}

func TestTokensExpireByRunningTimeAndStayExpired(t *testing.T) {
	t.Parallel()
	var clock wrongClock
	config := server.Config{DataDir: t.TempDir(), Now: clock.now}
	c := e2e.Start(t, config)
	lasting := []*e2e.Cluster{c.TokenFor("hour", `"user":"ann","lifetimeSeconds":3600`), c.WithToken(c.AccountToken("default", ""))}
	for _, when := range clockJumps() {
		clock.set(when)
		for _, caller := range lasting {
			caller.Read("/api")
		}
	}
	brief := c.TokenFor("brief", `"user":"ann","lifetimeSeconds":1`)
	brief.AwaitCode(http.StatusUnauthorized, "/api")
	c.AwaitValue(e2e.Tokens+"/brief", "status.expired", "true")
	c.Patch(e2e.Tokens+"/brief/status", `{"status":{"expired":false,"expiresAtUptime":99999}}`)
	c.Stop()
	c = e2e.Start(t, config)
	c.WithToken(brief.Config.BearerToken).ExpectGet(http.StatusUnauthorized, "/api")
	for _, caller := range lasting {
		c.WithToken(caller.Config.BearerToken).Read("/api")
	}
}

func TestAnAccountTokenRestsOnItsAccountAndItsObject(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const account = `{"metadata":{"name":"app"}}`
	c.Create(e2e.ServiceAccounts, account)
	for _, bound := range []struct{ kind, collection, body string }{
		{"Pod", e2e.Pods, `{"metadata":{"name":"x"},"spec":{"serviceAccountName":"app","containers":[{"name":"c","image":"app:1"}]}}`},
		{"Secret", e2e.Secrets, e2e.Named("x")},
		{"Node", e2e.Nodes, e2e.Named("x")},
	} {
		c.Create(bound.collection, bound.body)
		bearer := c.WithToken(c.AccountToken("app", fmt.Sprintf(`"boundObjectRef":{"apiVersion":"v1","kind":%q,"name":"x"}`, bound.kind)))
		e2e.Equal(t, "user", bearer.WhoAmI(), "system:serviceaccount:default:app")
		c.Delete(bound.collection + "/x")
		c.Create(bound.collection, bound.body)
		bearer.ExpectGet(http.StatusUnauthorized, "/api")
	}

	token, foreign := c.AccountToken("app", ""), c.AccountToken("app", `"audiences":["vault"]`)
	parts, encode := strings.Split(token, "."), base64.RawURLEncoding.EncodeToString
	otherClaims := strings.Split(c.AccountToken("default", ""), ".")[1]
	for _, wrong := range []string{
		foreign, e2e.Start(t, server.Config{}).AccountToken("default", ""), parts[0] + "." + otherClaims + "." + parts[2],
		encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
	} {
		c.WithToken(wrong).ExpectGet(http.StatusUnauthorized, "/api")
	}
	review := func(token, audiences string) string {
		return c.Expect(http.StatusCreated, http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews",
			fmt.Sprintf(`{"spec":{"token":%q,"audiences":%s}}`, token, audiences)).At("status.audiences")
	}
	e2e.Equal(t, "audiences", review(foreign, `["x","vault"]`), `["vault"]`)
	e2e.Equal(t, "audiences", review(foreign, `[]`)+review(token, `["vault"]`), "")

	refusal := c.Expect(http.StatusBadRequest, http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews",
		"spec: {token: !!int canary}", e2e.Headers()["yaml"])
	e2e.Equal(t, "the error quotes the token", bytes.Contains(refusal.Body, []byte("canary")), false)

	c.WithToken(token).Read("/api")
	c.Patch(e2e.ServiceAccounts+"/app", `{"metadata":{"finalizers":["example.test/hold"]}}`)
	c.Delete(e2e.ServiceAccounts + "/app")
	c.WithToken(token).ExpectGet(http.StatusUnauthorized, "/api")
	c.Patch(e2e.ServiceAccounts+"/app", `{"metadata":{"finalizers":null}}`)
	c.Create(e2e.ServiceAccounts, account)
	c.WithToken(token).ExpectGet(http.StatusUnauthorized, "/api")
}

func TestClientCertificates(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	var clock wrongClock
	dir, own := t.TempDir(), e2e.NewSigner()
	c := e2e.Start(t, server.Config{DataDir: dir, ClientCAFile: own.File(t), Now: clock.now})
	servers := e2e.Signer{Certificate: e2e.Must(tls.LoadX509KeyPair(filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key")))}
	intermediate := e2e.Signer{Certificate: own.Issue(&x509.Certificate{Subject: pkix.Name{CommonName: "branch"}, IsCA: true})}
	for _, by := range []e2e.Signer{own, servers, intermediate} {
		e2e.Equal(t, "user", c.WithCertificate(by.Certify("ann")).WhoAmI(), "ann")
	}
	c.WithCertificate(own.Certify("bob", "system:masters")).Read(e2e.Nodes)

	distant := intermediate
	for i := range 3 {
		distant = e2e.Signer{
			Certificate: distant.Issue(&x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint("twig ", i)}, IsCA: true}),
		}
	}
	masters := pkix.Name{CommonName: "bob", Organization: []string{"system:masters"}}
	for _, wrong := range []tls.Certificate{
		e2e.NewSigner().Certify("bob", "system:masters"), own.Certify("", "system:masters"),
		e2e.Signer{Certificate: own.Certify("ann")}.Certify("bob", "system:masters"), distant.Certify("bob", "system:masters"),
		own.Issue(&x509.Certificate{Subject: masters, NotAfter: time.Now().Add(-time.Minute)}),
		own.Issue(&x509.Certificate{Subject: masters, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}),
	} {
		c.WithCertificate(wrong).ExpectGet(http.StatusUnauthorized, "/api")
	}

	first, second := own.Certify("ann"), own.Certify("ann")
	clock.set(time.Unix(0, 0))
	ann, spare := c.WithCertificate(first), c.WithCertificate(second)
	ann.Read("/api")
	c.Create(e2e.Revocations, fmt.Sprintf(`{"metadata":{"name":"one"},"spec":{"serial":"00:%X"}}`, first.Leaf.SerialNumber))
	ann.ExpectGet(http.StatusUnauthorized, "/api")
	spare.Read("/api")
	clock.set(time.Now().AddDate(2, 0, 0))
	spare.ExpectGet(http.StatusUnauthorized, "/api")
	clock.set(time.Now())
	c.Create(e2e.Revocations, `{"metadata":{"name":"all"},"spec":{"user":"ann"}}`)
	spare.ExpectGet(http.StatusUnauthorized, "/api")
}

func TestAFullDatabaseStillTakesRevocations(t *testing.T) {
	t.Parallel()
	own := e2e.NewSigner()
	c := e2e.Start(t, server.Config{ClientCAFile: own.File(t), MaxDatabaseBytes: 256 << 10, Logger: slog.New(slog.DiscardHandler)})
	callers := []*e2e.Cluster{c.User("ann"), c.WithCertificate(own.Certify("bob"))}
	for i, code := 0, http.StatusCreated; code == http.StatusCreated; i++ {
		code = e2e.Must(c.Try(http.MethodPost, e2e.Nodes, e2e.Named(fmt.Sprint("n", i)))).Code
	}
	c.Create(e2e.Revocations, `{"metadata":{"name":"bob"},"spec":{"user":"bob"}}`)
	c.Delete(e2e.Tokens + "/ann")
	c.Expect(http.StatusOK, http.MethodPatch, e2e.ClusterRoles+"/system:aggregate-to-view",
		`[{"op":"remove","path":"/rules/0/verbs/0"}]`, e2e.Headers()["json"])
	for _, caller := range callers {
		caller.ExpectGet(http.StatusUnauthorized, "/api")
	}
}
