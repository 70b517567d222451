// Package redact keeps the values of a confidential object, such as a Secret, out of errors, because clients log those.
//
// Validation is written to quote no such value. The decoding, patching and merging libraries are not, so their messages stop here.
package redact

import (
	"errors"
	"fmt"
	"regexp"
	goruntime "runtime"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/document"
)

// Errors must be deferred around those libraries, for an object of a confidential kind. It replaces the message of
// a document.QuotingError. It also replaces the value of a panic, since that is logged.
func Errors(kind string, err *error) {
	switch cause := recover().(type) {
	case nil:
	case goruntime.Error:
		panic(cause)
	default:
		panic(fmt.Sprintf("a %T that may quote a %s", cause, kind))
	}
	if quoting, ok := errors.AsType[*document.QuotingError](*err); ok {
		status := quoting.ErrStatus
		status.Message = quoting.Redacted
		*err = &apierrors.StatusError{ErrStatus: status}
	}
}

// ApplyError returns the error for an apply that the library refuses.
// The library gives only text, so the redacted message is made of the parts of it that are known to be safe.
func ApplyError(cause error) error {
	const maxFaults = 10
	safe := regexp.MustCompile(`(?m)(?:^  |\): )((?:\.[\w./-]+|\[[^\]\n]*\])*: ` +
		`(?:expected (?:string|boolean|numeric|list|map)|field not declared in schema))|(illegal base64 data)`)
	parts := []string{"the object does not fit its schema"}
	for _, match := range safe.FindAllStringSubmatch(cause.Error(), maxFaults) {
		parts = append(parts, match[1]+match[2])
	}
	return &document.QuotingError{StatusError: apierrors.NewBadRequest(cause.Error()), Redacted: strings.Join(parts, "; ")}
}

// FieldNamesOnly returns a refusal without its values. It is for after a patch has copied or moved a confidential value,
// perhaps to a field whose validation quotes it.
func FieldNamesOnly(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || errors.As(err, new(*document.QuotingError)) || apierrors.IsNotFound(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return err
	}
	status := *refusal.ErrStatus.DeepCopy()
	status.Message = "the object is refused as the patch leaves it; see where the patch copies or moves values to"
	if status.Details != nil {
		for i, cause := range status.Details.Causes {
			status.Details.Causes[i] = metav1.StatusCause{Type: cause.Type, Field: cause.Field, Message: string(cause.Type)}
			status.Message += fmt.Sprintf("; %s: %s", cause.Field, cause.Type)
		}
	}
	return &apierrors.StatusError{ErrStatus: status}
}
