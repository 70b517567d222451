package authn

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// verifyCertificate takes a chain whose first key the handshake has proved. Its dates are checked at each use.
func (a *Authenticator) verifyCertificate(chain []*x509.Certificate) (*credential, error) {
	hash := sha256.New()
	for _, certificate := range chain {
		hash.Write(certificate.Raw)
	}
	key := credentialKey{hash: [sha256.Size]byte(hash.Sum(nil)), isCertificate: true}
	if found := a.verified.get(key); found != nil {
		return found, nil
	}
	periods, err := a.verifyChain(key, chain)
	if err != nil {
		return nil, err
	}
	leaf := chain[0]
	found := &credential{periods: periods, user: authenticatedUser(authenticationv1.UserInfo{
		Username: leaf.Subject.CommonName, Groups: leaf.Subject.Organization,
		Extra: extraWithCredentialID(fmt.Sprintf("X509SHA256=%x", sha256.Sum256(leaf.Raw))),
	})}
	user, serial := leaf.Subject.CommonName, leaf.SerialNumber.Text(16)
	found.isValid = func(ctx context.Context) (bool, error) {
		for _, r := range [...]revocation{{user, serial}, {user, ""}, {"", serial}, {}} {
			if matches, err := a.revocationsByValue.Get(ctx, r); err != nil || len(matches) > 0 {
				return false, err
			}
		}
		return true, nil
	}
	a.verified.put(key, found)
	return found, nil
}

// verifyChain remembers a failure for a while, or each request with a bad certificate would cost many signature checks.
func (a *Authenticator) verifyChain(key credentialKey, chain []*x509.Certificate) ([]period, error) {
	const maxChainLength, rejectionTTL = 5, 5 * time.Second
	failed := a.rejected.get(key)
	wasJustRejected := failed != nil && a.store.Uptime() < failed.deadline.uptime
	if wasJustRejected || len(chain) > maxChainLength || chain[0].Subject.CommonName == "" {
		return nil, ErrInvalidCredential
	}
	periods := periodsOf(chain, a.clientAuthorities)
	if len(periods) == 0 {
		a.rejected.put(key, &credential{deadline: deadline{uptime: a.store.Uptime() + rejectionTTL}})
		return nil, ErrInvalidCredential
	}
	return periods, nil
}

// revocation refuses the certificates that match it. An empty field matches all.
type revocation struct{ user, serial string }

func projectRevocation(r *resources.CertificateRevocation) *revocation {
	return &revocation{r.Spec.User, r.Spec.Serial}
}

// projectDamagedRevocation returns the zero value, which refuses every certificate, if nothing is known of whose it refused.
func projectDamagedRevocation(damaged *sqlstore.Record) *revocation {
	user, serial := resources.RevokedBy(damaged)
	return &revocation{user, serial}
}
