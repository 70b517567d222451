package credentials

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestParseHost(t *testing.T) {
	for text, want := range map[string]string{
		" Board.Example.COM. ": "board.example.com", "*.example.com": "*.example.com", "my_board": "my_board", "10.0.0.1": "10.0.0.1",
		"[FD00::1]": "fd00::1", "fe80::1%eth0": "fe80::1", "::ffff:10.0.0.1": "10.0.0.1", "xn--bcher-kva.example": "xn--bcher-kva.example",
		"": "", "*": "", "a.*.com": "", "a*.com": "", "a..b": "", "a b": "", "-a": "", "10.0.0.256": "", "10.0.0.0/8": "", "board:6443": "",
		"https://board": "", "bücher.example": "", strings.Repeat("a", 64): "", strings.Repeat("a.", 130) + "a": "",
	} {
		if got, err := ParseHost(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q and %v, want %q", text, got, err, want)
		}
	}
}

func TestTheCertificateFollowsTheMachine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hostname, address, listings := "(none)", "", 0
		issuer := must(must(New()).NewIssuer([]string{"fixed.example"}))
		issuer.machine.hostname = func() (string, error) { return hostname, nil }
		issuer.machine.addresses = func() ([]net.Addr, error) {
			listings++
			if address == "" {
				return nil, errors.New("no network")
			}
			return []net.Addr{&net.IPNet{IP: net.ParseIP(address)}}, nil
		}
		expect := func(local, has, lacks string) {
			t.Helper()
			leaf := must(issuer.Certificate(netip.MustParseAddr(local))).Leaf
			for _, host := range append(strings.Fields(has), local, InternalName, "localhost", "fixed.example") {
				check(t, leaf.VerifyHostname(host))
			}
			if leaf.VerifyHostname(lacks) == nil {
				t.Fatalf("the certificate names %s", lacks)
			}
		}
		expect("127.0.0.1", "", "192.0.2.1")
		address = "192.0.2.1"
		expect("192.0.2.1", "", "board")
		hostname = "Board.lan"
		expect("127.0.0.1", "board board.lan board.local 192.0.2.1", "other")
		address = "2001:db8::1"
		time.Sleep(listInterval)
		expect("127.0.0.1", "2001:db8::1", "192.0.2.1")

		first, before := must(issuer.Certificate(netip.IPv6Loopback())), listings
		time.Sleep(time.Hour)
		if must(issuer.Certificate(netip.IPv6Loopback())) != first {
			t.Error("a certificate was issued though nothing had changed")
		}
		for local := netip.MustParseAddr("127.0.1.1"); local.As4()[3] < 100; local = local.Next() {
			expect(local.String(), "", local.Prev().String())
		}
		if listings != before+1 || len(issuer.issued) > maxIssued {
			t.Errorf("clients caused %d listings, and %d certificates are kept", listings-before, len(issuer.issued))
		}
	})
}
