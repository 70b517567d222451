// Package apistatus turns the server's errors and panics into the Status objects that clients are sent. It has no state.
package apistatus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

// New returns a Status error with just a code, a reason and a message. It is for the codes that apimachinery has no constructor for,
// or only one that words the message itself.
func New(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// VersionTooLarge is the error for a resourceVersion from the future. It carries the cause that makes client-go list again from scratch.
func VersionTooLarge() *apierrors.StatusError {
	const message = "the resourceVersion is newer than any here; list again without one"
	err := apierrors.NewTimeoutError(message, 1)
	err.ErrStatus.Message = message // without the constructor's prefix
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: message}}
	return err
}

// FromError returns what the client is told of an error, and logs those that are the server's fault.
func FromError(err error, logger *slog.Logger) *metav1.Status {
	statusErr, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case isStatus:
	case errors.Is(err, authn.ErrExpiredByClock): // an agent keeps trying, since the clock may be wrong
		statusErr = apierrors.NewUnauthorized("the token has expired by the server's clock")
		statusErr.ErrStatus.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: "ExpiredByClock"}}}
	case errors.Is(err, authn.ErrInvalidCredential):
		statusErr = apierrors.NewUnauthorized("Unauthorized")
	case errors.Is(err, sqlstore.ErrCompacted):
		statusErr = apierrors.NewResourceExpired("the resourceVersion is too old: its history has been compacted; list again")
	case errors.Is(err, sqlstore.ErrFuture):
		statusErr = VersionTooLarge()
	case errors.Is(err, sqlstore.ErrNoRoom):
		statusErr = New(http.StatusInsufficientStorage, "InsufficientStorage", err.Error()+"; reads and deletes still work")
	case errors.Is(err, sqlstore.ErrUnknownOutcome): // with no Retry-After, on which client-go would send it again
		statusErr = New(http.StatusGatewayTimeout, metav1.StatusReasonTimeout,
			"the outcome of the write is unknown: the database stopped answering in the middle of it; read the object before trying again")
	case errors.Is(err, sqlstore.ErrUnavailable): // the cause names the database, and the caller may be anybody
		statusErr = apierrors.NewServiceUnavailable("the database is unavailable; try again shortly")
	case errors.Is(err, sqlstore.ErrFileLost):
		statusErr = apierrors.NewServiceUnavailable("no writes are taken: " + err.Error())
	case errors.Is(err, sqlstore.ErrUnsound): // the cause may name any object
		statusErr = apierrors.NewServiceUnavailable("the database is damaged; the server's log has the details")
	case errors.As(err, new(*sqlstore.DamagedError)):
		statusErr = New(http.StatusInternalServerError, metav1.StatusReasonStoreReadError, err.Error())
	case errors.Is(err, sqlstore.ErrKeyTooLong):
		statusErr = apierrors.NewBadRequest(err.Error())
	case errors.Is(err, limit.ErrFull):
		statusErr = apierrors.NewTooManyRequests("too many requests are in flight; try again shortly", 1)
	case errors.Is(err, watchhub.ErrBusy):
		statusErr = apierrors.NewTooManyRequests(err.Error()+"; try again shortly", 1)
	case errors.Is(err, limit.ErrStalled):
		statusErr = apierrors.NewTooManyRequests("too many requests are in flight, and this one had stalled; try again shortly", 1)
	case errors.Is(err, sqlstore.ErrStopped), errors.Is(err, context.Canceled):
		statusErr = apierrors.NewServiceUnavailable("the server is stopping")
	default:
		logger.Error("request failed", "error", err)
		statusErr = apierrors.NewInternalError(err)
	}
	return WithKind(statusErr.ErrStatus)
}

// WithKind returns a copy of a Status that is ready to be encoded.
func WithKind(status metav1.Status) *metav1.Status {
	status.Kind, status.APIVersion = "Status", "v1"
	return &status
}

// RecoverPanic must be deferred. It turns a panic into an error, and logs it with the path of the request.
func RecoverPanic(err *error, logger *slog.Logger, path string) {
	switch cause := recover(); cause {
	case nil:
	case http.ErrAbortHandler: // by which a reverse proxy breaks off a reply
		*err = http.ErrAbortHandler
	default:
		logger.Error("panic", "path", path, "cause", cause, "stack", string(debug.Stack()))
		*err = fmt.Errorf("panic: %v", cause)
	}
}
