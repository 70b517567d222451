package e2e

import (
	"crypto/rand"
	"encoding/base64"
	"strings"
)

// What the tests of encryption share.
const (
	Secrets = "/api/v1/namespaces/default/secrets"
	// Canary has a length that keeps its base64 the same wherever it is repeated.
	Canary            = "tweety-canary-bird"
	EncryptionKeyFile = "encryption.key"
	EncryptionKeyFlag = "--encryption-key-file"
)

// WantCanary checks that the Secret "kept" holds Canary.
func (c *Cluster) WantCanary() {
	c.T.Helper()
	Equal(c.T, "the Secret", string(Must(base64.StdEncoding.DecodeString(c.Get(Secrets + "/kept").Data["v"]))), Canary)
}

// HoldsCanary reports whether any file has Canary in it, plainly or in base64.
func HoldsCanary(files map[string]string) (found bool) {
	for _, content := range files {
		found = found || strings.Contains(content, Canary) || strings.Contains(content, base64.StdEncoding.EncodeToString([]byte(Canary)))
	}
	return found
}

// NewEncryptionKey returns the content of a new key file.
func NewEncryptionKey() string {
	return base64.StdEncoding.EncodeToString([]byte((rand.Text() + rand.Text())[:32])) + "\n"
}
