package webhook

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
)

// ResolveService does the work of a Resolve. Its errors are no Status, since a missing Service is not the client's 404.
func ResolveService(c define.Reader, to *Service) ([]string, error) {
	service, err := define.Get[*corev1.Service](c, corev1.Resource("services"), to.Namespace, to.Name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no service %s/%s", to.Namespace, to.Name)
	} else if err != nil {
		return nil, err
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return []string{net.JoinHostPort(service.Spec.ExternalName, strconv.Itoa(int(to.Port)))}, nil
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Port == to.Port && p.Protocol == corev1.ProtocolTCP
	})
	if i < 0 {
		return nil, fmt.Errorf("service %s/%s has no TCP port %d", to.Namespace, to.Name, to.Port)
	}
	addresses, err := readyInEndpoints(c, service, service.Spec.Ports[i].Name)
	if err == nil && len(addresses) == 0 {
		addresses, err = readyInSlices(c, service, service.Spec.Ports[i].Name)
	}
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("service %s/%s has no ready endpoint for port %d", to.Namespace, to.Name, to.Port)
	}
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	return addresses, nil
}

func readyInEndpoints(c define.Reader, service *corev1.Service, portName string) (addresses []string, err error) {
	endpoints, err := define.Get[*corev1.Endpoints](c, corev1.Resource("endpoints"), service.Namespace, service.Name)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, subset := range endpoints.Subsets {
		if i := slices.IndexFunc(subset.Ports, func(p corev1.EndpointPort) bool { return p.Name == portName }); i >= 0 {
			for _, address := range subset.Addresses {
				addresses = append(addresses, hostPort(address.IP, subset.Ports[i].Port))
			}
		}
	}
	return addresses, nil
}

func readyInSlices(c define.Reader, service *corev1.Service, portName string) (addresses []string, err error) {
	selector := discoveryv1.LabelServiceName + "=" + service.Name
	err = c.Each(discoveryv1.Resource("endpointslices"), service.Namespace, selector, func(obj define.Object) error {
		slice := obj.(*discoveryv1.EndpointSlice)
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool {
			return ptr.Deref(p.Name, "") == portName && p.Port != nil
		})
		if i < 0 || slice.AddressType == discoveryv1.AddressTypeFQDN {
			return nil
		}
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				addresses = append(addresses, hostPort(endpoint.Addresses[0], *slice.Ports[i].Port))
			}
		}
		return nil
	})
	return addresses, err
}

func hostPort(ip string, port int32) string {
	return net.JoinHostPort(netutils.ParseIPSloppy(ip).String(), strconv.Itoa(int(port)))
}
