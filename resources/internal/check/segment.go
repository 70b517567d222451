package check

import (
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// PathSegment requires text that can stand between two slashes of a URL, as the kind and name in a reference must.
func (e *Errors) PathSegment(path *field.Path, text string) {
	if e.NotEmpty(path, text) {
		e.Invalid(path, text, content.IsPathSegmentName(text)...)
	}
}
