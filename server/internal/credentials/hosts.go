package credentials

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// InternalName is the TLS server name that always gets a certificate from the server's own authority. It is never looked up.
const InternalName = "coracle.internal"

// JoinName is like InternalName, and gets the authority's certificate too, for a board that has only its hash.
const JoinName = "join." + InternalName

// ParseHost returns a host name, a wildcard or an IP address as a certificate holds it.
func ParseHost(text string) (string, error) {
	host := strings.TrimSpace(text)
	if address, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil {
		return canonical(address).String(), nil
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	// Underscores are no part of the standard, but machines have them and clients match them.
	labels := strings.Split(strings.ReplaceAll(strings.TrimPrefix(host, "*."), "_", "x"), ".")
	// A name that ends in a number is a mistyped address.
	valid := len(host) <= validation.DNS1123SubdomainMaxLength && strings.Trim(labels[len(labels)-1], "0123456789") != ""
	for _, label := range labels {
		valid = valid && len(validation.IsDNS1123Label(label)) == 0
	}
	if !valid {
		return "", fmt.Errorf("%.260q is not an IP address, an ASCII host name or a wildcard such as *.example.com; "+
			"leave out any scheme, port or mask", text)
	}
	return host, nil
}

func canonical(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }

// machine is where the host name and the addresses come from.
type machine struct {
	hostname  func() (string, error)
	addresses func() ([]net.Addr, error)
}

func thisMachine() machine { return machine{hostname: os.Hostname, addresses: net.InterfaceAddrs} }

// hosts returns what it can find: a board may have no network, and a name that no certificate can hold.
func (m machine) hosts(hostname string) []string {
	short, _, _ := strings.Cut(hostname, ".")
	found := []string{hostname, short, short + ".local"}
	addresses, _ := m.addresses()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			found = append(found, network.IP.String())
		}
	}
	hosts := []string{InternalName, "localhost", "127.0.0.1", "::1"}
	for _, text := range found {
		if host, err := ParseHost(text); err == nil {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
