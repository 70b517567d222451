package board

import (
	"fmt"
	"net/netip"
	"testing"
)

func TestTheChosenAddress(t *testing.T) {
	ip := netip.MustParseAddr
	network := Network{
		{IP: ip("10.0.0.2"), Interface: "wg0"},
		{IP: ip("127.0.0.1"), Interface: "lo", IsLocal: true},
		{IP: ip("169.254.1.1"), Interface: "usb0"},
		{IP: ip("172.17.0.1"), Interface: "docker0", IsLocal: true},
		{IP: ip("192.0.2.7"), Interface: "eth0", HasDefaultRoute: true},
		{IP: ip("192.0.2.8"), Interface: "eth0", HasDefaultRoute: true},
		{IP: ip("2001:db8::1"), Interface: "eth0", HasDefaultRoute: true, IsTemporary: true},
		{IP: ip("2001:db8::2"), Interface: "eth0", HasDefaultRoute: true},
		{IP: ip("fe80::1"), Interface: "eth0", HasDefaultRoute: true},
	}
	const none = "invalid IP"
	for _, c := range []struct{ preference, source, want string }{
		{"", "10.0.0.2", "10.0.0.2"},
		{"", "192.0.2.8", "192.0.2.8"},
		{"", "172.17.0.1", "172.17.0.1"},
		{"", "127.0.0.1", "192.0.2.7"},
		{"", "::1", "192.0.2.7"},
		{"", "169.254.1.1", "192.0.2.7"},
		{"", "2001:db8::1", "2001:db8::2"},
		{"", "fe80::1", "2001:db8::2"},
		{"wg0", "192.0.2.7", "10.0.0.2"},
		{"docker0", "192.0.2.7", "172.17.0.1"},
		{"192.0.2.8", "192.0.2.7", "192.0.2.8"},
		{"::/0", "192.0.2.7", "2001:db8::2"},
		{"192.0.2.9", "192.0.2.7", none},
		{"lo", "127.0.0.1", none},
		{"usb0", "192.0.2.7", none},
	} {
		if got := network.Choose(c.preference, ip(c.source)).String(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	if got := network[1:4].Choose("", ip("127.0.0.1")); got.IsValid() {
		t.Errorf("with no usable address, got %s", got)
	}
	if got := fmt.Sprint(network.StableAddresses(ip("192.0.2.8"))); got != "[192.0.2.8 10.0.0.2 192.0.2.7 2001:db8::2]" {
		t.Errorf("the lasting addresses are %s", got)
	}
}

func TestTheImageComesFromOSRelease(t *testing.T) {
	for content, want := range map[string]string{
		"NAME=x\nPRETTY_NAME=\"Board \\\"OS\\\" 1\"\n": `Board "OS" 1`,
		"NAME='Board OS'\r\nVERSION=2":                 "Board OS 2",
		"# nothing\nPRETTY_NAME=\n":                    "",
	} {
		if got := imageIn(content); got != want {
			t.Errorf("%q: got %q", content, got)
		}
	}
}
