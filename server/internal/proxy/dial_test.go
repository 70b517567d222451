package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
)

func TestEachKindOfAddressNeedsItsOwnPermission(t *testing.T) {
	for kind, addresses := range map[string][]string{
		"loopback":   {"127.0.0.1", "127.255.0.9", "::1", "::ffff:127.0.0.1", "0.0.0.0", "0.1.2.3", "::", "::%eth0", "64:ff9b::7f00:1"},
		"link-local": {"169.254.0.1", "::ffff:169.254.0.1", "fe80::1", "fe80::1%eth0", "64:ff9b::a9fe:1"},
		"multicast":  {"224.0.0.1", "ff02::1"},
		"ordinary":   {"192.0.2.1", "10.0.0.1", "fd00::1", "2001:db8::1", "::ffff:192.0.2.1", "64:ff9b::c000:201"},
	} {
		for _, allowed := range []Allowed{{}, {Loopback: true}, {LinkLocal: true}, {Loopback: true, LinkLocal: true}} {
			want := kind == "ordinary" || kind == "loopback" && allowed.Loopback || kind == "link-local" && allowed.LinkLocal
			for _, address := range addresses {
				if err := allowed.check(netip.MustParseAddr(address)); (err == nil) != want {
					t.Errorf("%s address %s with %+v: got %v", kind, address, allowed, err)
				}
			}
		}
	}
}

func TestANameIsJudgedByItsAddresses(t *testing.T) {
	errDialled := errors.New("dialled")
	dial := func(_ context.Context, _, address string) (net.Conn, error) {
		if _, err := netip.ParseAddrPort(address); err != nil {
			t.Errorf("dialled %s, which would be resolved again", address)
		}
		return nil, errDialled
	}
	if _, err := (Allowed{}).guard(dial)(t.Context(), "tcp", "localhost:1"); !errors.As(err, new(refusedError)) {
		t.Errorf("got %v, want a refusal", err)
	}
	if _, err := (Allowed{Loopback: true}).guard(dial)(t.Context(), "tcp", "localhost:1"); !errors.Is(err, errDialled) {
		t.Errorf("got %v, want it dialled", err)
	}
}
