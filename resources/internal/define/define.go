// Package define is the vocabulary in which the API group packages describe their resources.
package define

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Object is a pointer to an API type that has object metadata.
type Object interface {
	runtime.Object
	metav1.Object
}

// Traits are the parts of a resource that do not depend on its Go type.
type Traits struct {
	GroupVersion schema.GroupVersion
	Kind, Plural string
	ShortNames   []string
	Categories   []string
	Namespaced   bool
	// ValidName is the rule for names. The default is a DNS subdomain.
	ValidName apivalidation.ValidateNameFunc

	// PlainFinalizers allows finalizers whose names have no domain.
	PlainFinalizers bool

	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// UpdateNeedsVersion refuses an update that has no resourceVersion.
	UpdateNeedsVersion bool
	// DeleteReturnsObject answers a delete with the object instead of a Status.
	DeleteReturnsObject bool
	// DeleteOneByOne leaves out the deletecollection verb.
	DeleteOneByOne bool
	// OwnsNothing ignores the propagation policy of a delete.
	OwnsNothing bool
}

// Resource describes a resource whose objects have type T. Every function is optional.
// The pipeline handles object metadata itself.
type Resource[T Object] struct {
	Traits

	// Default fills in what a client left out, before its fields are recorded as the client's.
	Default func(obj T)
	// PrepareCreate sets and clears what is the server's to decide.
	PrepareCreate func(obj T)
	// Validate runs on every create and update, through subresources too.
	Validate func(obj T) field.ErrorList
	// ValidateCreate runs on creates only.
	ValidateCreate func(obj T) field.ErrorList
	// Warn returns remarks on an object that is valid but unwise.
	Warn func(obj T) []string

	// Update is the rule for writes to the resource itself.
	Update       Update[T]
	Subresources []Subresource[T]

	// BeginDelete sees the object once it has its deletion timestamp. An error forbids the delete.
	BeginDelete func(obj T) error
	// Lingers keeps a deleted object for a reason other than metadata.finalizers.
	Lingers func(obj T) bool

	// Fields returns the values that field selectors can test, besides name and namespace.
	Fields  func(obj T) map[string]string
	Columns []Column[T]

	// Erase sets these. New returns an empty object, and FieldIndexes maps its top-level JSON names to its Go fields.
	New          func() T
	FieldIndexes map[string]int
}

// Update is the rule for one way of changing an object.
type Update[T Object] struct {
	// Keeps names the top-level fields, such as "status", that this way leaves as they were.
	Keeps []string
	// Prepare runs after the kept fields are put back.
	Prepare  func(obj, old T)
	Validate func(obj, old T) field.ErrorList
}

// Subresource is another way of changing the same object.
type Subresource[T Object] struct {
	Name string
	// Verbs defaults to get, patch and update.
	Verbs  []string
	Update Update[T]
}

// Erased is a resource as the pipeline sees it, with none of its functions nil.
type Erased = Resource[Object]

// Erase hides the resource's Go type.
func (r Resource[T]) Erase() *Erased {
	goType := reflect.TypeFor[T]().Elem()
	indexes := map[string]int{}
	for f := range goType.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			indexes[name] = f.Index[0]
		}
	}
	erased := &Erased{
		FieldIndexes:   indexes,
		Traits:         r.Traits,
		New:            func() Object { return reflect.New(goType).Interface().(Object) },
		Default:        eraseAction(r.Default),
		PrepareCreate:  eraseAction(r.PrepareCreate),
		Validate:       eraseQuery(r.Validate),
		ValidateCreate: eraseQuery(r.ValidateCreate),
		Warn:           eraseQuery(r.Warn),
		Update:         r.Update.erase(indexes),
		BeginDelete:    eraseQuery(r.BeginDelete),
		Lingers:        eraseQuery(r.Lingers),
		Fields:         eraseQuery(r.Fields),
	}
	if erased.ValidName == nil {
		erased.ValidName = apivalidation.NameIsDNSSubdomain
	}
	for _, sub := range r.Subresources {
		if sub.Verbs == nil {
			sub.Verbs = []string{"get", "patch", "update"}
		}
		erased.Subresources = append(erased.Subresources, Subresource[Object]{sub.Name, sub.Verbs, sub.Update.erase(indexes)})
	}
	for _, column := range r.Columns {
		erased.Columns = append(erased.Columns, Column[Object]{column.TableColumnDefinition, eraseQuery(column.Cell)})
	}
	return erased
}

func (u Update[T]) erase(indexes map[string]int) Update[Object] {
	var kept []int
	for _, name := range u.Keeps {
		index, ok := indexes[name]
		if !ok {
			panic("no field " + name + " to keep")
		}
		kept = append(kept, index)
	}
	return Update[Object]{
		Keeps: u.Keeps,
		Prepare: func(obj, old Object) {
			for _, i := range kept {
				reflect.ValueOf(obj).Elem().Field(i).Set(reflect.ValueOf(old).Elem().Field(i))
			}
			if u.Prepare != nil {
				u.Prepare(obj.(T), old.(T))
			}
		},
		Validate: func(obj, old Object) field.ErrorList {
			if u.Validate == nil {
				return nil
			}
			return u.Validate(obj.(T), old.(T))
		},
	}
}

func eraseAction[T Object](action func(T)) func(Object) {
	if action == nil {
		return func(Object) {}
	}
	return func(obj Object) { action(obj.(T)) }
}

func eraseQuery[T Object, R any](query func(T) R) func(Object) R {
	if query == nil {
		return func(Object) (zero R) { return zero }
	}
	return func(obj Object) R { return query(obj.(T)) }
}

// AnyPathSegment is the loosest rule for names: whatever fits in one segment of a URL path.
func AnyPathSegment(name string, prefix bool) []string {
	const longest = 1024
	switch {
	case len(name) > longest:
		return []string{content.MaxLenError(longest)}
	case prefix:
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}
