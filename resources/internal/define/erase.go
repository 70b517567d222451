package define

import (
	"reflect"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
)

// Erased is a resource as the pipeline sees it. Of its functions only Scale, PodTemplate, Claims and GracePeriod can be nil.
type Erased = Resource[Object]

// Erase hides the resource's Go type.
func (r Resource[T]) Erase() *Erased {
	erased := &Erased{
		Traits:         r.Traits,
		New:            newObject[T],
		Default:        eraseAction(r.Default),
		Admit:          eraseAdmission(r.Admit),
		PrepareCreate:  eraseAction(r.PrepareCreate),
		ValidateCreate: eraseQuery(r.ValidateCreate),
		Validate:       eraseQuery(r.Validate),
		Warn:           eraseComparison(r.Warn),
		Vet:            eraseAdmission(r.Vet),
		Update:         r.Update.erase(),
		Uses:           eraseQuery(r.Uses),
		BeginDelete:    eraseQuery(r.BeginDelete),
		Lingers:        eraseQuery(r.Lingers),
		Fields:         eraseQuery(r.Fields),
		FieldAliases:   r.FieldAliases,
		RowConditions:  eraseQuery(r.RowConditions),
	}
	if erased.ValidName == nil {
		erased.ValidName = apivalidation.NameIsDNSSubdomain
	}
	if r.Scale != nil {
		erased.Scale, erased.ReplicasAt = eraseQuery(r.Scale), r.ReplicasAt
		if r.ReplicasAt == nil {
			erased.ReplicasAt = []string{"spec", "replicas"}
		}
	}
	if r.PodTemplate != nil {
		erased.PodTemplate = eraseQuery(r.PodTemplate)
	}
	if r.Claims != nil {
		erased.Claims = eraseQuery(r.Claims)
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
		erased.Columns = append(erased.Columns, Column[Object]{column.Header, eraseQuery(column.Cell)})
	}
	return erased
}

func newObject[T Object]() Object {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(Object)
}

// AnyChange returns the rule that keeps no field and allows any change.
func AnyChange() Update[Object] { return Update[Object]{}.erase() }

func (u Update[T]) erase() Update[Object] {
	var kept []Field
	for _, path := range u.Keeps {
		kept = append(kept, FieldAt(newObject[T](), path))
	}
	return Update[Object]{
		Keeps: u.Keeps,
		Prepare: func(obj, old Object) {
			for _, f := range kept {
				f.Copy(obj, old)
			}
			if u.Prepare != nil {
				u.Prepare(obj.(T), old.(T))
			}
		},
		Validate:  eraseComparison(u.Validate),
		Warn:      eraseComparison(u.Warn),
		Withdraws: eraseComparison(u.Withdraws),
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

func eraseAdmission[T Object](admit func(c Cluster, obj, old T) error) func(c Cluster, obj, old Object) error {
	if admit == nil {
		return func(Cluster, Object, Object) error { return nil }
	}
	return func(c Cluster, obj, old Object) error {
		typedOld, _ := old.(T)
		return admit(c, obj.(T), typedOld)
	}
}
