package batch

import (
	batchv1 "k8s.io/api/batch/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// Jobs defines Job.
func Jobs() *define.Erased {
	type T = *batchv1.Job
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: batchv1.SchemeGroupVersion, Kind: "Job", Plural: "jobs",
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
