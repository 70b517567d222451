package record

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
)

// The values of log.encoding. A sealed body is a 12-byte nonce, the JSON under AES-256-GCM, and a 16-byte tag.
const (
	EncodingJSON   = 0
	EncodingSealed = 1
)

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

// Verify returns a Damage if a stored record is encrypted and does not decrypt.
func (c *Cipher) Verify(r *Stored) error {
	if r.Encoding != EncodingSealed {
		return nil
	}
	_, err := c.Decrypt(&r.Record)
	return err
}

// associatedData ties an encrypted body to its key, so that it does not decrypt as the body of another object.
func (k Key) associatedData() []byte { return []byte(k.Resource + " " + k.Path()) }

// Encrypt returns the record's body, encrypted.
func (c *Cipher) Encrypt(r *Record) []byte { return c.aead.Seal(nil, nil, r.Body, r.associatedData()) }

// Decrypt returns the record's body, decrypted, or a Damage.
func (c *Cipher) Decrypt(r *Record) ([]byte, error) {
	body, err := c.aead.Open(nil, nil, r.Body, r.associatedData())
	if err != nil {
		return nil, Damage(fmt.Sprintf("the body of %q at revision %d does not decrypt", r.associatedData(), r.Revision))
	}
	return body, nil
}
