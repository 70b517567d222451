package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// Allowed says which kinds of address may be dialled, of those that lead to the server's own host, or to a cloud's metadata service.
type Allowed struct{ Loopback, LinkLocal bool }

// refusedError is a target whose kind of address is not allowed.
type refusedError struct {
	address netip.Addr
	kind    string
}

func (e refusedError) Error() string {
	return fmt.Sprintf("%s is a %s address, which this server does not connect to", e.address, e.kind)
}

// check refuses an address by what it reaches, however it is written.
func (a Allowed) check(address netip.Addr) error {
	ip := address.WithZone("").Unmap()
	if netip.MustParsePrefix("64:ff9b::/96").Contains(ip) { // NAT64
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	switch {
	case ip.IsMulticast():
		return refusedError{address, "multicast"}
	case !a.Loopback && (ip.IsLoopback() || ip.IsUnspecified() || netip.MustParsePrefix("0.0.0.0/8").Contains(ip)):
		return refusedError{address, "loopback"}
	case !a.LinkLocal && ip.IsLinkLocalUnicast():
		return refusedError{address, "link-local"}
	}
	return nil
}

// Dial opens a connection, as net.Dialer.DialContext does.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// guard wraps dial with check. It dials the address that it has checked, so that a name cannot resolve to another in between.
func (a Allowed) guard(dial Dial) Dial {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, connectTimeout)
		defer cancel()
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, err
		}
		ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		for _, ip := range ips {
			if refusal := a.check(ip.Unmap()); refusal != nil {
				err = cmp.Or(err, refusal)
				continue
			}
			conn, dialErr := dial(ctx, network, net.JoinHostPort(ip.Unmap().String(), port))
			if dialErr == nil {
				return conn, nil
			}
			err = cmp.Or(err, dialErr)
		}
		return nil, err
	}
}

const connectTimeout = 10 * time.Second
