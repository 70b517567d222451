// Package credentials makes and keeps the server's certificate authority and the administrator's token,
// and supplies the certificates that the server shows. Its types are safe for concurrent use.
package credentials

import (
	"crypto/rand"
	"crypto/tls"
)

// Identity is what makes a server the same server to its clients. It never changes.
type Identity struct {
	certificatePEM []byte
	adminToken     []byte
	authority      tls.Certificate
}

// New makes an identity that is stored nowhere.
func New() (*Identity, error) {
	keyPEM, err := newKeyPEM()
	if err != nil {
		return nil, err
	}
	id := &Identity{adminToken: newToken()}
	if id.certificatePEM, err = selfSign(keyPEM); err != nil {
		return nil, err
	}
	id.authority, err = tls.X509KeyPair(id.certificatePEM, keyPEM)
	return id, err
}

func newToken() []byte { return []byte(rand.Text() + rand.Text()) }

// AdminToken returns the administrator's token, which must not be changed.
func (id *Identity) AdminToken() []byte { return id.adminToken }
