package agent

import (
	"context"
	"maps"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/client/internal/board"
)

const maxAddresses = 16

// report is the whole state of the board.
type report struct {
	NodeInfo  corev1.NodeSystemInfo `json:"nodeInfo"`
	Capacity  corev1.ResourceList   `json:"capacity"`
	Addresses []corev1.NodeAddress  `json:"addresses"`
	Labels    map[string]string     `json:"labels"`
	Services  []serviceState        `json:"services"`
}

type serviceState struct {
	Name  string     `json:"name"`
	Port  uint16     `json:"port"`
	IP    netip.Addr `json:"ip"`
	Ready bool       `json:"ready"`
}

func (a *agent) labels(name string) map[string]string {
	labels := map[string]string{
		corev1.LabelOSStable: a.info.OperatingSystem, corev1.LabelArchStable: a.info.Architecture,
		corev1.LabelHostname: strings.TrimRight(name[:min(len(name), validation.LabelValueMaxLength)], ".-"),
	}
	maps.Copy(labels, a.Labels)
	return labels
}

// buildReport reports on a board that reaches its server from source.
func (a *agent) buildReport(ctx context.Context, network board.Network, source netip.Addr) report {
	chosen := network.Choose(a.Address, source)
	a.health.checkAt(ctx, chosen)
	lacksAddress := !chosen.IsValid() && (len(a.Services) > 0 || a.Address != "")
	switch {
	case lacksAddress == a.lacksAddress:
	case !lacksAddress:
		a.Logger.Info("the board has an address to advertise", "address", chosen)
	case a.Address != "":
		a.Logger.Warn("nothing is advertised until one of the board's addresses matches --advertise-address", "wanted", a.Address)
	default:
		a.Logger.Warn("nothing is advertised until the board has an address that is not loopback, link-local or a container bridge's")
	}
	a.lacksAddress = lacksAddress

	r := report{NodeInfo: a.info, Capacity: board.Capacity(), Labels: a.labels(a.dir.joined.Name), Services: a.health.states()}
	ips := network.StableAddresses(chosen)
	for _, ip := range ips[:min(len(ips), maxAddresses)] {
		r.Addresses = append(r.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ip.String()})
	}
	if host, err := hostNodeName(); err == nil {
		r.Addresses = append(r.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: host})
	}
	return r
}
