package apps

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// ControllerRevisions defines ControllerRevision.
func ControllerRevisions() *define.Erased {
	type T = *appsv1.ControllerRevision
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: appsv1.SchemeGroupVersion, Kind: "ControllerRevision", Plural: "controllerrevisions",
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
