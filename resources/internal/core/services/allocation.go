package services

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

func uniqueKeys(s *corev1.Service) (keys []string) {
	for _, text := range s.Spec.ClusterIPs {
		if ip := check.ParseIP(text); ip.IsValid() {
			keys = append(keys, addressKey(ip))
		}
	}
	for _, port := range sets.List(allocatedPorts(s)) {
		keys = append(keys, portKey(port))
	}
	return keys
}

// allocatedPorts returns the ports that nodes open for a Service. An ExternalName Service may name some, but holds none.
func allocatedPorts(s *corev1.Service) sets.Set[int32] {
	if !hasNodePorts(s) {
		return nil
	}
	return nodePortsOf(s).Insert(s.Spec.HealthCheckNodePort).Delete(0)
}

// allocation gives one Service its addresses and node ports. On a create, old is empty.
type allocation struct {
	Ranges
	store        define.WriteContext
	service, old *corev1.Service
}

func (r Ranges) allocate(c define.WriteContext, s, old *corev1.Service) error {
	if old == nil {
		old = &corev1.Service{}
	}
	keepAllocated(s, old)
	if isExternalName(s) {
		// The policy means nothing here. A misspelled one is left for validation.
		if policy := s.Spec.InternalTrafficPolicy; policy != nil && slices.Contains(internalTrafficPolicies(), *policy) {
			s.Spec.InternalTrafficPolicy = nil
		}
		return nil
	}
	a := allocation{Ranges: r, store: c, service: s, old: old}
	if errs := r.completeFamilies(s, old); len(errs) > 0 {
		return a.refuse(errs...)
	}
	if err := a.addresses(); err != nil || !hasNodePorts(s) {
		return err
	}
	if err := a.checkRequestedPorts(); err != nil {
		return err
	}
	return a.pickPorts()
}

func (a allocation) isCreate() bool { return a.old.Spec.Type == "" }

func (a allocation) refuse(errs ...*field.Error) error {
	return check.InvalidError(schema.GroupKind{Kind: "Service"}, a.service.Name, errs)
}

func (a allocation) checkNotTaken(path *field.Path, value any, key string) error {
	taken, err := a.store.IsKeyTaken(key)
	if taken {
		return a.refuse(field.Invalid(path, value, "is already allocated"))
	}
	return err
}

// addresses fills the entries of clusterIPs that the Service did not have before. Validation guards the others.
func (a allocation) addresses() error {
	if isHeadless(a.service) || isHeadless(a.old) {
		return nil
	}
	spec := &a.service.Spec
	for i := len(a.old.Spec.ClusterIPs); i < len(spec.IPFamilies); i++ {
		prefix := a.rangeOf(spec.IPFamilies[i])
		switch {
		case !prefix.IsValid():
			return a.refuse(field.Invalid(field.NewPath("spec", "ipFamilies").Index(i),
				spec.IPFamilies[i], "the cluster has no range of this family"))
		case i < len(spec.ClusterIPs):
			if err := a.checkRequestedAddress(prefix, check.ParseIP(spec.ClusterIPs[i])); err != nil {
				return err
			}
		default:
			pool := addressPool(a.store, prefix)
			pool.excluded.Insert(a.apiAddress())
			ip, err := pool.pick()
			if err != nil {
				return err
			}
			spec.ClusterIPs = append(spec.ClusterIPs, ip.String())
		}
	}
	spec.ClusterIP = spec.ClusterIPs[0]
	return nil
}

// apiAddress is kept for the Service default/kubernetes, even while that does not exist.
func (r Ranges) apiAddress() netip.Addr { return r.ClusterIPs[0].Masked().Addr().Next() }

func (a allocation) checkRequestedAddress(prefix netip.Prefix, ip netip.Addr) error {
	path := field.NewPath("spec", "clusterIPs")
	switch {
	case !isHostOf(prefix, ip):
		return a.refuse(field.Invalid(path, ip.String(), "is not in the valid range, the host addresses of "+prefix.String()))
	case ip == a.apiAddress() && (a.service.Namespace != metav1.NamespaceDefault || a.service.Name != "kubernetes"):
		return a.refuse(field.Invalid(path, ip.String(), "is already allocated to the Service default/kubernetes"))
	}
	return a.checkNotTaken(path, ip.String(), addressKey(ip))
}

// checkRequestedPorts passes whatever the Service holds already, so that it outlives a change of range.
func (a allocation) checkRequestedPorts() error {
	taken := allocatedPorts(a.old)
	checkFree := func(path *field.Path, port int32) error {
		switch {
		case port == 0 || taken.Has(port):
			return nil
		case port < a.FirstNodePort || port > a.LastNodePort:
			return a.refuse(field.Invalid(path, port, fmt.Sprintf("is not in the valid range, %d-%d", a.FirstNodePort, a.LastNodePort)))
		}
		return a.checkNotTaken(path, port, portKey(port))
	}
	spec := &a.service.Spec
	servicePorts := map[int32]int32{}
	for i, port := range spec.Ports {
		if port.NodePort == 0 {
			continue
		}
		path := field.NewPath("spec", "ports").Index(i).Child("nodePort")
		if first, repeated := servicePorts[port.NodePort]; !repeated {
			servicePorts[port.NodePort] = port.Port
			if err := checkFree(path, port.NodePort); err != nil {
				return err
			}
		} else if first != port.Port && a.isCreate() {
			return a.refuse(field.Invalid(path, port.NodePort, fmt.Sprintf("is already allocated to port %d", first)))
		}
		if hasHealthCheck(a.service) && port.NodePort == spec.HealthCheckNodePort {
			return a.refuse(field.Invalid(path, port.NodePort, "is already allocated to the health check"))
		}
	}
	if hasHealthCheck(a.service) && !hasHealthCheck(a.old) {
		return checkFree(field.NewPath("spec", "healthCheckNodePort"), spec.HealthCheckNodePort)
	}
	return nil
}

func (a allocation) pickPorts() (err error) {
	spec, pool := &a.service.Spec, portPool(a.store, a.FirstNodePort, a.LastNodePort)
	pool.excluded = allocatedPorts(a.service)
	// In a new Service, the protocols of one port share a node port.
	shared := map[int32]int32{}
	share := func(port *corev1.ServicePort) {
		if a.isCreate() && shared[port.Port] == 0 {
			shared[port.Port] = port.NodePort
		}
	}
	for i := range spec.Ports {
		share(&spec.Ports[i])
	}
	for i := 0; i < len(spec.Ports) && picksNodePorts(a.service); i++ {
		port := &spec.Ports[i]
		define.OrValue(&port.NodePort, shared[port.Port])
		if port.NodePort == 0 {
			if port.NodePort, err = pool.pick(); err != nil {
				return err
			}
			share(port)
		}
	}
	if hasHealthCheck(a.service) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort, err = pool.pick()
	}
	return err
}
