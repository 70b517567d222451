// Package credentials makes and keeps the server's certificate authority and the administrator's token.
package credentials

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coracle/coracle/server/internal/datadir"
)

// Identity is what makes a server the same server to its clients. It never changes.
type Identity struct {
	certificatePEM, keyPEM []byte
	adminToken             []byte
	authority              tls.Certificate
}

// New makes an identity.
func New() (*Identity, error) {
	certificatePEM, keyPEM, err := newAuthority()
	if err != nil {
		return nil, err
	}
	id := &Identity{certificatePEM: certificatePEM, keyPEM: keyPEM, adminToken: []byte(rand.Text() + rand.Text())}
	id.authority, err = tls.X509KeyPair(certificatePEM, keyPEM)
	return id, err
}

func (id *Identity) files() map[string]*[]byte {
	return map[string]*[]byte{datadir.CACertificate: &id.certificatePEM, datadir.CAKey: &id.keyPEM, datadir.AdminToken: &id.adminToken}
}

// Load reads the identity in a data directory, and makes one on the first start.
// That start writes it before the database, so beside a database a missing file is damage and is not papered over.
func Load(dir *datadir.Dir) (*Identity, error) {
	id, err := read(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return id, err
	}
	if _, noDatabase := os.Stat(dir.Path(datadir.Database)); !errors.Is(noDatabase, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: put the file back from a backup", err)
	}
	if id, err = New(); err != nil {
		return nil, err
	}
	// What an interrupted first start left goes first, or another interruption could leave a mixed set.
	for name := range id.files() {
		if err := os.RemoveAll(dir.Path(name)); err != nil {
			return nil, err
		}
	}
	for name, content := range id.files() {
		if err := dir.Write(name, *content); err != nil {
			return nil, err
		}
	}
	return id, nil
}

func read(dir *datadir.Dir) (*Identity, error) {
	const shortestToken = 16
	id := new(Identity)
	var err error
	for name, content := range id.files() {
		if *content, err = dir.Read(name); err != nil {
			return nil, err
		}
	}
	if id.authority, err = tls.X509KeyPair(id.certificatePEM, id.keyPEM); err != nil {
		return nil, fmt.Errorf("%s and %s: %w", dir.Path(datadir.CACertificate), dir.Path(datadir.CAKey), err)
	}
	id.adminToken = bytes.TrimSpace(id.adminToken)
	if len(id.adminToken) < shortestToken || bytes.ContainsFunc(id.adminToken, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fmt.Errorf("%s: a token is one word of %d or more ASCII characters", dir.Path(datadir.AdminToken), shortestToken)
	}
	return id, nil
}

// IsAdminToken reports whether a bearer token is the administrator's.
func (id *Identity) IsAdminToken(token string) bool {
	return subtle.ConstantTimeCompare([]byte(token), id.adminToken) == 1
}

// Kubeconfig returns the administrator's kubeconfig for a server at url.
func (id *Identity) Kubeconfig(url string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: coracle
clusters:
- name: coracle
  cluster:
    server: %s
    certificate-authority-data: %s
users:
- name: coracle-admin
  user:
    token: %q
contexts:
- name: coracle
  context:
    cluster: coracle
    user: coracle-admin
`, url, base64.StdEncoding.EncodeToString(id.certificatePEM), id.adminToken)
}

// SaveKubeconfig writes the kubeconfig unless the one there still leads here: kubectl keeps settings in it.
func (id *Identity) SaveKubeconfig(dir *datadir.Dir, url string) error {
	saved, _ := dir.Read(datadir.Kubeconfig)
	hasURL := bytes.Contains(saved, []byte(url+"\n")) || bytes.Contains(saved, []byte(url+"\r"))
	if hasURL && bytes.Contains(saved, id.adminToken) && bytes.Contains(saved, base64.StdEncoding.AppendEncode(nil, id.certificatePEM)) {
		return nil
	}
	return dir.Write(datadir.Kubeconfig, id.Kubeconfig(url))
}
