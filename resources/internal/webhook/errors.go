package webhook

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// ErrBlocked is in the error for one of the server's own writes that a webhook has refused, or failed to answer.
// It is no Status, since whatever code the webhook chose, the write is worth trying again.
var ErrBlocked = errors.New("held up by a webhook")

// Error is a Status that is due to a webhook. Its code and reason may be of the webhook's choosing, so they say nothing of the store.
type Error struct{ *apierrors.StatusError }

func (e Error) Unwrap() error { return e.StatusError }

// Installers and operators' tests recognize a denial and a failure by how these two messages begin.

func (h *Hook) denied(response *admissionv1.AdmissionResponse) error {
	const highestCode = 599
	status := ptr.Deref(response.Result, metav1.Status{})
	status.Status = metav1.StatusFailure
	if status.Code < http.StatusBadRequest || status.Code > highestCode {
		status.Code = http.StatusBadRequest
	}
	status.Message = fmt.Sprintf("admission webhook %q denied the request: %s",
		h.id.name, cmp.Or(status.Message, string(status.Reason), "no reason is given"))
	return Error{&apierrors.StatusError{ErrStatus: status}}
}

func (h *Hook) callFailed(cause error) error {
	return Error{apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", h.id.name, cause))}
}

func (h *Hook) tooManyCalls() error {
	return Error{apierrors.NewTooManyRequests(fmt.Sprintf("too many requests are waiting for webhook %q; try again shortly", h.id.name), 1)}
}
