package agent

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coracle/coracle/client/internal/secret"
	"github.com/coracle/coracle/client/internal/transport"
)

// issue signs a certificate that is not valid by today's clock. With no issuer it is a CA.
func issue(t *testing.T, issuer *tls.Certificate, name string, usage ...x509.ExtKeyUsage) *tls.Certificate {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{
		NotBefore: time.Date(2900, 1, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Date(2901, 1, 1, 0, 0, 0, 0, time.UTC),
		DNSNames: []string{name}, ExtKeyUsage: usage, BasicConstraintsValid: true, IsCA: issuer == nil,
	}
	template.Subject.CommonName = name
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, public, issuer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

func TestOnlyThePinnedServerIsSentAnything(t *testing.T) {
	authority := issue(t, nil, "ca")
	for name, shown := range map[string]*tls.Certificate{
		"its own":      issue(t, authority, transport.InternalName, x509.ExtKeyUsageServerAuth),
		"another CA's": issue(t, issue(t, nil, "ca"), transport.InternalName, x509.ExtKeyUsageServerAuth),
		"another name": issue(t, authority, "other", x509.ExtKeyUsageServerAuth),
		"a client's":   issue(t, authority, transport.InternalName, x509.ExtKeyUsageClientAuth),
	} {
		isGenuine := name == "its own"
		peer := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
			if !isGenuine {
				t.Errorf("%s certificate got a request", name)
			}
		}))
		shown.Certificate = append(shown.Certificate, authority.Leaf.Raw) // anyone can add that
		peer.TLS, peer.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{*shown}}, log.New(io.Discard, "", 0)
		peer.StartTLS()
		s := server{address: peer.Listener.Addr().String(), timeout: exchangeTimeout}
		_, pinErr := s.authority(t.Context(), secret.Pin(authority.Leaf))
		for _, err := range []error{pinErr, s.join(t.Context(), &identity{authority: authority.Leaf}, "token", joinRequest{})} {
			if isGenuine && err != nil || !isGenuine && !isUntrusted(err) {
				t.Errorf("%s certificate: got %v", name, err)
			}
		}
		peer.Close()
	}
}
