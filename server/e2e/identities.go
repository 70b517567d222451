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
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

// Paths of the resources that concern access.
const (
	rbacRoot            = "/apis/rbac.authorization.k8s.io/v1"
	ClusterRoles        = rbacRoot + "/clusterroles"
	ClusterRoleBindings = rbacRoot + "/clusterrolebindings"
	RoleBindings        = rbacRoot + "/namespaces/default/rolebindings"
	Tokens              = "/apis/coracle.internal/v1/tokens"
	Revocations         = "/apis/coracle.internal/v1/certificaterevocations"
	ServiceAccounts     = "/api/v1/namespaces/default/serviceaccounts"
	selfReviews         = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
)

// WithToken returns the same cluster as seen by the bearer of a token, or with "" by an anonymous caller.
func (c *Cluster) WithToken(token string) *Cluster {
	other := *c
	other.Config = rest.CopyConfig(c.Config)
	other.Config.BearerToken = token
	other.Typed = TypedClientsFor(other.Config)
	return &other
}

// WithCertificate returns the same cluster as seen by the holder of a client certificate.
func (c *Cluster) WithCertificate(certificate tls.Certificate) *Cluster {
	other := c.WithToken("")
	other.TLS = c.TLS.Clone()
	other.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &certificate, nil }
	other.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: other.TLS}}
	c.T.Cleanup(other.HTTP.CloseIdleConnections)
	return other
}

// TokenObject returns a Token as JSON, with the token's hash and the given members in its spec.
func TokenObject(name, token, spec string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"sha256":"%x",%s}}`, name, sha256.Sum256([]byte(token)), spec)
}

// TokenFor makes a named token with the given fields in its spec, and returns its bearer.
func (c *Cluster) TokenFor(name, spec string) *Cluster {
	c.T.Helper()
	token := rand.Text()
	c.Create(Tokens, TokenObject(name, token, spec))
	return c.WithToken(token)
}

// User returns a caller whose token and user have the same name.
func (c *Cluster) User(name string) *Cluster {
	c.T.Helper()
	return c.TokenFor(name, fmt.Sprintf(`"user":%q`, name))
}

// NodeIdentity returns a caller with the user and group of a node.
func (c *Cluster) NodeIdentity(name string) *Cluster {
	c.T.Helper()
	return c.TokenFor(name, fmt.Sprintf(`"user":"system:node:%s","groups":["system:nodes"]`, name))
}

// AccountToken requests a token for a ServiceAccount, with the given members in the request's spec.
func (c *Cluster) AccountToken(account, spec string) string {
	c.T.Helper()
	return c.Expect(http.StatusCreated, http.MethodPost, ServiceAccounts+"/"+account+"/token", `{"spec":{`+spec+`}}`).At("status.token")
}

// Rule returns an RBAC rule as JSON. Each argument is a list with commas.
func Rule(verbs, groups, resources string) string {
	list := func(text string) string { return `["` + strings.ReplaceAll(text, ",", `","`) + `"]` }
	return fmt.Sprintf(`{"verbs":%s,"apiGroups":%s,"resources":%s}`, list(verbs), list(groups), list(resources))
}

// BindingOf returns a binding of a ClusterRole to a user, as JSON.
func BindingOf(name, clusterRole, user string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":%q},"subjects":[{"kind":"User","name":%q}]}`,
		name, clusterRole, user)
}

// Grant gives a user some rules everywhere, through a role and a binding of the given name.
func (c *Cluster) Grant(name, user string, rules ...string) {
	c.T.Helper()
	c.Create(ClusterRoles, fmt.Sprintf(`{"metadata":{"name":%q},"rules":[%s]}`, name, strings.Join(rules, ",")))
	c.Create(ClusterRoleBindings, BindingOf(name, name, user))
}

// WhoAmI returns the user that the server takes the caller for.
func (c *Cluster) WhoAmI() string {
	c.T.Helper()
	return c.Expect(http.StatusCreated, http.MethodPost, selfReviews, "{}").At("status.userInfo.username")
}

// ExpectGet makes a GET that must get the given status code.
func (c *Cluster) ExpectGet(code int, path string, headers ...string) {
	c.T.Helper()
	c.Expect(code, http.MethodGet, path, "", headers...)
}

// Signer is a certificate authority of the test's own.
type Signer struct{ tls.Certificate }

// NewSigner returns a new CA.
func NewSigner() Signer {
	return Signer{Signer{}.Issue(&x509.Certificate{Subject: pkix.Name{CommonName: "test authority"}, IsCA: true})}
}

// File writes the CA's certificate to a file and returns the path.
func (s Signer) File(t *testing.T) string {
	return WriteFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Leaf.Raw})))
}

// Issue signs a certificate for a new key. An empty Signer makes a self-signed one.
func (s Signer) Issue(template *x509.Certificate) tls.Certificate {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template.BasicConstraintsValid = true
	if template.NotAfter.IsZero() {
		template.NotAfter = time.Now().AddDate(1, 0, 0)
	}
	if s.Leaf == nil {
		s.Leaf, s.PrivateKey = template, key
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, s.Leaf, key.Public(), s.PrivateKey))
	return tls.Certificate{
		Certificate: append([][]byte{der}, s.Certificate.Certificate...), PrivateKey: key, Leaf: Must(x509.ParseCertificate(der)),
	}
}

// Certify issues a client certificate.
func (s Signer) Certify(user string, groups ...string) tls.Certificate {
	return s.Issue(&x509.Certificate{Subject: pkix.Name{CommonName: user, Organization: groups}, NotBefore: time.Now()})
}

// PEM returns the CA's certificate.
func (s Signer) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Leaf.Raw})
}

// DirectoryWithCA returns a data directory that has only a CA.
func DirectoryWithCA(t *testing.T, authority Signer) string {
	dir := t.TempDir()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(authority.PrivateKey))})
	Check(t, os.WriteFile(filepath.Join(dir, "ca.crt"), authority.PEM(), 0o600))
	Check(t, os.WriteFile(filepath.Join(dir, "ca.key"), key, 0o600))
	return dir
}
