package discovery

import (
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
)

const maxEndpoints, maxAddresses, maxPorts, maxHints = 1000, 100, 20000, 8

// checkMaxItems reports whether a list is within its limit, and records an error if not.
func checkMaxItems(errs *check.Errors, path *field.Path, length, limit int) bool {
	if length > limit {
		errs.Add(field.TooMany(path, length, limit))
	}
	return length <= limit
}

func validateSlice(s *discoveryv1.EndpointSlice) field.ErrorList {
	var errs check.Errors
	if path := field.NewPath("addressType"); errs.NotEmpty(path, string(s.AddressType)) {
		check.OneOf(&errs, path, s.AddressType, discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	}
	if path := field.NewPath("ports"); checkMaxItems(&errs, path, len(s.Ports), maxPorts) {
		names := sets.New[string]()
		for i, port := range s.Ports {
			checkPort(&errs, path.Index(i), port, names)
		}
	}
	return errs.List()
}

func validateSliceUpdate(s, old *discoveryv1.EndpointSlice) field.ErrorList {
	var errs check.Errors
	errs.Immutable(field.NewPath("addressType"), s.AddressType, old.AddressType)
	if !equality.Semantic.DeepEqual(s.Endpoints, old.Endpoints) {
		errs.Add(validateEndpoints(s)...)
	}
	return errs.List()
}

func validateEndpoints(s *discoveryv1.EndpointSlice) field.ErrorList {
	var errs check.Errors
	if path := field.NewPath("endpoints"); checkMaxItems(&errs, path, len(s.Endpoints), maxEndpoints) {
		for i := range s.Endpoints {
			checkEndpoint(&errs, path.Index(i), &s.Endpoints[i], s.AddressType)
		}
	}
	return errs.List()
}

func checkEndpoint(errs *check.Errors, path *field.Path, endpoint *discoveryv1.Endpoint, kind discoveryv1.AddressType) {
	checkAddresses(errs, path.Child("addresses"), endpoint.Addresses, kind)
	if endpoint.Hostname != nil {
		errs.DNSLabel(path.Child("hostname"), *endpoint.Hostname)
	}
	if endpoint.NodeName != nil {
		errs.DNSSubdomain(path.Child("nodeName"), *endpoint.NodeName)
	}
	if hints, path := endpoint.Hints, path.Child("hints"); hints != nil {
		if checkHints(errs, path.Child("forZones"), hints.ForZones, content.IsLabelValue) {
			checkHints(errs, path.Child("forNodes"), hints.ForNodes, validation.IsDNS1123Subdomain)
		}
	}
}

func checkAddresses(errs *check.Errors, list *field.Path, addresses []string, kind discoveryv1.AddressType) {
	if len(addresses) == 0 {
		errs.Required(list, "")
	}
	checkMaxItems(errs, list, len(addresses), maxAddresses)
	for i, text := range addresses {
		switch path := list.Index(i); kind {
		case discoveryv1.AddressTypeFQDN:
			errs.Add(validation.IsFullyQualifiedDomainName(path, text)...)
		case discoveryv1.AddressTypeIPv4:
			if errs.EndpointIP(path, text).Is6() {
				errs.Invalid(list, text, "must be an IPv4 address")
			}
		case discoveryv1.AddressTypeIPv6:
			if misspelled := validation.IsValidIP(path, text); len(misspelled) > 0 {
				errs.Add(misspelled...)
			} else if errs.EndpointIP(path, text).Is4() {
				errs.Invalid(list, text, "must be an IPv6 address")
			}
		}
	}
}

// checkHints reports whether the list is short enough.
func checkHints[T discoveryv1.ForZone | discoveryv1.ForNode](
	errs *check.Errors, path *field.Path, hints []T, problems func(string) []string,
) bool {
	if !checkMaxItems(errs, path, len(hints), maxHints) {
		return false
	}
	seen := sets.New[string]()
	for i, hint := range hints {
		path, name := path.Index(i).Child("name"), discoveryv1.ForZone(hint).Name
		check.Unique(errs, path, seen, name)
		errs.Invalid(path, name, problems(name)...)
	}
	return true
}

// checkPort takes any port number, as Kubernetes does.
func checkPort(errs *check.Errors, path *field.Path, port discoveryv1.EndpointPort, names sets.Set[string]) {
	name := ptr.Deref(port.Name, "")
	if name != "" {
		errs.DNSLabel(path.Child("name"), name)
	}
	check.Unique(errs, path.Child("name"), names, name)
	errs.Protocol(path.Child("protocol"), ptr.Deref(port.Protocol, ""))
	if port.AppProtocol != nil {
		errs.LabelKey(path.Child("appProtocol"), *port.AppProtocol)
	}
}
