package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"
)

// Allowed opens the kinds of address that lead to the server's own host, or to a cloud's metadata service.
type Allowed struct{ Loopback, LinkLocal bool }

// refusedError is a target that the rule does not allow.
type refusedError struct {
	address netip.Addr
	kind    string
}

func (e refusedError) Error() string {
	return fmt.Sprintf("%s is a %s address, which this server does not connect to", e.address, e.kind)
}

// check is the rule. An address counts as what it reaches, however it is written.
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

// guard dials the very address that it has checked, so that a name cannot change its meaning in between.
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
			var conn net.Conn
			failure := a.check(ip.Unmap())
			if failure == nil {
				if conn, failure = dial(ctx, network, net.JoinHostPort(ip.Unmap().String(), port)); failure == nil {
					return conn, nil
				}
			}
			err = cmp.Or(err, failure)
		}
		return nil, err
	}
}

const connectTimeout = 10 * time.Second
