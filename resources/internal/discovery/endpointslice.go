package discovery

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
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
		Default: func(s T) {
			for i := range s.Ports {
				define.OrPointer(&s.Ports[i].Name, "")
				define.OrPointer(&s.Ports[i].Protocol, corev1.ProtocolTCP)
			}
		},
		PrepareCreate: func(s T) {
			s.Generation = 1
			normalize(s)
		},
		ValidateCreate: validateEndpoints,
		Validate:       validateSlice,
		Warn:           sliceWarnings,
		Update:         define.Update[T]{Prepare: prepareSliceUpdate, Validate: validateSliceUpdate},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("AddressType", "The kind of address that it holds.", func(s T) string { return string(s.AddressType) }),
			define.NewColumn("Ports", "The first few ports.", summarizePorts),
			define.NewColumn("Endpoints", "The first few addresses.", summarizeAddresses),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// normalize clears a field that only a removed version of the API could set, and gives an empty list one spelling.
func normalize(s *discoveryv1.EndpointSlice) {
	if len(s.Endpoints) == 0 {
		s.Endpoints = nil
	}
	if len(s.Ports) == 0 {
		s.Ports = nil
	}
	for i := range s.Endpoints {
		s.Endpoints[i].DeprecatedTopology = nil
	}
}

// prepareSliceUpdate counts a change of labels as a generation, since a label ties the slice to its Service.
func prepareSliceUpdate(s, old *discoveryv1.EndpointSlice) {
	if !maps.Equal(s.Labels, old.Labels) || !equality.Semantic.DeepEqual(s.Ports, old.Ports) ||
		!equality.Semantic.DeepEqual(s.Endpoints, old.Endpoints) {
		s.Generation = old.Generation + 1
	}
	normalize(s)
}

func sliceWarnings(s, old *discoveryv1.EndpointSlice) (warnings []string) {
	if s.AddressType == discoveryv1.AddressTypeFQDN && old == nil {
		warnings = append(warnings, "addressType: FQDN is deprecated")
	}
	switch s.Labels[discoveryv1.LabelManagedBy] {
	case "endpointslice-controller.k8s.io", "endpointslicemirroring-controller.k8s.io":
		return warnings // no person would read more
	}
	for i, endpoint := range s.Endpoints {
		for j, address := range endpoint.Addresses {
			warnings = append(warnings, check.IPWarnings(field.NewPath("endpoints").Index(i).Child("addresses").Index(j), address)...)
		}
	}
	return warnings
}

func summarizePorts(s *discoveryv1.EndpointSlice) string {
	ports := make([]string, len(s.Ports))
	for i, port := range s.Ports {
		ports[i] = ptr.Deref(port.Name, "*")
		if port.Port != nil {
			ports[i] = strconv.Itoa(int(*port.Port))
		}
	}
	return firstFew(ports)
}

func summarizeAddresses(s *discoveryv1.EndpointSlice) string {
	var addresses []string
	for _, endpoint := range s.Endpoints {
		addresses = append(addresses, endpoint.Addresses...)
	}
	return firstFew(addresses)
}

func firstFew(all []string) string {
	const shown = 3
	if len(all) > shown {
		return fmt.Sprintf("%s + %d more...", strings.Join(all[:shown], ","), len(all)-shown)
	}
	return cmp.Or(strings.Join(all, ","), "<unset>")
}
