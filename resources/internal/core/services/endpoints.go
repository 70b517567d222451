package services

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Endpoints defines Endpoints.
func Endpoints() *define.Erased {
	type T = *corev1.Endpoints
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Endpoints", Plural: "endpoints", ShortNames: []string{"ep"}, Namespaced: true,
			CreateOnUpdate: true,
		},
		Default:  defaultEndpoints,
		Validate: validateEndpoints,
		Warn:     endpointsWarnings,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Endpoints", "The first few ready addresses.", summarizeEndpoints),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func defaultEndpoints(e *corev1.Endpoints) {
	for _, subset := range e.Subsets {
		for i := range subset.Ports {
			subset.Ports[i].Protocol = cmp.Or(subset.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

func eachAddress(subset *corev1.EndpointSubset, path *field.Path, visit func(*corev1.EndpointAddress, *field.Path)) {
	ready, notReady := path.Child("addresses"), path.Child("notReadyAddresses")
	for i := range subset.Addresses {
		visit(&subset.Addresses[i], ready.Index(i))
	}
	for i := range subset.NotReadyAddresses {
		visit(&subset.NotReadyAddresses[i], notReady.Index(i))
	}
}

func validateEndpoints(e *corev1.Endpoints) field.ErrorList {
	var errs check.Errors
	for i := range e.Subsets {
		subset, path := &e.Subsets[i], field.NewPath("subsets").Index(i)
		if len(subset.Addresses)+len(subset.NotReadyAddresses) == 0 {
			errs.Required(path, "a subset needs addresses or notReadyAddresses")
		}
		eachAddress(subset, path, func(address *corev1.EndpointAddress, path *field.Path) {
			errs.EndpointIP(path.Child("ip"), address.IP)
			if address.Hostname != "" {
				errs.DNSLabel(path.Child("hostname"), address.Hostname)
			}
			if name := address.NodeName; name != nil {
				errs.DNSSubdomain(path.Child("nodeName"), *name)
			}
		})
		for j, port := range subset.Ports {
			checkNamedPort(&errs, path.Child("ports").Index(j), port, len(subset.Ports))
		}
	}
	return errs.List()
}

// checkNamedPort has the rules that the ports of Endpoints and of Services share. The list has count ports.
func checkNamedPort(errs *check.Errors, path *field.Path, port corev1.EndpointPort, count int) {
	if port.Name != "" {
		errs.DNSLabel(path.Child("name"), port.Name)
	} else if count > 1 {
		errs.Required(path.Child("name"), "each of several ports needs a name")
	}
	errs.Port(path.Child("port"), port.Port)
	errs.Protocol(path.Child("protocol"), port.Protocol)
	if name := port.AppProtocol; name != nil {
		errs.LabelKey(path.Child("appProtocol"), *name)
	}
}

func endpointsWarnings(e, _ *corev1.Endpoints) (warnings []string) {
	for i := range e.Subsets {
		eachAddress(&e.Subsets[i], field.NewPath("subsets").Index(i), func(address *corev1.EndpointAddress, path *field.Path) {
			warnings = append(warnings, check.IPWarnings(path.Child("ip"), address.IP)...)
		})
	}
	return warnings
}

func summarizeEndpoints(e *corev1.Endpoints) string {
	const shown = 3
	if len(e.Subsets) == 0 {
		return "<none>"
	}
	var first []string
	total := 0
	for _, subset := range e.Subsets {
		ports := max(len(subset.Ports), 1)
		total += ports * len(subset.Addresses)
		for i := 0; i < ports*len(subset.Addresses) && len(first) < shown; i++ {
			target := subset.Addresses[i%len(subset.Addresses)].IP
			if len(subset.Ports) > 0 {
				target = net.JoinHostPort(target, strconv.Itoa(int(subset.Ports[i/len(subset.Addresses)].Port)))
			}
			first = append(first, target)
		}
	}
	summary := strings.Join(first, ",")
	if total > shown {
		summary += fmt.Sprintf(" + %d more...", total-shown)
	}
	return summary
}
