package resources

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/document"
)

// Clients log the errors that they get, so those about a confidential resource must quote none of its values.
// Validation is written that way. The decoding, patching and merging libraries are not, and their words stop here.

func (req *Request) isConfidential() bool { return req.Resource.definition.Confidential }

// beDiscreet is deferred around those libraries. It covers their panics too, since those are logged.
func (req *Request) beDiscreet(err *error) {
	if !req.isConfidential() {
		return
	}
	switch cause := recover().(type) {
	case nil:
	case runtime.Error:
		panic(cause)
	default:
		panic(fmt.Sprintf("a %T that may quote a %s", cause, req.Resource.Kind))
	}
	if quoting, ok := errors.AsType[*document.Quoting](*err); ok {
		status := quoting.ErrStatus
		status.Message = quoting.Discreet
		*err = &apierrors.StatusError{ErrStatus: status}
	}
}

// unmergeable is the error for an apply that the library refuses. That gives only text, from which the known parts are picked.
func unmergeable(cause error) error {
	const most = 10
	known := regexp.MustCompile(`(?m)(?:^  |\): )((?:\.[\w./-]+|\[[^\]\n]*\])*: (?:expected (?:string|boolean|numeric|list|map)|field not declared in schema))|(illegal base64 data)`)
	var faults []string
	for _, match := range known.FindAllStringSubmatch(cause.Error(), most) {
		faults = append(faults, match[1]+match[2])
	}
	message := strings.Join(append([]string{"the object does not fit its schema"}, faults...), "; ")
	return &document.Quoting{StatusError: apierrors.NewBadRequest(cause.Error()), Discreet: message}
}

// namingFieldsAlone is for a refusal after a patch has moved a value, perhaps to a field whose validation quotes it.
func namingFieldsAlone(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || errors.As(err, new(*document.Quoting)) || apierrors.IsNotFound(err) || apierrors.IsRequestEntityTooLargeError(err) {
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
