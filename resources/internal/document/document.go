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

// Decode fills into from a body. It also returns the unknown and duplicate fields, which the caller may ignore, warn of or refuse.
func Decode(mediaType string, body []byte, into runtime.Object) (strictErrs []error, err error) {
	if mediaType == runtime.ContentTypeProtobuf {
		return nil, decodeProtobuf(body, into)
	}
	text, duplicates, err := ToJSON(mediaType, body)
	if err != nil {
		return nil, err
	}
	strictErrs, err = DecodeJSON(text, into)
	return append(duplicates, strictErrs...), err
}

// ToJSON returns a JSON or YAML body as JSON within the limits, and the duplicate keys of YAML.
func ToJSON(mediaType string, body []byte) (text []byte, duplicates []error, err error) {
	switch mediaType {
	case runtime.ContentTypeYAML:
		return FromYAML(body)
	case runtime.ContentTypeJSON, "":
		text, err = FromJSON(body)
		return text, nil, err
	}
	return nil, nil, Unsupported(mediaType, runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf)
}

// DecodeJSON is Decode for a result of ToJSON.
func DecodeJSON(text []byte, into runtime.Object) (strictErrs []error, err error) {
	if err := CheckQuantities(text, into, Malformed); err != nil {
		return nil, err
	}
	if strictErrs, err = kjson.UnmarshalStrict(text, into); err != nil {
		return nil, Malformed(err)
	}
	return strictErrs, nil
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

// UnknownFields returns an error for each path, in the words of the strict decoder.
func UnknownFields(paths []string) (errs []error) {
	for _, path := range paths {
		errs = append(errs, fmt.Errorf("unknown field %q", path))
	}
	return errs
}
