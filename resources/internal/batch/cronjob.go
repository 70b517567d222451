package batch

import (
	batchv1 "k8s.io/api/batch/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// CronJobs defines CronJob.
func CronJobs() *define.Erased {
	type T = *batchv1.CronJob
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: batchv1.SchemeGroupVersion, Kind: "CronJob", Plural: "cronjobs", ShortNames: []string{"cj"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
