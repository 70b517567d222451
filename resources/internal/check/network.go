package check

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
)

// ParseIP reads an address as Kubernetes does: leading zeros are allowed, and ::ffff:10.0.0.1 is an IPv4 address.
// Other text gives the zero Addr.
func ParseIP(text string) netip.Addr {
	ip, _ := netip.AddrFromSlice(netutils.ParseIPSloppy(text))
	return ip.Unmap()
}

// IP requires an address that ParseIP reads, and returns it.
func (e *Errors) IP(path *field.Path, text string) netip.Addr {
	ip := ParseIP(text)
	if !ip.IsValid() {
		e.Invalid(path, text, "must be an IPv4 or IPv6 address")
	}
	return ip
}

// EndpointIP is IP without the addresses that mean something else on each host.
func (e *Errors) EndpointIP(path *field.Path, text string) netip.Addr {
	ip := e.IP(path, text)
	switch {
	case ip.IsUnspecified():
		e.Invalid(path, text, "must not be the unspecified address")
	case ip.IsLoopback():
		e.Invalid(path, text, "must not be a loopback address")
	case ip.IsLinkLocalUnicast(), ip.IsLinkLocalMulticast():
		e.Invalid(path, text, "must not be a link-local address")
	}
	return ip
}

// IPWarnings warns about an address that is not in its usual spelling. It ignores text that is no address.
func IPWarnings(path *field.Path, text string) []string {
	// An IPv4 address that parses strictly has only one spelling.
	if ip, _ := netip.ParseAddr(text); ip.Is4() || !ParseIP(text).IsValid() {
		return nil
	}
	return validation.GetWarningsForIP(path, text)
}

// CIDR requires a range of addresses, and returns it. Other text gives the zero Prefix.
func (e *Errors) CIDR(path *field.Path, text string) netip.Prefix {
	_, network, err := netutils.ParseCIDRSloppy(text)
	if err != nil {
		e.Invalid(path, text, "must be a range such as 10.0.0.0/8")
		return netip.Prefix{}
	}
	prefix, _ := netip.ParsePrefix(network.String())
	return prefix
}

// Hostname requires a DNS name that could not be taken for an address.
func (e *Errors) Hostname(path *field.Path, name string) {
	e.DNSSubdomain(path, name)
	if ParseIP(name).IsValid() {
		e.Invalid(path, name, "must be a DNS name, not an address")
	}
}

// LoadBalancerAddress checks where a load balancer is reached. Either part may be empty.
func (e *Errors) LoadBalancerAddress(path *field.Path, ip, hostname string) {
	if ip != "" {
		e.IP(path.Child("ip"), ip)
	}
	if hostname != "" {
		e.Hostname(path.Child("hostname"), hostname)
	}
}

// Protocol requires one of the protocols that a port can have.
func (e *Errors) Protocol(path *field.Path, protocol corev1.Protocol) {
	OneOf(e, path, protocol, corev1.ProtocolSCTP, corev1.ProtocolTCP, corev1.ProtocolUDP)
}

// PortOrName requires a port's number, or a name such as "http".
func (e *Errors) PortOrName(path *field.Path, port intstr.IntOrString) {
	if port.Type == intstr.Int {
		e.Port(path, port.IntVal)
	} else {
		e.Invalid(path, port.StrVal, validation.IsValidPortName(port.StrVal)...)
	}
}
