package check

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// NotEmpty requires some text, and reports whether there is any.
func (e *Errors) NotEmpty(path *field.Path, text string) bool {
	if text == "" {
		e.Required(path, "")
	}
	return text != ""
}

// DNSLabel requires a name such as "my-name".
func (e *Errors) DNSLabel(path *field.Path, name string) {
	e.Invalid(path, name, validation.IsDNS1123Label(name)...)
}

// DNSSubdomain requires a name such as "my-name.example".
func (e *Errors) DNSSubdomain(path *field.Path, name string) {
	e.Invalid(path, name, validation.IsDNS1123Subdomain(name)...)
}

// LabelKey requires a name such as "example.com/Name", in which the domain is optional.
func (e *Errors) LabelKey(path *field.Path, name string) {
	e.Invalid(path, name, content.IsLabelKey(name)...)
}

// Port requires a port number.
func (e *Errors) Port(path *field.Path, port int32) {
	e.Invalid(path, port, validation.IsValidPortNum(int(port))...)
}

// Labels checks the keys and values of labels.
func (e *Errors) Labels(path *field.Path, labels map[string]string) {
	e.Add(metavalidation.ValidateLabels(labels, path)...)
}

// Annotations checks the keys and the total size of annotations.
func (e *Errors) Annotations(path *field.Path, annotations map[string]string) {
	e.Add(apivalidation.ValidateAnnotations(annotations, path)...)
}

// LabelSelector checks a selector, if there is one.
func (e *Errors) LabelSelector(path *field.Path, selector *metav1.LabelSelector) {
	e.Add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)...)
}

// Immutable is Unchanged for the fields whose change Kubernetes calls invalid instead of forbidden.
func (e *Errors) Immutable(path *field.Path, value, old any) {
	if !equality.Semantic.DeepEqual(value, old) {
		e.Invalid(path, field.OmitValueType{}, "is immutable")
	}
}

// NotNegative checks a number, if there is one.
func NotNegative[T ~int32 | ~int64](e *Errors, path *field.Path, number *T) {
	if number != nil && *number < 0 {
		e.Invalid(path, *number, "must not be negative")
	}
}

// Between checks a number, if there is one, against inclusive bounds.
func Between[T cmp.Ordered](e *Errors, path *field.Path, number *T, low, high T) {
	if number != nil && (*number < low || *number > high) {
		e.Invalid(path, *number, fmt.Sprintf("must be from %v to %v", low, high))
	}
}

// Unique adds a value to those seen, and reports whether it is new. If not, it records a duplicate.
func Unique[T comparable](e *Errors, path *field.Path, seen sets.Set[T], value T) bool {
	if seen.Has(value) {
		e.Add(field.Duplicate(path, value))
		return false
	}
	seen.Insert(value)
	return true
}

// FinalizerDomain requires a finalizer to be one of the standard ones, or to have a domain.
func (e *Errors) FinalizerDomain(path *field.Path, name string) {
	switch name {
	case string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents:
	default:
		if !strings.Contains(name, "/") {
			e.Invalid(path, name, "needs a domain, as in example.com/"+name)
		}
	}
}
