package discovery

import (
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// EndpointSlices defines EndpointSlice.
func EndpointSlices() *define.Erased {
	type T = *discoveryv1.EndpointSlice
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: discoveryv1.SchemeGroupVersion, Kind: "EndpointSlice", Plural: "endpointslices",
			Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
