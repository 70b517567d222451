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
	files, err := NewFiles()
	if err != nil {
		return nil, err
	}
	return files.Identity()
}

func newToken() []byte { return []byte(rand.Text() + rand.Text()) }

// AdminToken returns the administrator's token, which must not be changed.
func (id *Identity) AdminToken() []byte { return id.adminToken }
