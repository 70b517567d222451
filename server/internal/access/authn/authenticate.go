package authn

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/x509"
	"errors"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
)

// ErrInvalidCredential is the error for a credential that is missing, wrong, expired or revoked. It does not say which.
var ErrInvalidCredential = errors.New("the credential is not valid")

// Caller is the sender of a request.
type Caller struct {
	// User is who the request acts as.
	User       *User
	credential *credential
	// impersonated is the identity that the request has asked for, or nil.
	impersonated *authenticationv1.UserInfo
}

// UsedCertificate reports whether the credential is one that a browser sends by itself.
func (c Caller) UsedCertificate() bool { return c.credential.periods != nil }

// AuthenticatedUser returns the owner of the credential. That is User, unless the caller impersonates somebody.
func (c Caller) AuthenticatedUser() *User { return c.credential.user }

// credential is a token or a certificate that has been verified. It may since have expired or been revoked.
type credential struct {
	user *User
	// A token may have a deadline. A certificate has a period for each path by which it leads to an authority.
	deadline deadline
	periods  []period
	// audiences is nil for a credential that is meant for this server alone.
	audiences []string
	// isValid reports whether the credential is not revoked, and the objects that it is bound to still exist.
	// After a token's date it fails with ErrExpiredByClock.
	isValid func(context.Context) (bool, error)
}

// Authenticate tries a client's certificates, and then its token. Either may be empty.
func (a *Authenticator) Authenticate(ctx context.Context, chain []*x509.Certificate, token string) (Caller, error) {
	found, err := a.authenticateCertificate(ctx, chain)
	if errors.Is(err, ErrInvalidCredential) && token != "" {
		found, err = a.authenticateToken(ctx, token)
	}
	if err != nil {
		return Caller{}, err
	}
	if found.audiences != nil && !slices.Contains(found.audiences, serverAudience) {
		return Caller{}, ErrInvalidCredential
	}
	return Caller{User: found.user, credential: found}, nil
}

func (a *Authenticator) authenticateCertificate(ctx context.Context, chain []*x509.Certificate) (*credential, error) {
	if len(chain) == 0 {
		return nil, ErrInvalidCredential
	}
	found, err := a.verifyCertificate(chain)
	if err != nil {
		return nil, err
	}
	return found, a.check(ctx, found)
}

func (a *Authenticator) authenticateToken(ctx context.Context, token string) (*credential, error) {
	if admin := a.admin.Load(); subtle.ConstantTimeCompare([]byte(token), admin.token) == 1 {
		return &admin.credential, nil
	}
	found, err := a.findToken(ctx, token)
	if err != nil {
		return nil, err
	}
	return found, a.check(ctx, found)
}

func (a *Authenticator) findToken(ctx context.Context, token string) (*credential, error) {
	hash := sha256.Sum256([]byte(token))
	if found := a.verified.get(tokenKey(hash)); found != nil {
		return found, nil
	}
	found, err := a.findNamedToken(ctx, hash)
	if isJWT := strings.Count(token, ".") == 2; !isJWT || !errors.Is(err, ErrInvalidCredential) {
		return found, err
	}
	if found, err = a.verifyAccountToken(token); err != nil {
		return nil, err
	}
	a.verified.put(tokenKey(hash), found)
	return found, nil
}

// Recheck fails with ErrInvalidCredential if a caller's credential has expired or been revoked since it was authenticated.
func (a *Authenticator) Recheck(ctx context.Context, caller Caller) error {
	return a.check(ctx, caller.credential)
}

func (a *Authenticator) check(ctx context.Context, found *credential) error {
	if found.deadline.uptime != 0 && a.uptime.hasPassed(ctx, found.deadline.uptime) || found.periods != nil && !a.isInDate(found) {
		return ErrInvalidCredential
	}
	isValid, err := found.isValid(ctx)
	if err == nil && !isValid {
		return ErrInvalidCredential
	}
	return err
}

// NextRecheck returns the uptime at which a caller's credential may have expired, or zero if it never does.
// For a credential with a date it is at most a minute ahead, since the clock may jump.
func (a *Authenticator) NextRecheck(caller Caller) time.Duration {
	const farOff, clockMayJump = 100 * 365 * 24 * time.Hour, time.Minute
	credential, now := caller.credential, a.readClock()
	next := credential.deadline.uptime
	consider := func(date time.Time) {
		wait := clockMayJump // for a date that has passed without ending the credential
		if left := date.Sub(now.wall); left > farOff {
			return
		} else if left >= -time.Second {
			wait = min(max(left, time.Millisecond), clockMayJump)
		}
		if next == 0 || now.uptime+wait < next {
			next = now.uptime + wait
		}
	}
	if next != 0 {
		consider(credential.deadline.date)
	}
	for _, p := range credential.periods {
		consider(p.end)
	}
	return next
}

type adminCredential struct {
	credential
	token []byte
}

// SetAdminToken replaces the administrator's token.
func (a *Authenticator) SetAdminToken(token []byte) {
	admin := &adminCredential{token: token}
	admin.credential = credential{user: newAdmin(), isValid: func(context.Context) (bool, error) { return a.admin.Load() == admin, nil }}
	a.admin.Store(admin)
}

// ReviewToken answers a TokenReview.
func (a *Authenticator) ReviewToken(
	ctx context.Context, spec *authenticationv1.TokenReviewSpec,
) (status authenticationv1.TokenReviewStatus, err error) {
	found, err := a.authenticateToken(ctx, spec.Token)
	if errors.Is(err, ErrInvalidCredential) {
		return authenticationv1.TokenReviewStatus{Error: err.Error()}, nil
	} else if err != nil {
		return status, err
	}
	orDefault := func(audiences []string) []string {
		if len(audiences) == 0 {
			return []string{serverAudience}
		}
		return audiences
	}
	wanted := orDefault(spec.Audiences)
	isUnwanted := func(audience string) bool { return !slices.Contains(wanted, audience) }
	shared := slices.DeleteFunc(slices.Clone(orDefault(found.audiences)), isUnwanted)
	if len(shared) == 0 {
		return authenticationv1.TokenReviewStatus{Error: "the token is for another audience"}, nil
	}
	return authenticationv1.TokenReviewStatus{Authenticated: true, User: found.user.UserInfo, Audiences: shared}, nil
}
