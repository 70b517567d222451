package sqlstore

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
)

// The values of log.encoding. A sealed body is a 12-byte nonce, the JSON under AES-256-GCM, and a 16-byte tag.
const (
	encodingJSON   = 0
	encodingSealed = 1
)

// Encryption says which bodies are encrypted in the file. Keys, labels and fields never are.
type Encryption struct {
	Resources []string
	// Ciphers must include the one that the database is sealed with, if it is. Open moves every body to the first.
	Ciphers []*Cipher
	// Origin says where the first is kept. It is stored, so that whoever lacks it can be told.
	Origin string
}

// Seal is what a database says of its Encryption. It is zero for one that has none.
type Seal struct {
	// Resources has spaces around each.
	Resources string `json:"resources"`
	KeyID     string `json:"keyID"`
	Origin    string `json:"origin,omitempty"`
}

// Covers reports whether the bodies of a resource are encrypted.
func (s Seal) Covers(resource string) bool { return strings.Contains(s.Resources, " "+resource+" ") }

// Among returns the cipher that opens the seal, or nil.
func (s Seal) Among(ciphers []*Cipher) *Cipher {
	if i := slices.IndexFunc(ciphers, func(c *Cipher) bool { return c.id == s.KeyID }); i >= 0 {
		return ciphers[i]
	}
	return nil
}

func (s Seal) encodingOf(resource string) int64 {
	if s.Covers(resource) {
		return encodingSealed
	}
	return encodingJSON
}

// Cipher is a key, ready for use.
type Cipher struct {
	id   string
	key  [32]byte
	aead cipher.AEAD
}

// NewCipher takes a random key.
func NewCipher(key [32]byte) (*Cipher, error) {
	derive := func(purpose string) []byte {
		mac := hmac.New(sha256.New, key[:])
		mac.Write([]byte(purpose))
		return mac.Sum(nil)
	}
	block, err := aes.NewCipher(derive("coracle body"))
	if err != nil {
		return nil, err
	}
	aead, err := cipher.NewGCMWithRandomNonce(block)
	return &Cipher{id: hex.EncodeToString(derive("coracle key id")[:8]), key: key, aead: aead}, err
}

// ID tells keys apart, and gives nothing of them away.
func (c *Cipher) ID() string { return c.id }

// Verify reports an exported record that is encrypted, and does not decrypt, as damage.
func (c *Cipher) Verify(r *Stored) error {
	if r.Encoding != encodingSealed {
		return nil
	}
	_, err := c.open(&r.Record)
	return err
}

// binding keeps a body from passing for that of another object.
func (k Key) binding() []byte { return []byte(k.Resource + " " + k.path()) }

func (c *Cipher) seal(r *Record) []byte { return c.aead.Seal(nil, nil, r.Body, r.binding()) }

func (c *Cipher) open(r *Record) ([]byte, error) {
	body, err := c.aead.Open(nil, nil, r.Body, r.binding())
	if err != nil {
		return nil, damage(fmt.Sprintf("the body of %q at revision %d does not decrypt", r.binding(), r.Revision))
	}
	return body, nil
}

// cipherFor returns nil for a resource that is not encrypted.
func (s *Store) cipherFor(resource string) *Cipher {
	if e := &s.options.Encryption; slices.Contains(e.Resources, resource) {
		return e.Ciphers[0]
	}
	return nil
}

// seal encrypts a write's body if need be, in the caller's goroutine, so that the writer never waits for it.
func (s *Store) seal(w *pendingWrite) {
	if c := s.cipherFor(w.Record.Resource); c != nil && w.Operation != Delete {
		w.Record.Body, w.encoding = c.seal(&w.Record), encodingSealed
	}
}
