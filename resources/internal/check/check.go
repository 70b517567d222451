// Package check collects validation errors. Each method of Errors checks one value and records what is wrong with it.
package check

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Errors is a list of validation errors. The zero value is ready for use.
type Errors field.ErrorList

// List returns the errors found.
func (e *Errors) List() field.ErrorList { return field.ErrorList(*e) }

// Add records errors.
func (e *Errors) Add(errs ...*field.Error) { *e = append(*e, errs...) }

// Required records a missing value.
func (e *Errors) Required(path *field.Path, detail string) { e.Add(field.Required(path, detail)) }

// Forbidden records a value that may not be given, or not be changed.
func (e *Errors) Forbidden(path *field.Path, detail string) { e.Add(field.Forbidden(path, detail)) }

// Invalid records each problem with a value. With no problems it records nothing,
// so it takes the result of the validation package's Is functions as it is.
func (e *Errors) Invalid(path *field.Path, value any, problems ...string) {
	for _, problem := range problems {
		e.Add(field.Invalid(path, value, problem))
	}
}

// Unchanged forbids any difference between a value and its old one.
func (e *Errors) Unchanged(path *field.Path, value, old any, detail string) {
	if !equality.Semantic.DeepEqual(value, old) {
		e.Forbidden(path, detail)
	}
}

// OneOf requires a value to be among those allowed.
func OneOf[T ~string](e *Errors, path *field.Path, value T, allowed ...T) {
	if !slices.Contains(allowed, value) {
		e.Add(field.NotSupported(path, value, allowed))
	}
}

// InvalidError returns the Status for an object that has validation errors.
// It keeps the first errors only, because a large object can have thousands, and joining them takes quadratic time.
func InvalidError(kind schema.GroupKind, name string, errs field.ErrorList) error {
	const maxErrors, maxValueLength = 100, 1024
	errs = errs[:min(len(errs), maxErrors)]
	for _, err := range errs {
		if text, ok := err.BadValue.(string); ok && len(text) > maxValueLength {
			err.BadValue = strings.ToValidUTF8(text[:maxValueLength], "") + "..."
		}
	}
	return apierrors.NewInvalid(kind, fmt.Sprintf("%.*s", maxValueLength, name), errs)
}
