package board

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
)

// containerInterfaces matches the names that container and VM hosts give their own networks.
const containerInterfaces = `^(docker|br-[0-9a-f]{12}$|veth|cni|flannel|cali|cilium|kube-|podman|lx[cd]br|incusbr|virbr)`

// Address is one that the board has on an interface that is running.
type Address struct {
	IP        netip.Addr
	Interface string
	// IsTemporary marks a temporary or deprecated IPv6 address.
	IsTemporary bool
	// IsLocal marks one that other machines are not expected to reach, as on a container bridge.
	IsLocal bool
	// HasDefaultRoute marks one on an interface with a default route.
	HasDefaultRoute bool
}

// Network is the board's addresses at one moment.
type Network []Address

// ReadNetwork lists the addresses.
func ReadNetwork() (Network, error) {
	network, err := listAddresses()
	containers := regexp.MustCompile(containerInterfaces)
	for i, address := range network {
		network[i].IsLocal = address.IsLocal || containers.MatchString(address.Interface)
	}
	slices.SortFunc(network, func(a, b Address) int { return a.IP.Compare(b.IP) })
	return network, err
}

// Has reports whether an address is the board's.
func (n Network) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(n, func(a Address) bool { return a.IP == ip })
}

// Choose returns the address at which others should reach the board, or the zero value if there is none.
// The preference is empty, an address, a range or the name of an interface. The board reaches its server from source.
func (n Network) Choose(preference string, source netip.Addr) netip.Addr {
	var toServer Address
	if i := slices.IndexFunc(n, func(a Address) bool { return a.IP == source && !source.IsLoopback() }); i >= 0 {
		toServer = n[i]
	}
	rank := func(a Address) (rank int) {
		// Each criterion outweighs all later ones.
		criteria := []bool{
			!a.IsTemporary, a == toServer, a.Interface == toServer.Interface, a.IP.Is6() == toServer.IP.Is6(), a.HasDefaultRoute,
		}
		for _, isMet := range criteria {
			rank *= 2
			if isMet {
				rank++
			}
		}
		return rank
	}
	candidates := slices.DeleteFunc(slices.Clone(n), func(a Address) bool {
		isWanted := a.matches(preference) || preference == "" && (!a.IsLocal || a.Interface == toServer.Interface)
		return !a.IP.IsGlobalUnicast() || !isWanted
	})
	if len(candidates) == 0 {
		return netip.Addr{}
	}
	return slices.MaxFunc(candidates, func(a, b Address) int { return cmp.Compare(rank(a), rank(b)) }).IP
}

func (a Address) matches(preference string) bool {
	if ip, err := netip.ParseAddr(preference); err == nil {
		return a.IP == ip.Unmap()
	}
	if prefix, err := netip.ParsePrefix(preference); err == nil {
		return prefix.Contains(a.IP)
	}
	return a.Interface == preference
}

// StableAddresses returns the chosen address, if there is one, and then the other global addresses that are neither temporary nor local.
func (n Network) StableAddresses(chosen netip.Addr) (ips []netip.Addr) {
	if chosen.IsValid() {
		ips = append(ips, chosen)
	}
	for _, a := range n {
		if a.IP.IsGlobalUnicast() && !a.IsTemporary && !a.IsLocal && a.IP != chosen {
			ips = append(ips, a.IP)
		}
	}
	return slices.Compact(ips)
}
