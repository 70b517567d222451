package apps

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// Deployments defines Deployment.
func Deployments() *define.Erased {
	type T = *appsv1.Deployment
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "Deployment", Plural: "deployments", ShortNames: []string{"deploy"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
