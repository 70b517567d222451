package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

const (
	rbacRoot        = "/apis/rbac.authorization.k8s.io/v1"
	clusterRoles    = rbacRoot + "/clusterroles"
	clusterBindings = rbacRoot + "/clusterrolebindings"
	roleBindings    = rbacRoot + "/namespaces/default/rolebindings"
	namedTokens     = "/apis/coracle.internal/v1/tokens"
	revocations     = "/apis/coracle.internal/v1/certificaterevocations"
	accounts        = "/api/v1/namespaces/default/serviceaccounts"
	ownSecrets      = "/api/v1/namespaces/default/secrets"
	selfReviews     = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
)

// withToken returns the same cluster as seen by the bearer of a token, or with "" by an anonymous caller.
func (c *cluster) withToken(token string) *cluster {
	other := *c
	other.config = rest.CopyConfig(c.config)
	other.config.BearerToken = token
	other.typed = typedClientsFor(other.config)
	return &other
}

func (c *cluster) withCertificate(certificate tls.Certificate) *cluster {
	other := c.withToken("")
	other.tls = c.tls.Clone()
	other.tls.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	other.http = &http.Client{Transport: &http.Transport{TLSClientConfig: other.tls}}
	c.t.Cleanup(other.http.CloseIdleConnections)
	return other
}

func tokenObject(name, token, spec string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"sha256":"%x",%s}}`, name, sha256.Sum256([]byte(token)), spec)
}

// tokenFor makes a named token with the given fields in its spec, and returns its bearer.
func (c *cluster) tokenFor(name, spec string) *cluster {
	c.t.Helper()
	token := rand.Text()
	c.create(namedTokens, tokenObject(name, token, spec))
	return c.withToken(token)
}

// user returns a caller whose token and user have the same name.
func (c *cluster) user(name string) *cluster {
	c.t.Helper()
	return c.tokenFor(name, fmt.Sprintf(`"user":%q`, name))
}

func (c *cluster) nodeIdentity(name string) *cluster {
	c.t.Helper()
	return c.tokenFor(name, fmt.Sprintf(`"user":"system:node:%s","groups":["system:nodes"]`, name))
}

func (c *cluster) accountToken(account, spec string) string {
	c.t.Helper()
	return c.expect(http.StatusCreated, http.MethodPost, accounts+"/"+account+"/token", `{"spec":{`+spec+`}}`).at("status.token")
}

// rule takes lists with commas.
func rule(verbs, groups, resources string) string {
	list := func(text string) string { return `["` + strings.ReplaceAll(text, ",", `","`) + `"]` }
	return fmt.Sprintf(`{"verbs":%s,"apiGroups":%s,"resources":%s}`, list(verbs), list(groups), list(resources))
}

func bindingOf(name, clusterRole, user string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":%q},"subjects":[{"kind":"User","name":%q}]}`, name, clusterRole, user)
}

// grant gives a user some rules everywhere, through a role and a binding of the given name.
func (c *cluster) grant(name, user string, rules ...string) {
	c.t.Helper()
	c.create(clusterRoles, fmt.Sprintf(`{"metadata":{"name":%q},"rules":[%s]}`, name, strings.Join(rules, ",")))
	c.create(clusterBindings, bindingOf(name, name, user))
}

func (c *cluster) whoami() string {
	c.t.Helper()
	return c.expect(http.StatusCreated, http.MethodPost, selfReviews, "{}").at("status.userInfo.username")
}

func (c *cluster) isRefused(code int, path string, headers ...string) {
	c.t.Helper()
	c.expect(code, http.MethodGet, path, "", headers...)
}

// signer is a certificate authority of the test's own.
type signer struct{ tls.Certificate }

func newSigner() signer {
	return signer{signer{}.issue(&x509.Certificate{Subject: pkix.Name{CommonName: "test authority"}, IsCA: true})}
}

func (s signer) file(t *testing.T) string {
	return writeFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Leaf.Raw})))
}

// issue makes a self-signed certificate if the signer is empty.
func (s signer) issue(template *x509.Certificate) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if template.BasicConstraintsValid = true; template.NotAfter.IsZero() {
		template.NotAfter = time.Now().AddDate(1, 0, 0)
	}
	if s.Leaf == nil {
		s.Leaf, s.PrivateKey = template, key
	}
	der := must(x509.CreateCertificate(rand.Reader, template, s.Leaf, key.Public(), s.PrivateKey))
	return tls.Certificate{Certificate: append([][]byte{der}, s.Certificate.Certificate...), PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func (s signer) certify(user string, groups ...string) tls.Certificate {
	return s.issue(&x509.Certificate{Subject: pkix.Name{CommonName: user, Organization: groups}, NotBefore: time.Now()})
}
