package record

import (
	"crypto/rand"
	"errors"
)

// ErrWrongKey is the error for a DataKey whose wrapping key was not given.
var ErrWrongKey = errors.New("the keys are wrapped under an encryption key that was not given")

// dataKeyPurpose has no space, so it differs from the associated data of every object.
const dataKeyPurpose = "data-key"

// DataKey is a Cipher in the form in which it is stored.
type DataKey struct {
	Key []byte `json:"key"`
	// WrappedBy is the ID of the cipher that Key is encrypted under, if it is. Origin says where that is kept.
	WrappedBy string `json:"wrappedBy"`
	Origin    string `json:"origin"`
}

// RandomCipher makes a new key.
func RandomCipher() (*Cipher, error) {
	var key [32]byte
	_, _ = rand.Read(key[:]) // it never fails
	return NewCipher(key)
}

// Stored returns the key encrypted under wrapper, which is kept at origin. With a nil wrapper the key is in the clear.
func (c *Cipher) Stored(wrapper *Cipher, origin string) DataKey {
	if wrapper == nil {
		return DataKey{Key: c.key[:]}
	}
	return DataKey{Key: wrapper.Wrap(dataKeyPurpose, c.key[:]), WrappedBy: wrapper.id, Origin: origin}
}

// wrapperAmong returns the cipher that the key is wrapped under, or nil.
func (k DataKey) wrapperAmong(ciphers []*Cipher) *Cipher {
	return Seal{KeyID: k.WrappedBy}.Among(ciphers)
}

// Open returns the cipher, or ErrWrongKey.
func (k DataKey) Open(wrappers []*Cipher) (c *Cipher, err error) {
	key := k.Key
	if wrapper := k.wrapperAmong(wrappers); wrapper != nil {
		key, err = wrapper.Unwrap(dataKeyPurpose, key)
	} else if k.WrappedBy != "" {
		return nil, ErrWrongKey
	}
	if err != nil || len(key) != len(c.key) {
		return nil, Damage("the data key is not whole")
	}
	return NewCipher([32]byte(key))
}

// Wrap encrypts data other than an object's body. The purpose is one word, and is the associated data.
func (c *Cipher) Wrap(purpose string, content []byte) []byte {
	return c.aead.Seal(nil, nil, content, []byte(purpose))
}

// Unwrap undoes Wrap.
func (c *Cipher) Unwrap(purpose string, wrapped []byte) ([]byte, error) {
	content, err := c.aead.Open(nil, nil, wrapped, []byte(purpose))
	if err != nil {
		return nil, Damage("the stored " + purpose + " cannot be decrypted")
	}
	return content, nil
}

// MoveTo encrypts an exported record under a cipher. If it is encrypted already, that is under from.
func (r *Stored) MoveTo(to, from *Cipher) (err error) {
	switch {
	case r.Encoding == EncodingJSON:
	case r.Encoding != EncodingSealed || from == nil:
		return Damage("a body has an encoding that its seal does not account for")
	default:
		if r.Body, err = from.Decrypt(&r.Record); err != nil {
			return err
		}
	}
	r.Body, r.Encoding = to.Encrypt(&r.Record), EncodingSealed
	return nil
}

// Seal returns the Seal of a database in which some resources are encrypted under the cipher.
func (c *Cipher) Seal(resources []string, origin string) Seal {
	return Seal{Resources: NameList(resources), KeyID: c.id, Origin: origin}
}

// Decrypted returns the record's JSON, or nil if it is encrypted under none of the ciphers.
func (r *Stored) Decrypted(ciphers []*Cipher) []byte {
	if r.Encoding == EncodingJSON {
		return r.Body
	}
	for _, cipher := range ciphers {
		if body, err := cipher.Decrypt(&r.Record); err == nil {
			return body
		}
	}
	return nil
}
