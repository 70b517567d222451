//go:build faults

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// TestFaultTheWatchdogIsFedWhileTheAddressIsAbsent runs the server in a network namespace that has no other machine.
func TestFaultTheWatchdogIsFedWhileTheAddressIsAbsent(t *testing.T) {
	b := build(t)
	for name, c := range map[string]struct{ listen, setUp string }{
		"IPv4":               {"192.0.2.10:6443", "true"},
		"a floating address": {"192.0.2.10:6443", "echo 1 > /proc/sys/net/ipv4/ip_nonlocal_bind"},
		"IPv6 with no cable": {"[2001:db8::10]:6443", "ip address add 2001:db8::10/64 dev eth0"},
		"IPv6 with a zone":   {"[fe80::10%eth0]:6443", "ip link set switch up; ip address add fe80::10/64 dev eth0 nodad"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const network = "ip link set lo up; ip link add eth0 type veth peer name switch; ip link set eth0 up; "
			systemd := listenAsSystemd(t)
			command := binary("/bin/sh").command(t, append(systemd.variables(), "PATH="+os.Getenv("PATH")),
				"-ec", network+c.setUp+`; exec "$@"`, "sh", string(b), "serve", "--data-dir", t.TempDir(), "--listen", c.listen)
			var log strings.Builder
			command.SysProcAttr, command.Stderr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}, &log
			check(t, command.Start())
			t.Cleanup(func() {
				if _ = command.Wait(); t.Failed() { // the end of the test has killed it
					t.Log(log.String())
				}
			})
			systemd.await("READY=1")
			systemd.await("WATCHDOG=1")
			systemd.await("WATCHDOG=1")
		})
	}
}
