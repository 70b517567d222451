//go:build faults

package faults

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

// TestFaultTheWatchdogIsFedWhileTheAddressIsAbsent runs the server in a network namespace that has no other machine.
func TestFaultTheWatchdogIsFedWhileTheAddressIsAbsent(t *testing.T) {
	b := e2e.Build(t)
	for name, c := range map[string]struct{ listen, setUp string }{
		"IPv4":               {"192.0.2.10:6443", "true"},
		"a floating address": {"192.0.2.10:6443", "echo 1 > /proc/sys/net/ipv4/ip_nonlocal_bind"},
		"IPv6 with no cable": {"[2001:db8::10]:6443", "ip address add 2001:db8::10/64 dev eth0"},
		"IPv6 with a zone":   {"[fe80::10%eth0]:6443", "ip link set switch up; ip address add fe80::10/64 dev eth0 nodad"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const network = "ip link set lo up; ip link add eth0 type veth peer name switch; ip link set eth0 up; "
			systemd := e2e.ListenAsSystemd(t)
			command := e2e.Binary("/bin/sh").Command(t, append(systemd.Variables(), "PATH="+os.Getenv("PATH")),
				"-ec", network+c.setUp+`; exec "$@"`, "sh", string(b), "serve", "--data-dir", t.TempDir(), "--listen", c.listen)
			var log strings.Builder
			command.SysProcAttr, command.Stderr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}, &log
			e2e.Check(t, command.Start())
			t.Cleanup(func() {
				_ = command.Wait() // it is killed when the test ends
				if t.Failed() {
					t.Log(log.String())
				}
			})
			systemd.Await("READY=1")
			systemd.Await("WATCHDOG=1")
			systemd.Await("WATCHDOG=1")
		})
	}
}
