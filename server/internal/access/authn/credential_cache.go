package authn

import (
	"crypto/sha256"
	"sync"
)

// credentialKey names a credential by its hash. A certificate is public, so its bytes must not be accepted as a token.
type credentialKey struct {
	hash          [sha256.Size]byte
	isCertificate bool
}

func tokenKey(hash [sha256.Size]byte) credentialKey { return credentialKey{hash: hash} }

// credentialCache saves verifying a signature again, which takes milliseconds on a board.
type credentialCache struct {
	mu    sync.RWMutex
	known map[credentialKey]*credential
}

func (c *credentialCache) get(key credentialKey) *credential {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.known[key]
}

func (c *credentialCache) put(key credentialKey, found *credential) {
	const maxEntries = 2048
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil {
		c.known = map[credentialKey]*credential{}
	}
	for other := range c.known { // evicts at random
		if len(c.known) < maxEntries {
			break
		}
		delete(c.known, other)
	}
	c.known[key] = found
}
