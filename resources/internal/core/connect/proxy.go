package connect

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/resources/internal/define"
)

const defaultKubeletPort = 10250

func proxyVerbs() []string { return []string{"create", "delete", "get", "patch", "update"} }

// NodeProxy defines nodes/proxy, which leads to a node's kubelet or to another of its ports.
func NodeProxy() *define.Connection {
	return &define.Connection{Name: "proxy", Kind: "NodeProxyOptions", Verbs: proxyVerbs(), TakesPath: true, Locate: locateNode}
}

// ServiceProxy defines services/proxy, which leads to one of a service's ready endpoints.
func ServiceProxy() *define.Connection {
	return &define.Connection{Name: "proxy", Kind: "ServiceProxyOptions", Verbs: proxyVerbs(), TakesPath: true, Locate: locateService}
}

func splitProxyName(text string) (scheme, name, port string, err error) {
	scheme, name, port, ok := utilnet.SplitSchemeNamePort(text)
	if !ok {
		err = apierrors.NewBadRequest(fmt.Sprintf("%q is not NAME, NAME:PORT, http:NAME:PORT or https:NAME:PORT", text))
	}
	return scheme, name, port, err
}

func locateNode(r define.Reader, _, text string, _ url.Values) (*define.Target, error) {
	scheme, name, port, err := splitProxyName(text)
	if err != nil {
		return nil, err
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && port != "" {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the port of a node must be a number, not %q", port))
	}
	node, err := define.Get[*corev1.Node](r, corev1.Resource("nodes"), "", name)
	if err != nil {
		return nil, err
	}
	host := nodeAddress(node)
	if host == "" {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("node %q has no address in its status", name))
	}
	kubeletPort := strconv.Itoa(int(cmp.Or(node.Status.DaemonEndpoints.KubeletEndpoint.Port, defaultKubeletPort)))
	if port == "" || port == kubeletPort {
		return &define.Target{
			URL: url.URL{Scheme: cmp.Or(scheme, "https"), Host: net.JoinHostPort(host, kubeletPort)}, IsKubelet: true,
		}, nil
	}
	return &define.Target{URL: url.URL{Scheme: cmp.Or(scheme, "http"), Host: net.JoinHostPort(host, port)}}, nil
}

// nodeAddress prefers numbers to names, since boards are seldom in DNS.
func nodeAddress(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{
		corev1.NodeInternalIP, corev1.NodeExternalIP, corev1.NodeInternalDNS, corev1.NodeExternalDNS, corev1.NodeHostName,
	} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind && address.Address != "" {
				return address.Address
			}
		}
	}
	return ""
}

func locateService(r define.Reader, namespace, text string, _ url.Values) (*define.Target, error) {
	scheme, name, portName, err := splitProxyName(text)
	if err != nil {
		return nil, err
	}
	if number, err := strconv.Atoi(portName); err == nil {
		service, err := define.Get[*corev1.Service](r, corev1.Resource("services"), namespace, name)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
			return int(p.Port) == number && p.Protocol == corev1.ProtocolTCP
		})
		if i < 0 {
			return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("service %q has no TCP port %d", name, number))
		}
		portName = service.Spec.Ports[i].Name
	}
	endpoints, err := define.Get[*corev1.Endpoints](r, corev1.Resource("endpoints"), namespace, name)
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, subset := range endpoints.Subsets {
		if i := slices.IndexFunc(subset.Ports, func(p corev1.EndpointPort) bool { return p.Name == portName }); i >= 0 {
			for _, address := range subset.Addresses {
				hosts = append(hosts,
					net.JoinHostPort(netutils.ParseIPSloppy(address.IP).String(), strconv.Itoa(int(subset.Ports[i].Port))))
			}
		}
	}
	if len(hosts) == 0 {
		return nil, apierrors.NewServiceUnavailable(fmt.Sprintf("service %q has no ready endpoint for the port named %q", name, portName))
	}
	return &define.Target{URL: url.URL{Scheme: cmp.Or(scheme, "http"), Host: hosts[rand.N(len(hosts))]}}, nil
}
