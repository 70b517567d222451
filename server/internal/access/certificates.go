package access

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

// byCertificate takes a chain whose first key the handshake has proved. Its dates are judged at each use.
func (c *Service) byCertificate(chain []*x509.Certificate) (*credential, error) {
	hash := sha256.New()
	for _, certificate := range chain {
		hash.Write(certificate.Raw)
	}
	key, leaf := proof{hash: [sha256.Size]byte(hash.Sum(nil)), isCertificate: true}, chain[0]
	if found := c.verified.get(key); found != nil {
		return found, nil
	}
	periods, err := c.verify(key, chain)
	if err != nil {
		return nil, err
	}
	found := &credential{periods: periods, user: authenticatedUser(authenticationv1.UserInfo{
		Username: leaf.Subject.CommonName, Groups: leaf.Subject.Organization,
		Extra: map[string]authenticationv1.ExtraValue{credentialID: {fmt.Sprintf("X509SHA256=%x", sha256.Sum256(leaf.Raw))}},
	})}
	user, serial := leaf.Subject.CommonName, leaf.SerialNumber.Text(16)
	found.stands = func(ctx context.Context) (bool, error) {
		for _, r := range [...]revocation{{user, serial}, {user, ""}, {"", serial}, {}} {
			if matches, err := c.revocations.Get(ctx, r); err != nil || len(matches) > 0 {
				return false, err
			}
		}
		return true, nil
	}
	c.verified.put(key, found)
	return found, nil
}

// verify remembers a failure for a while, or each request on a stranger's connection would cost many signatures.
func (c *Service) verify(key proof, chain []*x509.Certificate) ([]period, error) {
	const longestChain, remembered = 5, 5 * time.Second
	failed := c.rejected.get(key)
	if failed != nil && c.Store.Uptime() < failed.deadline.uptime || len(chain) > longestChain || chain[0].Subject.CommonName == "" {
		return nil, ErrInvalidCredential
	}
	periods := periodsOf(chain, c.ClientAuthorities)
	if len(periods) == 0 {
		c.rejected.put(key, &credential{deadline: deadline{uptime: c.Store.Uptime() + remembered}})
		return nil, ErrInvalidCredential
	}
	return periods, nil
}

type revocation struct{ user, serial string }

func readRevocation(r *resources.CertificateRevocation) *revocation {
	return &revocation{r.Spec.User, r.Spec.Serial}
}

// readDamagedRevocation returns the zero value, which refuses every certificate, if nothing is known of whose it refused.
func readDamagedRevocation(damaged *sqlstore.Record) *revocation {
	user, serial := resources.RevokedBy(damaged)
	return &revocation{user, serial}
}
