package e2e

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
)

func TestANamedTokenHasItsOwnRoleAndOnlyItsHashIsKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := start(t, server.Config{DataDir: dir})
	c.create("/api/v1/namespaces", named("shop"))
	const shop = "/api/v1/namespaces/shop/configmaps"
	reader := c.tokenFor("reader", `"user":"ann","role":{"kind":"ClusterRole","name":"view","namespace":"shop"}`)
	plain := c.tokenFor("plain", `"user":"ann"`)
	equal(t, "user", reader.whoami(), "ann")
	reader.read(shop)
	reader.isRefused(http.StatusForbidden, configMaps)
	reader.isRefused(http.StatusForbidden, "/api/v1/configmaps")
	reader.expect(http.StatusForbidden, http.MethodPost, shop, named("a"))
	plain.isRefused(http.StatusForbidden, shop)

	token := reader.config.BearerToken
	c.expect(http.StatusForbidden, http.MethodPost, namedTokens, tokenObject("thief", token, `"user":"bob"`))
	c.expect(http.StatusUnprocessableEntity, http.MethodPatch, namedTokens+"/plain", `{"spec":{"groups":["system:masters"]}}`, mergePatch)
	c.withToken(c.read(namedTokens+"/reader").at("spec.sha256")).isRefused(http.StatusUnauthorized, shop)
	c.expect(http.StatusNotAcceptable, http.MethodGet, namedTokens, "", "Accept: application/vnd.kubernetes.protobuf")
	for _, file := range must(filepath.Glob(filepath.Join(dir, "*"))) {
		equal(t, file+" holds the token", bytes.Contains(must(os.ReadFile(file)), []byte(token)), false)
	}
	c.stop()
	c = start(t, server.Config{DataDir: dir})
	c.withToken(token).read(shop)

	orphan := c.tokenFor("orphan", `"user":"bob","role":{"kind":"ClusterRole","name":"view","namespace":"shop"}`)
	c.patch(namedTokens+"/orphan", `{"metadata":{"ownerReferences":null}}`)
	orphan.read(shop)
	c.remove("/api/v1/namespaces/shop")
	c.awaitCode(http.StatusNotFound, namedTokens+"/reader")
	c.create("/api/v1/namespaces", named("shop"))
	orphan.isRefused(http.StatusForbidden, shop)
}

func TestAChangeOfRightsHoldsFromTheNextRequest(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for range 100 {
		ann := c.user("ann")
		ann.isRefused(http.StatusForbidden, configMaps)
		c.create(roleBindings, bindingOf("view", "view", "ann"))
		ann.read(configMaps)
		c.remove(roleBindings + "/view")
		ann.isRefused(http.StatusForbidden, configMaps)
		c.remove(namedTokens + "/ann")
		ann.isRefused(http.StatusUnauthorized, configMaps)
	}
}

func TestMakingATokenTakesTheRightsThatItGives(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	ann := c.user("ann")
	c.grant("maker", "ann", rule("create", "coracle.internal", "tokens"), `{"verbs":["impersonate"],"apiGroups":[""],"resources":["users"],"resourceNames":["bob"]}`)
	c.create(roleBindings, bindingOf("view", "view", "ann"))
	for spec, want := range map[string]int{
		`"user":"bob"`: http.StatusCreated,
		`"user":"cy"`:  http.StatusForbidden,
		`"user":"bob","groups":["system:masters"]`:                                       http.StatusForbidden,
		`"user":"bob","role":{"kind":"ClusterRole","name":"view","namespace":"default"}`: http.StatusCreated,
		`"user":"bob","role":{"kind":"ClusterRole","name":"edit","namespace":"default"}`: http.StatusForbidden,
		`"user":"bob","role":{"kind":"ClusterRole","name":"view"}`:                       http.StatusForbidden,
		`"user":"bob","role":{"kind":"ClusterRole","name":"later"}`:                      http.StatusNotFound,
	} {
		ann.expect(want, http.MethodPost, namedTokens, tokenObject(strings.ToLower(rand.Text()), rand.Text(), spec))
	}
}

func TestTokensExpireByRunningTimeAndStayExpired(t *testing.T) {
	t.Parallel()
	var clock wrongClock
	config := server.Config{DataDir: t.TempDir(), Now: clock.now}
	c := start(t, config)
	lasting := []*cluster{c.tokenFor("hour", `"user":"ann","lifetimeSeconds":3600`), c.withToken(c.accountToken("default", ""))}
	for _, when := range clockJumps() {
		clock.set(when)
		for _, caller := range lasting {
			caller.read("/api")
		}
	}
	brief := c.tokenFor("brief", `"user":"ann","lifetimeSeconds":1`)
	brief.awaitCode(http.StatusUnauthorized, "/api")
	c.awaitValue(namedTokens+"/brief", "status.expired", "true")
	c.patch(namedTokens+"/brief/status", `{"status":{"expired":false,"expiresAtUptime":99999}}`)
	c.stop()
	c = start(t, config)
	c.withToken(brief.config.BearerToken).isRefused(http.StatusUnauthorized, "/api")
	for _, caller := range lasting {
		c.withToken(caller.config.BearerToken).read("/api")
	}
}

func TestAnAccountTokenRestsOnItsAccountAndItsObject(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	const account = `{"metadata":{"name":"app"}}`
	c.create(accounts, account)
	for _, bound := range []struct{ kind, collection, body string }{
		{"Pod", pods, `{"metadata":{"name":"x"},"spec":{"serviceAccountName":"app","containers":[{"name":"c","image":"app:1"}]}}`},
		{"Secret", ownSecrets, named("x")},
		{"Node", nodes, named("x")},
	} {
		c.create(bound.collection, bound.body)
		bearer := c.withToken(c.accountToken("app", fmt.Sprintf(`"boundObjectRef":{"apiVersion":"v1","kind":%q,"name":"x"}`, bound.kind)))
		equal(t, "user", bearer.whoami(), "system:serviceaccount:default:app")
		c.remove(bound.collection + "/x")
		c.create(bound.collection, bound.body)
		bearer.isRefused(http.StatusUnauthorized, "/api")
	}

	token, foreign := c.accountToken("app", ""), c.accountToken("app", `"audiences":["vault"]`)
	parts, encode := strings.Split(token, "."), base64.RawURLEncoding.EncodeToString
	otherClaims := strings.Split(c.accountToken("default", ""), ".")[1]
	for _, wrong := range []string{
		foreign, start(t, server.Config{}).accountToken("default", ""), parts[0] + "." + otherClaims + "." + parts[2], encode([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
	} {
		c.withToken(wrong).isRefused(http.StatusUnauthorized, "/api")
	}
	review := func(token, audiences string) string {
		return c.expect(http.StatusCreated, http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews",
			fmt.Sprintf(`{"spec":{"token":%q,"audiences":%s}}`, token, audiences)).at("status.audiences")
	}
	equal(t, "audiences", review(foreign, `["x","vault"]`), `["vault"]`)
	equal(t, "audiences", review(foreign, `[]`)+review(token, `["vault"]`), "")

	refusal := c.expect(http.StatusBadRequest, http.MethodPost, "/apis/authentication.k8s.io/v1/tokenreviews", "spec: {token: !!int canary}", headerForms()["yaml"])
	equal(t, "the error quotes the token", bytes.Contains(refusal.body, []byte("canary")), false)

	c.withToken(token).read("/api")
	c.patch(accounts+"/app", `{"metadata":{"finalizers":["example.test/hold"]}}`)
	c.remove(accounts + "/app")
	c.withToken(token).isRefused(http.StatusUnauthorized, "/api")
	c.patch(accounts+"/app", `{"metadata":{"finalizers":null}}`)
	c.create(accounts, account)
	c.withToken(token).isRefused(http.StatusUnauthorized, "/api")
}

func TestClientCertificates(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	var clock wrongClock
	dir, own := t.TempDir(), newSigner()
	c := start(t, server.Config{DataDir: dir, ClientCAFile: own.file(t), Now: clock.now})
	servers := signer{must(tls.LoadX509KeyPair(filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key")))}
	intermediate := signer{own.issue(&x509.Certificate{Subject: pkix.Name{CommonName: "branch"}, IsCA: true})}
	for _, by := range []signer{own, servers, intermediate} {
		equal(t, "user", c.withCertificate(by.certify("ann")).whoami(), "ann")
	}
	c.withCertificate(own.certify("bob", "system:masters")).read(nodes)

	distant := intermediate
	for i := range 3 {
		distant = signer{distant.issue(&x509.Certificate{Subject: pkix.Name{CommonName: fmt.Sprint("twig ", i)}, IsCA: true})}
	}
	masters := pkix.Name{CommonName: "bob", Organization: []string{"system:masters"}}
	for _, wrong := range []tls.Certificate{
		newSigner().certify("bob", "system:masters"), own.certify("", "system:masters"),
		signer{own.certify("ann")}.certify("bob", "system:masters"), distant.certify("bob", "system:masters"),
		own.issue(&x509.Certificate{Subject: masters, NotAfter: time.Now().Add(-time.Minute)}),
		own.issue(&x509.Certificate{Subject: masters, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}}),
	} {
		c.withCertificate(wrong).isRefused(http.StatusUnauthorized, "/api")
	}

	first, second := own.certify("ann"), own.certify("ann")
	clock.set(time.Unix(0, 0))
	ann, spare := c.withCertificate(first), c.withCertificate(second)
	ann.read("/api")
	c.create(revocations, fmt.Sprintf(`{"metadata":{"name":"one"},"spec":{"serial":"00:%X"}}`, first.Leaf.SerialNumber))
	ann.isRefused(http.StatusUnauthorized, "/api")
	spare.read("/api")
	clock.set(time.Now().AddDate(2, 0, 0))
	spare.isRefused(http.StatusUnauthorized, "/api")
	clock.set(time.Now())
	c.create(revocations, `{"metadata":{"name":"all"},"spec":{"user":"ann"}}`)
	spare.isRefused(http.StatusUnauthorized, "/api")
}

func TestAFullDatabaseStillTakesRevocations(t *testing.T) {
	t.Parallel()
	own := newSigner()
	c := start(t, server.Config{ClientCAFile: own.file(t), MaxDatabaseBytes: 256 << 10, Logger: slog.New(slog.DiscardHandler)})
	callers := []*cluster{c.user("ann"), c.withCertificate(own.certify("bob"))}
	for i, code := 0, http.StatusCreated; code == http.StatusCreated; i++ {
		code = must(c.try(http.MethodPost, nodes, named(fmt.Sprint("n", i)))).code
	}
	c.create(revocations, `{"metadata":{"name":"bob"},"spec":{"user":"bob"}}`)
	c.remove(namedTokens + "/ann")
	c.expect(http.StatusOK, http.MethodPatch, clusterRoles+"/system:aggregate-to-view", `[{"op":"remove","path":"/rules/0/verbs/0"}]`, headerForms()["json"])
	for _, caller := range callers {
		caller.isRefused(http.StatusUnauthorized, "/api")
	}
}

func (b binary) testAdminCredential(t *testing.T) {
	dir := t.TempDir()
	p := b.serve(t, nil, "--data-dir", dir)
	run := func(args ...string) []byte {
		return must(b.command(t, nil, append(args, "--data-dir", dir)...).Output())
	}
	watch := p.watchHTTP(nodes + "?watch=true")
	run("admin", "rotate")
	p.isRefused(http.StatusUnauthorized, nodes)
	watch.expectFailure(http.StatusUnauthorized)
	connect(t, must(os.ReadFile(p.kubeconfig))).read(nodes)
	connect(t, run("admin", "kubeconfig")).read(nodes)
	equal(t, "user", connect(t, run("certificate", "create", "--user", "ann")).whoami(), "ann")

	for _, name := range []string{"admin.kubeconfig", "admin.token"} {
		check(t, os.Remove(filepath.Join(dir, name)))
	}
	run("admin", "rotate")
	connect(t, must(os.ReadFile(p.kubeconfig))).read(nodes)

	before := must(os.ReadFile(p.kubeconfig))
	check(t, p.command.Process.Kill())
	_ = p.command.Wait() // it was killed
	run("admin", "rotate")
	again := b.serve(t, nil, "--data-dir", dir)
	again.read(nodes)
	again.withToken(connect(t, before).config.BearerToken).isRefused(http.StatusUnauthorized, nodes)
}
