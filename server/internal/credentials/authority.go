package credentials

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"time"
)

// unexpiringTemplate returns a template that is valid whatever a board's clock says. The end date is RFC 5280's "no expiry".
// The start cannot be earlier: rustls refuses a year before 1970 as malformed.
func unexpiringTemplate(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		BasicConstraintsValid: true,
	}
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func newKeyPEM() ([]byte, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return keyToPEM(key)
}

func keyToPEM(key *ecdsa.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// selfSign makes the authority's certificate. Its name follows from the key, so any two for one key are interchangeable.
func selfSign(keyPEM []byte) ([]byte, error) {
	block, _ := pem.Decode(keyPEM)
	if block == nil {
		return nil, errors.New("it holds no PEM key")
	}
	parsed, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	key, isOurs := parsed.(*ecdsa.PrivateKey)
	if err != nil || !isOurs {
		return nil, errors.New("it is no key that Coracle made, and it has no certificate")
	}
	public, err := key.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(public)
	template := unexpiringTemplate(fmt.Sprintf("coracle-ca-%x", digest[:4]))
	template.IsCA = true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// parseChain returns the certificates of a PEM file. Unlike crypto/tls, it does not skip what is cut short or damaged.
func parseChain(content []byte) (chain []*x509.Certificate, err error) {
	blocks := 0
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		blocks++
		if block.Type != "CERTIFICATE" {
			continue
		}
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		chain = append(chain, certificate)
	}
	switch {
	case blocks < bytes.Count(content, []byte("-----BEGIN")):
		return nil, errors.New("a PEM block is cut short or damaged")
	case len(chain) == 0:
		return nil, errors.New("it holds no PEM certificate")
	}
	return chain, nil
}

// checkAuthority finds the damage that leaves a certificate readable, but of no use to clients.
func checkAuthority(content []byte) error {
	chain, err := parseChain(content)
	if err != nil {
		return err
	}
	certificate := chain[0]
	switch {
	case !certificate.IsCA:
		return errors.New("it is not the certificate of an authority")
	case !bytes.Equal(certificate.RawIssuer, certificate.RawSubject) && len(certificate.AuthorityKeyId) > 0:
		return nil // the user's own intermediate, whose issuer is not here to verify it
	}
	return certificate.CheckSignatureFrom(certificate)
}
