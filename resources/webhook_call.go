package resources

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/webhook"
)

// DialWebhooksWith replaces the dialer that opens connections to webhooks. Call it before the registry is used.
func (r *Registry) DialWebhooksWith(dial func(ctx context.Context, network, address string) (net.Conn, error)) {
	r.caller = webhook.NewCaller(dial, r.serviceAddresses)
}

// Close ends the connections to webhooks.
func (r *Registry) Close() error {
	r.caller.Close()
	return nil
}

// callWebhook posts request as JSON, and decodes the reply into response.
func (r *Registry) callWebhook(ctx context.Context, to webhook.Endpoint, timeout time.Duration, request, response any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return r.caller.Post(ctx, to, timeout, body, response)
}

// serviceAddresses is a webhook.Resolve. Its errors are plain, since a missing Service is not the client's 404.
func (r *Registry) serviceAddresses(ctx context.Context, to *webhook.Service) ([]string, error) {
	c := cluster{ctx, r, new(Request)}
	service, err := define.Get[*corev1.Service](c, corev1.Resource("services"), to.Namespace, to.Name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no service %s/%s", to.Namespace, to.Name)
	} else if err != nil {
		return nil, err
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return []string{net.JoinHostPort(service.Spec.ExternalName, strconv.Itoa(int(to.Port)))}, nil
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == to.Port && p.Protocol == corev1.ProtocolTCP })
	if i < 0 {
		return nil, fmt.Errorf("service %s/%s has no TCP port %d", to.Namespace, to.Name, to.Port)
	}
	addresses, err := readyInEndpoints(c, service, service.Spec.Ports[i].Name)
	if err == nil && len(addresses) == 0 {
		addresses, err = readyInSlices(c, service, service.Spec.Ports[i].Name)
	}
	if err == nil && len(addresses) == 0 {
		err = fmt.Errorf("service %s/%s has no ready endpoint for port %d", to.Namespace, to.Name, to.Port)
	}
	rand.Shuffle(len(addresses), func(i, j int) { addresses[i], addresses[j] = addresses[j], addresses[i] })
	return addresses, err
}

func readyInEndpoints(c cluster, service *corev1.Service, portName string) (addresses []string, err error) {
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

func readyInSlices(c cluster, service *corev1.Service, portName string) (addresses []string, err error) {
	err = c.Each(discoveryv1.Resource("endpointslices"), service.Namespace, discoveryv1.LabelServiceName+"="+service.Name, func(obj Object) error {
		slice := obj.(*discoveryv1.EndpointSlice)
		i := slices.IndexFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil })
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
