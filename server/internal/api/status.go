package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/limit"
	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

func newStatusError(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// versionTooLarge carries the cause that makes client-go list again from scratch.
func versionTooLarge() *apierrors.StatusError {
	err := newStatusError(http.StatusGatewayTimeout, metav1.StatusReasonTimeout, "the resourceVersion is newer than any here; list again without one")
	err.ErrStatus.Details = &metav1.StatusDetails{
		RetryAfterSeconds: 1,
		Causes:            []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge, Message: err.Error()}},
	}
	return err
}

// statusOf turns any error into what the client is told, and logs those that are the server's fault.
func (h *Handler) statusOf(err error) *metav1.Status {
	known, isStatus := errors.AsType[*apierrors.StatusError](err)
	switch {
	case isStatus:
	case errors.Is(err, authn.ErrExpiredByClock): // an agent keeps trying, since the clock may be wrong
		known = apierrors.NewUnauthorized("the token has expired by the server's clock")
		known.ErrStatus.Details = &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: "ExpiredByClock"}}}
	case errors.Is(err, authn.ErrInvalidCredential):
		known = apierrors.NewUnauthorized("Unauthorized")
	case errors.Is(err, sqlstore.ErrCompacted):
		known = apierrors.NewResourceExpired("the resourceVersion is too old: its history has been compacted; list again")
	case errors.Is(err, sqlstore.ErrFuture):
		known = versionTooLarge()
	case errors.Is(err, sqlstore.ErrNoRoom):
		known = newStatusError(http.StatusInsufficientStorage, "InsufficientStorage", err.Error()+"; reads and deletes still work")
	case errors.Is(err, sqlstore.ErrUnknownOutcome): // with no Retry-After, on which client-go would send it again
		known = newStatusError(http.StatusGatewayTimeout, metav1.StatusReasonTimeout,
			"the outcome of the write is unknown: the database stopped answering in the middle of it; read the object before trying again")
	case errors.Is(err, sqlstore.ErrUnavailable): // the cause names the database, and the caller may be anybody
		known = apierrors.NewServiceUnavailable("the database is unavailable; try again shortly")
	case errors.Is(err, sqlstore.ErrFileLost):
		known = apierrors.NewServiceUnavailable("no writes are taken: " + err.Error())
	case errors.Is(err, sqlstore.ErrUnsound): // the cause may name any object
		known = apierrors.NewServiceUnavailable("the database is damaged; the server's log has the details")
	case errors.As(err, new(*sqlstore.DamagedError)):
		known = newStatusError(http.StatusInternalServerError, metav1.StatusReasonStoreReadError, err.Error())
	case errors.Is(err, sqlstore.ErrKeyTooLong):
		known = apierrors.NewBadRequest(err.Error())
	case errors.Is(err, limit.ErrFull):
		known = apierrors.NewTooManyRequests("too many requests are in flight; try again shortly", 1)
	case errors.Is(err, watchhub.ErrBusy):
		known = apierrors.NewTooManyRequests(err.Error()+"; try again shortly", 1)
	case errors.Is(err, limit.ErrDisplaced):
		known = apierrors.NewTooManyRequests("too many requests are in flight, and this one had stalled; try again shortly", 1)
	case errors.Is(err, sqlstore.ErrStopped), errors.Is(err, context.Canceled):
		known = apierrors.NewServiceUnavailable("the server is stopping")
	default:
		h.Logger.Error("request failed", "error", err)
		known = apierrors.NewInternalError(err)
	}
	return withStatusKind(known.ErrStatus)
}

func withStatusKind(status metav1.Status) *metav1.Status {
	status.Kind, status.APIVersion = "Status", "v1"
	return &status
}

func (h *Handler) fail(x *exchange, err error) {
	status := h.statusOf(err)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		x.writer.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	x.reply.Code = int(status.Code)
	if err := x.replyStatus(status); err != nil {
		h.Logger.Error("encoding a Status failed", "error", err)
	}
}

func (x *exchange) replyStatus(status *metav1.Status) (err error) {
	format := wire.Format{Encoding: x.format.Encoding, Indent: x.format.Indent}
	x.reply.ContentType = format.ContentType()
	x.reply.Body, err = format.AppendValue(x.reply.Body[:0], withStatusKind(*status))
	return err
}

// warn adds a Warning header. A retried write repeats its warnings, and a large body can cause thousands.
func (x *exchange) warn(text string) {
	const most = 32
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf("%.256s", text))
	if len(x.warnings) == most || slices.Contains(x.warnings, text) {
		return
	}
	x.warnings = append(x.warnings, text)
	if header, err := utilnet.NewWarningHeader(299, "-", text); err == nil {
		x.writer.Header().Add("Warning", header)
	}
}
