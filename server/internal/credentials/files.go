package credentials

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/coracle/coracle/server/internal/datadir"
)

const minTokenLength = 16

// Check verifies the keys and the token in a data directory. It only reads, and its error names each bad file and says how to recover.
func Check(dir *datadir.Dir) error {
	_, err := read(dir)
	return err
}

// Load reads the identity in a data directory, and makes one on the first start. It never replaces or removes a file.
func Load(dir *datadir.Dir) (*Identity, error) {
	// The first start writes these after the identity, so beside any of them a missing file is damage.
	if isAbsent(dir, datadir.Database) && isAbsent(dir, datadir.Database+"-wal") && isAbsent(dir, datadir.Kubeconfig) {
		if err := createMissing(dir); err != nil {
			return nil, err
		}
	}
	return read(dir)
}

// isAbsent is false for a link that leads nowhere, such as to a disk that is not mounted.
func isAbsent(dir *datadir.Dir, name string) bool {
	_, err := os.Lstat(dir.Path(name))
	return errors.Is(err, fs.ErrNotExist)
}

// createMissing makes the files that a first start has not made yet. Each file is durable before the next is begun.
func createMissing(dir *datadir.Dir) error {
	if isAbsent(dir, datadir.CACertificate) {
		if err := createAuthority(dir); err != nil {
			return err
		}
	}
	if !isAbsent(dir, datadir.AdminToken) {
		return nil
	}
	if err := new(Identity).readAuthority(dir); err != nil {
		return err
	}
	return dir.Write(datadir.AdminToken, newToken())
}

func createAuthority(dir *datadir.Dir) error {
	if isAbsent(dir, datadir.CAKey) {
		keyPEM, err := newKeyPEM()
		if err != nil {
			return err
		}
		if err := dir.Write(datadir.CAKey, keyPEM); err != nil {
			return err
		}
	}
	keyPEM, err := dir.Read(datadir.CAKey)
	if err != nil {
		return withRestoreAdvice(dir, datadir.CAKey, err)
	}
	certificatePEM, err := selfSign(keyPEM)
	if err != nil {
		return withRestoreAdvice(dir, datadir.CAKey, err)
	}
	return dir.Write(datadir.CACertificate, certificatePEM)
}

// keyFiles are a data directory, or Files.
type keyFiles interface {
	Read(name string) ([]byte, error)
	Path(name string) string
}

func read(dir keyFiles) (*Identity, error) {
	id := new(Identity)
	if err := errors.Join(id.readAuthority(dir), id.readToken(dir)); err != nil {
		return nil, err
	}
	return id, nil
}

func (id *Identity) readAuthority(dir keyFiles) (err error) {
	id.certificatePEM, err = dir.Read(datadir.CACertificate)
	if err == nil {
		err = checkAuthority(id.certificatePEM)
	}
	keyPEM, keyErr := dir.Read(datadir.CAKey)
	if err == nil && keyErr == nil {
		id.authority, keyErr = tls.X509KeyPair(id.certificatePEM, keyPEM)
		if keyErr != nil {
			keyErr = fmt.Errorf("it is not the key of %s: %w", dir.Path(datadir.CACertificate), keyErr)
		}
	}
	return errors.Join(withRestoreAdvice(dir, datadir.CACertificate, err), withRestoreAdvice(dir, datadir.CAKey, keyErr))
}

// TrimToken returns the token in a file's content. An editor may have added a line end, or a byte-order mark.
func TrimToken(content []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
}

func (id *Identity) readToken(dir keyFiles) error {
	content, err := dir.Read(datadir.AdminToken)
	id.adminToken = TrimToken(content)
	switch {
	case err != nil:
	case len(id.adminToken) < minTokenLength || bytes.ContainsFunc(id.adminToken, func(r rune) bool { return r <= ' ' || r > '~' }):
		err = errors.New("it holds no token")
	case isTokenFragment(dir, id.adminToken):
		err = errors.New("it holds only part of the token in " + datadir.Kubeconfig)
	}
	return withAdvice(dir, datadir.AdminToken, err,
		"make a new token with `coracle admin rotate`, or go back to a backup with `coracle restore`")
}

// isTokenFragment tells a damaged token from a new one, which would share neither end with the random one in the kubeconfig.
func isTokenFragment(dir keyFiles, token []byte) bool {
	kubeconfig, _ := dir.Read(datadir.Kubeconfig)
	match := regexp.MustCompile(`(?m)token: "?([A-Z2-7]{52})"?\r?$`).FindSubmatch(kubeconfig)
	return match != nil && !bytes.Equal(match[1], token) &&
		(bytes.HasPrefix(match[1], token[:minTokenLength]) || bytes.HasSuffix(match[1], token[len(token)-minTokenLength:]))
}

func withRestoreAdvice(dir keyFiles, name string, err error) error {
	return withAdvice(dir, name, err, "put a copy of the file back, or go back to a backup with `coracle restore`")
}

func withAdvice(dir keyFiles, name string, err error, advice string) error {
	unreadable, isUnreadable := errors.AsType[*fs.PathError](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s is missing; %s", dir.Path(name), advice)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%s may not be read; give it to the user that runs the server", dir.Path(name))
	case isUnreadable:
		return fmt.Errorf("%s cannot be read (%w); %s", dir.Path(name), unreadable.Err, advice)
	}
	return fmt.Errorf("%s is damaged (%w); %s", dir.Path(name), err, advice)
}
