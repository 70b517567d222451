package credentials

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strconv"
)

// Authority returns the certificate of the server's own authority.
func (id *Identity) Authority() *x509.Certificate { return id.authority.Leaf }

// LoadAuthorities returns the certificates in a PEM file.
func LoadAuthorities(file string) ([]*x509.Certificate, error) {
	content, err := readPEM(file)
	if err != nil {
		return nil, err
	}
	authorities, err := parseChain(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return authorities, nil
}

// SigningKey returns the key for the tokens of ServiceAccounts. It is derived from the authority's key, so there is
// no other file to lose. Any change to the derivation would invalidate the tokens that have been issued.
func (id *Identity) SigningKey() (*ecdsa.PrivateKey, error) {
	secret, err := x509.MarshalPKCS8PrivateKey(id.authority.PrivateKey)
	if err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		scalar, err := hkdf.Key(sha256.New, secret, nil, "coracle service account tokens "+strconv.Itoa(attempt), 32)
		if err != nil {
			return nil, err
		}
		if key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil { // one in four billion is out of range
			return key, nil
		}
	}
}

// ClientCertificate is a new certificate and its key, in PEM.
type ClientCertificate struct {
	Certificate, Key []byte
	// Serial is in hex.
	Serial string
}

// IssueClient makes a certificate that is good whatever the clock says, until it is revoked.
func (id *Identity) IssueClient(user string, groups []string) (*ClientCertificate, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	template := unexpiringTemplate(user)
	template.Subject.Organization = groups
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	der, err := x509.CreateCertificate(rand.Reader, template, id.authority.Leaf, key.Public(), id.authority.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	issued := &ClientCertificate{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Serial:      leaf.SerialNumber.Text(16),
	}
	issued.Key, err = keyToPEM(key)
	return issued, err
}
