package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	initialDelay    = 100 * time.Millisecond
	defaultMaxDelay = 8 * time.Second
	// maxRetryAfterSeconds bounds what a Retry-After can ask for.
	maxRetryAfterSeconds = 60
)

// Code returns the HTTP status of a refusal, and 0 for any other error.
func Code(err error) int {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return int(status.ErrStatus.Code)
	}
	return 0
}

// IsPermanent reports whether the same request would only fail again.
func IsPermanent(err error) bool {
	if code := Code(err); code != 0 {
		return code < http.StatusInternalServerError && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests
	}
	_, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, isNotTLS := errors.AsType[tls.RecordHeaderError](err)
	return isUntrusted || isNotTLS || errors.Is(err, websocket.ErrReadLimit)
}

// Backoff is an exponential backoff with jitter, so that a fleet does not reconnect all at once. The zero value is ready to use.
// Unlike apimachinery's wait.Backoff, it honours Retry-After, and its jitter never takes a delay past the limit.
type Backoff struct {
	// MaxDelay replaces the default limit, unless it is zero.
	MaxDelay time.Duration
	ceiling  time.Duration
}

// Next returns the delay after one more failure.
func (b *Backoff) Next(cause error) time.Duration {
	b.ceiling = min(max(2*b.ceiling, initialDelay), cmp.Or(b.MaxDelay, defaultMaxDelay))
	asked, _ := apierrors.SuggestsClientDelay(cause)
	return time.Duration(min(max(asked, 0), maxRetryAfterSeconds))*time.Second + b.ceiling/2 + rand.N(b.ceiling/2)
}

// Wait returns when the next attempt is due after a failure, or with the error of ctx.
func (b *Backoff) Wait(ctx context.Context, cause error) error {
	select {
	case <-time.After(b.Next(cause)):
	case <-ctx.Done():
	}
	return ctx.Err()
}
