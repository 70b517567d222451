package authn

import (
	"crypto/x509"
	"slices"
	"time"
)

// period is the time in which all the certificates of a chain are in date.
type period struct{ start, end time.Time }

// periodsOf verifies all but the dates, and returns the period of each path from a client's certificate to an authority.
// So the dates of a certificate that is on no path do not matter.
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
	paths, err := undated(chain[0]).Verify(x509.VerifyOptions{
		Roots: poolOf(authorities), Intermediates: poolOf(chain[1:]),
		CurrentTime: moment, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil {
		return nil
	}
	for _, path := range paths {
		shared := dates[string(path[0].Raw)]
		for _, issuer := range path[1:] {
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

func (a *Authenticator) isInDate(certificate *credential) bool {
	now := a.readClock()
	isValidAt := period.isValidForUser
	if certificate.user.node != "" {
		isValidAt = period.isValidForNode
	}
	return slices.ContainsFunc(certificate.periods, func(p period) bool { return isValidAt(p, now) })
}

// mayBeValid makes the checks that need no clock.
func (p period) mayBeValid(now clockReading) bool {
	return !p.end.Before(p.start) && !p.end.Before(now.earliest())
}

func (p period) isValidForUser(now clockReading) bool {
	return p.mayBeValid(now) && (!now.isSet() || !now.wall.Before(p.start) && !now.wall.After(p.end))
}

// isValidForNode is more lenient, since nobody is on site to help a board. A clock that has resumed from the last shutdown
// looks right however far behind it is, so the start is ignored. So is the end, if the clock is implausibly far ahead.
func (p period) isValidForNode(now clockReading) bool {
	isFarAhead := now.wall.Sub(p.end) > maxDowntime && now.wall.Sub(now.earliest()) > 2*maxDowntime
	return p.mayBeValid(now) && (!now.wall.After(p.end) || isFarAhead)
}
