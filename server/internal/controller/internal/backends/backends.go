package controller

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/sqlstore"
)

// backend is what Endpoints and EndpointSlices say of one pod.
type backend struct {
	pod            corev1.ObjectReference
	ips            map[corev1.IPFamily]string
	node, hostname string
	ports          []corev1.EndpointPort
	isServing      bool
	isTerminating  bool
}

// keepBackends keeps the Endpoints and the EndpointSlices of each Service that has a selector.
// It holds only the selectors, and pods are not watched at all while there are none.
func (s *Set) keepBackends(ctx context.Context) error {
	const longestRest = 3 * time.Second
	due, changes, restsUntil := newQueue(), s.newTriggers(), map[sqlstore.Key]time.Time{}
	defer changes.clear()
	return s.drive(ctx, due, func(ctx context.Context, key sqlstore.Key) error {
		obj, err := s.Registry.Read(ctx, s.request(key))
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		service, exists := obj.(*corev1.Service)
		if !exists || len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
			changes.set(key, nil)
			delete(restsUntil, key)
			if !exists {
				err = s.deleteOwnEndpoints(ctx, key)
			}
			return errors.Join(s.dropRefusal(key, err), s.deleteOwnSlices(ctx, key))
		}

		// A large Service is looked at less often, so that a rollout takes a bounded share of the CPU.
		began := time.Now()
		if rest := restsUntil[key].Sub(began); rest > 0 {
			due.AddAfter(key, rest)
			return nil
		}
		defer func() { restsUntil[key] = time.Now().Add(min(4*time.Since(began), longestRest)) }()
		pods := s.all(storedPods, key.Namespace)
		pods.Labels = labels.SelectorFromValidatedSet(service.Spec.Selector)
		changes.set(key, func() { due.Add(key) }, s.watchedFor(key, pods)...)
		backends, err := s.backendsOf(ctx, service, pods)
		if err != nil {
			return err
		}
		if s.runs(endpoints, storedEndpoints) {
			err = s.dropRefusal(key, s.writeEndpoints(ctx, service, backends))
		}
		if err == nil && s.runs(endpointSlices, storedSlices) && service.DeletionTimestamp == nil {
			err = s.writeSlices(ctx, service, backends)
		}
		return err
	}, s.enqueueAll(s.all(storedServices, ""), due), func(ctx context.Context) error { return s.enqueueLeftovers(ctx, due) })
}

func (s *Set) watchedFor(service sqlstore.Key, pods sqlstore.Selection) []sqlstore.Selection {
	watched := []sqlstore.Selection{pods}
	if s.runs(endpoints, storedEndpoints) {
		watched = append(watched, endpointsToRepair(service))
	}
	if s.runs(endpointSlices, storedSlices) {
		watched = append(watched, s.ownSlices(service))
	}
	return watched
}

// enqueueLeftovers finds the Services that went while the controller was not running.
func (s *Set) enqueueLeftovers(ctx context.Context, due queue) error {
	for _, own := range []struct{ storedAs, label string }{{storedEndpoints, endpointsManagerLabel}, {storedSlices, discoveryv1.LabelManagedBy}} {
		selection := s.all(own.storedAs, "")
		selection.Labels = labels.SelectorFromValidatedSet(labels.Set{own.label: managerName})
		err := s.eachPage(ctx, selection, func(records []sqlstore.Record) error {
			for _, record := range records {
				service := sqlstore.Key{Resource: storedServices, Namespace: record.Namespace, Name: record.Name}
				if own.storedAs == storedSlices {
					service.Name = record.Labels.Get(discoveryv1.LabelServiceName)
				}
				due.Add(service)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) backendsOf(ctx context.Context, service *corev1.Service, pods sqlstore.Selection) (backends []backend, err error) {
	err = each(ctx, s, pods, func(pod *corev1.Pod) {
		b := backend{
			pod: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			ips: reachableIPs(pod), node: pod.Spec.NodeName, ports: resolvePorts(service, pod), isTerminating: pod.DeletionTimestamp != nil,
			isServing: slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			}),
		}
		if pod.Spec.Subdomain == service.Name {
			b.hostname = pod.Spec.Hostname
		}
		if len(b.ips) > 0 && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			backends = append(backends, b)
		}
	})
	return backends, err
}

// reachableIPs leaves out what no endpoint may be, so that one odd pod does not hold up the others.
func reachableIPs(pod *corev1.Pod) map[corev1.IPFamily]string {
	ips := map[corev1.IPFamily]string{}
	for _, given := range append(pod.Status.PodIPs, corev1.PodIP{IP: pod.Status.PodIP}) {
		ip, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(given.IP))
		if ip = ip.Unmap(); ip.Is4() && ip.IsGlobalUnicast() {
			ips[corev1.IPv4Protocol] = ip.String()
		} else if ip.IsGlobalUnicast() {
			ips[corev1.IPv6Protocol] = ip.String()
		}
	}
	return ips
}

// resolvePorts leaves out a port whose target is a name that the pod does not have.
func resolvePorts(service *corev1.Service, pod *corev1.Pod) (ports []corev1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		number := port.TargetPort.IntVal
		if port.TargetPort.Type == intstr.String {
			number = namedPort(pod, port.TargetPort.StrVal, port.Protocol)
		}
		if number != 0 {
			ports = append(ports, corev1.EndpointPort{Name: port.Name, Port: number, Protocol: port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func namedPort(pod *corev1.Pod, name string, protocol corev1.Protocol) int32 {
	sidecars := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	})
	for _, container := range slices.Concat(pod.Spec.Containers, sidecars) {
		for _, port := range container.Ports {
			if port.Name == name && port.Protocol == protocol {
				return port.ContainerPort
			}
		}
	}
	return 0
}

// labelsFor returns a Service's labels as its Endpoints and EndpointSlices have them, with some more.
func labelsFor(service *corev1.Service, more map[string]string) map[string]string {
	all := labels.Merge(service.Labels, more)
	delete(all, corev1.IsHeadlessService)
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		all[corev1.IsHeadlessService] = ""
	}
	return all
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
