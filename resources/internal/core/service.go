package core

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// ServiceRanges are what Services are allocated from.
type ServiceRanges struct {
	// ClusterIPs has one range, or one of each family. The first is the default.
	ClusterIPs                  []netip.Prefix
	FirstNodePort, LastNodePort int32
}

// Services defines Service.
func Services(_ ServiceRanges) *define.Erased {
	type T = *corev1.Service
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Service", Plural: "services", ShortNames: []string{"svc"},
			Categories: []string{"all"}, Namespaced: true,
		},
		Columns: []define.Column[T]{define.NameColumn[T](), define.AgeColumn[T]()},
	}.Erase()
}
