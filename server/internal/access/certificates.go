package access

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/coracle/coracle/resources"
)

// byCertificate takes a chain whose first key the handshake has proved.
// It judges no start date, because a board's clock is so often behind.
func (c *Control) byCertificate(chain []*x509.Certificate) (*credential, error) {
	leaf := chain[0]
	key := proof{hash: sha256.Sum256(leaf.Raw), isCertificate: true}
	if found := c.verified.get(key); found != nil {
		return found, nil
	}
	verified, err := c.verify(chain)
	if err != nil {
		return nil, err
	}
	found := &credential{notAfter: leaf.NotAfter, user: authenticatedUser(authenticationv1.UserInfo{
		Username: leaf.Subject.CommonName, Groups: leaf.Subject.Organization,
		Extra: map[string]authenticationv1.ExtraValue{credentialID: {fmt.Sprintf("X509SHA256=%x", key.hash)}},
	})}
	for _, issuer := range verified {
		if issuer.NotAfter.Before(found.notAfter) {
			found.notAfter = issuer.NotAfter
		}
	}
	user, serial := leaf.Subject.CommonName, leaf.SerialNumber.Text(16)
	found.stands = func(ctx context.Context) (bool, error) {
		for _, r := range [...]revocation{{user, serial}, {user, ""}, {"", serial}} {
			if matches, err := c.revocations.find(ctx, r.lookup()); err != nil || len(matches) > 0 {
				return false, err
			}
		}
		return true, nil
	}
	c.verified.put(key, found)
	return found, nil
}

// verify remembers a failure for a while, or each request on a stranger's connection would cost many signatures.
func (c *Control) verify(chain []*x509.Certificate) ([]*x509.Certificate, error) {
	const longestChain, remembered = 5, 5 * time.Second
	hash := sha256.New()
	for _, certificate := range chain {
		hash.Write(certificate.Raw)
	}
	key, leaf := proof{hash: [sha256.Size]byte(hash.Sum(nil))}, chain[0]
	if failed := c.rejected.get(key); failed != nil && c.Store.Uptime() < failed.expiresAt || len(chain) > longestChain || leaf.Subject.CommonName == "" {
		return nil, ErrUnknown
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	for pool, certificates := range map[*x509.CertPool][]*x509.Certificate{options.Roots: c.ClientAuthorities, options.Intermediates: chain} {
		for _, certificate := range certificates {
			if pool.AddCert(certificate); certificate.NotBefore.After(options.CurrentTime) {
				options.CurrentTime = certificate.NotBefore
			}
		}
	}
	if now := c.Now(); now.After(options.CurrentTime) {
		options.CurrentTime = now
	}
	verified, err := leaf.Verify(options)
	if err != nil {
		c.rejected.put(key, &credential{expiresAt: c.Store.Uptime() + remembered})
		return nil, ErrUnknown
	}
	return verified[0], nil
}

type revocation struct{ user, serial string }

func readRevocation(r *resources.CertificateRevocation) revocation {
	return revocation{r.Spec.User, r.Spec.Serial}
}

func (r revocation) lookup() lookup { return lookup{owner: r.user, name: r.serial} }

func (r revocation) lookups() []lookup { return []lookup{r.lookup()} }
