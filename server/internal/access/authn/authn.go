// Package authn names the callers of the API.
package authn

import "github.com/coracle/coracle/server/internal/access"

type (
	// User is who somebody is.
	User = access.User
	// Caller is the sender of a request.
	Caller = access.Caller
)

// The errors of authentication.
var (
	ErrInvalidCredential = access.ErrInvalidCredential
	ErrExpiredByClock    = access.ErrExpiredByClock
)
