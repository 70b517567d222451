package access

import (
	"crypto/x509"
	"slices"
	"time"
)

// period is the time in which all the certificates of a chain are in date.
type period struct{ start, end time.Time }

// periodsOf verifies all but the dates, and returns the period of each way from a client's certificate to an authority.
// So the dates of a certificate that is not on the way count for nothing.
func periodsOf(chain, authorities []*x509.Certificate) (periods []period) {
	// Verify cannot be told to skip dates. It gets copies whose parsed dates are all one moment, which leaves the signed bytes as they are.
	moment := time.Unix(0, 0)
	dates := map[string]period{}
	undated := func(certificate *x509.Certificate) *x509.Certificate {
		dates[string(certificate.Raw)] = period{certificate.NotBefore, certificate.NotAfter}
		other := *certificate
		other.NotBefore, other.NotAfter = moment, moment
		return &other
	}
	poolOf := func(certificates []*x509.Certificate) *x509.CertPool {
		pool := x509.NewCertPool()
		for _, certificate := range certificates {
			pool.AddCert(undated(certificate))
		}
		return pool
	}
	ways, err := undated(chain[0]).Verify(x509.VerifyOptions{
		Roots: poolOf(authorities), Intermediates: poolOf(chain[1:]),
		CurrentTime: moment, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil
	}
	for _, way := range ways {
		shared := dates[string(way[0].Raw)]
		for _, issuer := range way[1:] {
			shared = shared.within(dates[string(issuer.Raw)])
		}
		periods = append(periods, shared)
	}
	return periods
}

func (p period) within(other period) period {
	if other.start.After(p.start) {
		p.start = other.start
	}
	if other.end.Before(p.end) {
		p.end = other.end
	}
	return p
}

func (c *Service) isInDate(certificate *credential) bool {
	now, admits := c.readClock(), period.admitsUser
	if certificate.user.node != "" {
		admits = period.admitsNode
	}
	return slices.ContainsFunc(certificate.periods, func(p period) bool { return admits(p, now) })
}

// mayBeCurrent is all that can be told without a clock.
func (p period) mayBeCurrent(now reading) bool {
	return !p.end.Before(p.start) && !p.end.Before(now.earliest())
}

func (p period) admitsUser(now reading) bool {
	return p.mayBeCurrent(now) && (!now.isSet() || !now.wall.Before(p.start) && !now.wall.After(p.end))
}

// admitsNode gives a board more benefit of the doubt, since nobody is there to help it. A clock that has resumed from the last
// shutdown looks right however far behind it is, so the start does not count. Nor does the end, by a clock that is absurdly far ahead.
func (p period) admitsNode(now reading) bool {
	isFarAhead := now.wall.Sub(p.end) > longestAbsence && now.wall.Sub(now.earliest()) > 2*longestAbsence
	return p.mayBeCurrent(now) && (!now.wall.After(p.end) || isFarAhead)
}
