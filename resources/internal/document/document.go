// Package document decodes request bodies, and refuses those whose shape would make them too costly.
// Every error is a Status.
package document

import (
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"
)

// Decode fills into from a body. It also returns the unknown and duplicate fields, which are the caller's to judge.
func Decode(mediaType string, body []byte, into runtime.Object) (sloppy []error, err error) {
	switch mediaType {
	case runtime.ContentTypeProtobuf:
		return nil, decodeProtobuf(body, into)
	case runtime.ContentTypeYAML:
		body, sloppy, err = FromYAML(body)
	case runtime.ContentTypeJSON, "":
		body, err = FromJSON(body)
	default:
		err = Unsupported(mediaType, runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf)
	}
	if err == nil {
		err = CheckQuantities(body, into, Malformed)
	}
	if err != nil {
		return nil, err
	}
	more, err := kjson.UnmarshalStrict(body, into)
	if err != nil {
		return nil, Malformed(err)
	}
	return append(sloppy, more...), nil
}

// FromJSON returns a JSON body as UTF-8 within the limits. It does not check the syntax.
func FromJSON(body []byte) ([]byte, error) {
	text, err := toUTF8(body)
	if err != nil {
		return nil, err
	}
	return text, checkJSON(text)
}

func checkJSON(text []byte) error {
	if hasLoneSurrogate(text) {
		return loneSurrogate()
	}
	return CheckShape(text)
}

// Unsupported is the error for a body of the wrong media type.
func Unsupported(mediaType string, supported ...string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnsupportedMediaType, Reason: metav1.StatusReasonUnsupportedMediaType,
		Message: fmt.Sprintf("Content-Type %q is not one of %q", mediaType, supported),
	}}
}
