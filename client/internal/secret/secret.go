// Package secret makes tokens and knows their format. It keeps no state.
package secret

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base32"
	"encoding/hex"
	"errors"
	"regexp"
)

// Prefix starts every token.
const Prefix = "coracle_"

// New returns a token with 256 random bits after the prefix.
func New(prefix string) string {
	random := make([]byte, 32)
	_, _ = rand.Read(random) // it never fails
	return prefix + base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(random)
}

// Hash is all that a server keeps of a token.
func Hash(token string) string {
	hash := sha256.Sum256([]byte(token))
	return hex.EncodeToString(hash[:])
}

// Pin identifies a CA by its key.
func Pin(authority *x509.Certificate) string { return Hash(string(authority.RawSubjectPublicKeyInfo)) }

// JoinPrefix starts the tokens with which boards join the server that has this CA.
func JoinPrefix(authority *x509.Certificate) string { return Prefix + "join_" + Pin(authority) + "_" }

// PinIn returns the pin in a join token.
func PinIn(token string) (string, error) {
	parts := regexp.MustCompile(`^` + Prefix + `join_([0-9a-f]{64})_[[:alnum:]]+$`).FindStringSubmatch(token)
	if parts == nil {
		return "", errors.New("that is not a whole join token, as `coracle token create --join` prints it")
	}
	return parts[1], nil
}
