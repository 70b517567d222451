package record

import (
	"slices"
	"strings"
)

// Encryption says which bodies are encrypted in the file. Keys, labels and fields never are.
type Encryption struct {
	Resources []string
	// Ciphers must include the one that the database is sealed with, if it is. Open moves every body to the first.
	Ciphers []*Cipher
	// Origin says where the first is kept. It is stored, so that whoever lacks it can be told.
	Origin string
}

// Seal is a database's own record of which resources are encrypted, and under which key. It is zero if none is.
type Seal struct {
	// Resources is a NameList.
	Resources string `json:"resources"`
	KeyID     string `json:"keyID"`
	Origin    string `json:"origin,omitempty"`
}

// Covers reports whether the bodies of a resource are encrypted.
func (s Seal) Covers(resource string) bool { return strings.Contains(s.Resources, " "+resource+" ") }

// Among returns the cipher that the seal names, or nil if it is not among them.
func (s Seal) Among(ciphers []*Cipher) *Cipher {
	if i := slices.IndexFunc(ciphers, func(c *Cipher) bool { return c.id == s.KeyID }); i >= 0 {
		return ciphers[i]
	}
	return nil
}

// EncodingOf returns the encoding that the bodies of a resource must have.
func (s Seal) EncodingOf(resource string) int64 {
	if s.Covers(resource) {
		return EncodingSealed
	}
	return EncodingJSON
}

// CipherFor returns the cipher for a resource's bodies, or nil if they are not encrypted.
func (e *Encryption) CipherFor(resource string) *Cipher {
	if slices.Contains(e.Resources, resource) {
		return e.Ciphers[0]
	}
	return nil
}

// OpenBody verifies a stored body, and decrypts it in place if need be. It reports false for one that is damaged.
// It relies on the store's having brought every body under the first cipher when it opened.
func (e *Encryption) OpenBody(r *Record, sum Checksum) bool {
	cipher := e.CipherFor(r.Resource)
	if cipher == nil {
		return sum.MatchesBody(r, EncodingJSON)
	}
	if !sum.MatchesBody(r, EncodingSealed) {
		return false
	}
	body, err := cipher.Decrypt(r)
	if err != nil {
		return false
	}
	r.Body = body
	return true
}

// OpenRecord is OpenBody for a live version that was read with its attributes, which it verifies too.
func (e *Encryption) OpenRecord(r *Record, sum Checksum) bool {
	return sum.MatchesAttributes(r, Update) && e.OpenBody(r, sum)
}
