package define

import (
	"reflect"
	"time"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Erased is a resource as the pipeline sees it. Of its functions only Scale, PodTemplate, UniqueKeys and GracePeriod can be nil.
type Erased = Resource[Object]

// Erase hides the resource's Go type.
func (r Resource[T]) Erase() *Erased {
	erased := &Erased{
		Traits:         r.Traits,
		New:            newObject[T],
		Default:        eraseAction(r.Default),
		BeginWrite:     eraseBeginWrite(r.BeginWrite),
		PrepareCreate:  eraseAction(r.PrepareCreate),
		ValidateCreate: eraseQuery(r.ValidateCreate),
		Validate:       eraseQuery(r.Validate),
		Warn:           eraseComparison(r.Warn),
		ValidateReview: eraseQuery(r.ValidateReview),
		Update:         r.Update.erase(),
		Uses:           eraseQuery(r.Uses),
		BeginDelete:    eraseAction(r.BeginDelete),
		DelaysRemoval:  eraseQuery(r.DelaysRemoval),
		Fields:         eraseQuery(r.Fields),
		FieldAliases:   r.FieldAliases,
		RowConditions:  eraseQuery(r.RowConditions),
	}
	if erased.ValidName == nil {
		erased.ValidName = apivalidation.NameIsDNSSubdomain
	}
	if r.Scale != nil {
		erased.Scale, erased.ReplicasPath = eraseQuery(r.Scale), r.ReplicasPath
		if r.ReplicasPath == nil {
			erased.ReplicasPath = []string{"spec", "replicas"}
		}
	}
	if r.PodTemplate != nil {
		erased.PodTemplate = eraseQuery(r.PodTemplate)
	}
	if r.UniqueKeys != nil {
		erased.UniqueKeys = eraseQuery(r.UniqueKeys)
	}
	if r.GracePeriod != nil {
		erased.GracePeriod = func(obj Object, asked *int64) int64 { return r.GracePeriod(obj.(T), asked) }
	}
	for _, sub := range r.Subresources {
		if sub.Verbs == nil {
			sub.Verbs = []string{"get", "patch", "update"}
		}
		erased.Subresources = append(erased.Subresources, Subresource[Object]{sub.Name, sub.Verbs, sub.Update.erase()})
	}
	for _, column := range r.Columns {
		cell := func(obj Object, now time.Time) any { return column.Cell(obj.(T), now) }
		erased.Columns = append(erased.Columns, Column[Object]{Header: column.Header, Cell: cell})
	}
	return erased
}

func newObject[T Object]() Object {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(Object)
}

// AnyChange returns the rule that resets no field and allows any change.
func AnyChange() Update[Object] { return Update[Object]{}.erase() }

func (u Update[T]) erase() Update[Object] {
	var kept []Field
	for _, path := range u.ResetFields {
		kept = append(kept, FieldAt(newObject[T](), path))
	}
	return Update[Object]{
		ResetFields: u.ResetFields,
		Prepare: func(obj, old Object) {
			for _, f := range kept {
				f.Copy(obj, old)
			}
			if u.Prepare != nil {
				u.Prepare(obj.(T), old.(T))
			}
		},
		SetTimes: func(obj, old Object, now metav1.Time) {
			if u.SetTimes != nil {
				u.SetTimes(obj.(T), old.(T), now)
			}
		},
		Validate:      eraseComparison(u.Validate),
		Warn:          eraseComparison(u.Warn),
		ReducesAccess: eraseComparison(u.ReducesAccess),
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

func eraseComparison[T Object, R any](compare func(obj, old T) R) func(obj, old Object) R {
	if compare == nil {
		return func(_, _ Object) (zero R) { return zero }
	}
	return func(obj, old Object) R {
		typedOld, _ := old.(T)
		return compare(obj.(T), typedOld)
	}
}

func eraseBeginWrite[T Object](begin func(c WriteContext, obj, old T) error) func(c WriteContext, obj, old Object) error {
	if begin == nil {
		return func(WriteContext, Object, Object) error { return nil }
	}
	return func(c WriteContext, obj, old Object) error {
		typedOld, _ := old.(T)
		return begin(c, obj.(T), typedOld)
	}
}
