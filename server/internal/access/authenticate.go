package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"sync"
)

// ErrInvalidCredential is the error for a credential that is missing, wrong, expired or revoked. It does not say which.
var ErrInvalidCredential = errors.New("the credential is not valid")

// Caller is the sender of a request.
type Caller struct {
	// User is who the request acts as.
	User       *User
	credential *credential
	// assumed are the rights that the credential's own user needs, to act as another.
	assumed []Attributes
}

// UsedCertificate reports whether the credential is one that a browser sends by itself.
func (c Caller) UsedCertificate() bool { return c.credential.periods != nil }

// credential is a token or a certificate whose proof has been checked. It may since have lapsed.
type credential struct {
	user *User
	// A token may have a deadline. A certificate has a period for each way by which it leads to an authority.
	deadline deadline
	periods  []period
	// audiences is nil for a credential that is meant for this server alone.
	audiences []string
	// stands reports whether that which the credential rests on is still there. After a token's date it fails with ErrExpiredByClock.
	stands func(context.Context) (bool, error)
}

// Authenticate tries a client's certificates, and then its token. Either may be empty.
func (c *Service) Authenticate(ctx context.Context, chain []*x509.Certificate, token string) (Caller, error) {
	var found *credential
	err := ErrInvalidCredential
	if len(chain) > 0 {
		if found, err = c.byCertificate(chain); err == nil {
			err = c.check(ctx, found)
		}
	}
	if errors.Is(err, ErrInvalidCredential) && token != "" {
		if found, err = c.byToken(ctx, token); err == nil && found.audiences != nil && !slices.Contains(found.audiences, ownAudience) {
			err = ErrInvalidCredential
		}
	}
	if err != nil {
		return Caller{}, err
	}
	return Caller{User: found.user, credential: found}, nil
}

func (c *Service) byToken(ctx context.Context, token string) (found *credential, err error) {
	if admin := c.admin.Load(); subtle.ConstantTimeCompare([]byte(token), admin.token) == 1 {
		return &admin.credential, nil
	}
	hash := sha256.Sum256([]byte(token))
	if found = c.verified.get(tokenProof(hash)); found == nil {
		found, err = c.byName(ctx, hash)
	}
	if errors.Is(err, ErrInvalidCredential) && strings.Count(token, ".") == 2 {
		if found, err = c.byAccountToken(token); err == nil {
			c.verified.put(tokenProof(hash), found)
		}
	}
	if err != nil {
		return nil, err
	}
	return found, c.check(ctx, found)
}

// check fails with ErrInvalidCredential for a credential that has lapsed.
func (c *Service) check(ctx context.Context, found *credential) error {
	if found.deadline.uptime != 0 && c.hasPassed(ctx, found.deadline.uptime) || found.periods != nil && !c.isInDate(found) {
		return ErrInvalidCredential
	}
	stands, err := found.stands(ctx)
	if err == nil && !stands {
		return ErrInvalidCredential
	}
	return err
}

type adminCredential struct {
	credential
	token []byte
}

// SetAdminToken replaces the administrator's token, and so ends the streams that the old one opened.
func (c *Service) SetAdminToken(token []byte) {
	admin := &adminCredential{token: token}
	admin.credential = credential{user: newAdmin(), stands: func(context.Context) (bool, error) { return c.admin.Load() == admin, nil }}
	c.admin.Store(admin)
	c.rightsChanged.send()
}

// proof names a credential by its hash. A certificate is public, so its bytes must not pass for a token.
type proof struct {
	hash          [sha256.Size]byte
	isCertificate bool
}

func tokenProof(hash [sha256.Size]byte) proof { return proof{hash: hash} }

// credentialCache spares checking a signature, which takes milliseconds on a board.
type credentialCache struct {
	mu    sync.RWMutex
	known map[proof]*credential
}

func (k *credentialCache) get(key proof) *credential {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.known[key]
}

func (k *credentialCache) put(key proof, found *credential) {
	const most = 2048
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.known == nil {
		k.known = map[proof]*credential{}
	}
	for other := range k.known { // in no order
		if len(k.known) < most {
			break
		}
		delete(k.known, other)
	}
	k.known[key] = found
}
