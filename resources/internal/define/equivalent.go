package define

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Equivalent describes another name for the objects of a resource. They are stored as S, and served here as T.
// A write is defaulted and tracked as T, and then goes by the stored resource's rules.
type Equivalent[T, S Object] struct {
	GroupVersion schema.GroupVersion
	// Plural defaults to the stored resource's.
	Plural string
	// Unlisted keeps the name out of discovery and OpenAPI.
	Unlisted bool
	// Deprecation, if set, is a warning on every use. Such a name is off until it is switched on.
	Deprecation string

	// ToStored and FromStored lose nothing between them. They leave their argument as it is, but may share its parts.
	// Another name in the same group version needs neither.
	ToStored   func(obj T) S
	FromStored func(obj S) T
	// Default runs before the stored resource's.
	Default func(obj T)
	// PrepareUpdate sees an update once it has been converted.
	PrepareUpdate func(obj, old S)
	// Validate adds to the stored resource's rules, for writes under this name. On a create, old is nil.
	Validate func(obj, old S) field.ErrorList
	// Fields, if set, maps every field that a selector may name here to the stored resource's name for it.
	Fields map[string]string
	// ErrorFieldNames renames fields in the stored resource's validation errors.
	ErrorFieldNames map[string]string

	// New returns an empty object. Erase sets it.
	New func() T
}

// ErasedEquivalent is an equivalent as the pipeline sees it, with none of its functions nil.
type ErasedEquivalent = Equivalent[Object, Object]

// Erase hides the Go types.
func (e Equivalent[T, S]) Erase() *ErasedEquivalent {
	return &ErasedEquivalent{
		PrepareUpdate: func(obj, old Object) {
			if e.PrepareUpdate != nil {
				e.PrepareUpdate(obj.(S), old.(S))
			}
		},
		GroupVersion: e.GroupVersion, Plural: e.Plural, Unlisted: e.Unlisted,
		Deprecation: e.Deprecation, Fields: e.Fields, ErrorFieldNames: e.ErrorFieldNames,
		ToStored:   func(obj Object) Object { return e.ToStored(obj.(T)) },
		FromStored: func(obj Object) Object { return e.FromStored(obj.(S)) },
		Default:    eraseAction(e.Default),
		Validate:   eraseComparison(e.Validate),
		New:        newObject[T],
	}
}
