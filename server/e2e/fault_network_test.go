//go:build faults

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// host is the network and the host name of a server that has both to itself.
type host struct {
	t          *testing.T
	net, names *os.File
}

func hostOf(server *program) host {
	open := func(kind string) *os.File {
		namespace := must(os.Open(fmt.Sprintf("/proc/%d/ns/%s", server.process.Pid, kind)))
		server.t.Cleanup(func() { namespace.Close() })
		equal(server.t, "the server shares the test's "+kind+" namespace", os.SameFile(must(namespace.Stat()), must(os.Stat("/proc/thread-self/ns/"+kind))), false)
		return namespace
	}
	return host{server.t, open("net"), open("uts")}
}

// inside runs work on a thread that joins the host, and that is never used for anything else.
func (h host) inside(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := unix.Setns(int(h.net.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			err = unix.Setns(int(h.names.Fd()), unix.CLONE_NEWUTS)
		}
		if err == nil {
			err = work()
		}
		done <- err
	}()
	return <-done
}

func (h host) ip(args string) {
	h.t.Helper()
	runTool(h.t, "nsenter", append([]string{fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), h.net.Fd()), "ip"}, strings.Fields(args)...)...)
}

// reaches tells whether a client that has only the CA and the token, and dials one of the host's addresses,
// can verify the server under a name and is served.
func (h host) reaches(original *cluster, name, address string) bool {
	c, config := *original, *original.config
	c.config, config.Host = &config, "https://"+net.JoinHostPort(name, "6443")
	c.http = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.tls.RootCAs}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
			err = h.inside(func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address, "6443"))
				return err
			})
			return conn, err
		}}}
	got, err := c.try(http.MethodGet, nodes, "")
	return err == nil && got.code == http.StatusOK
}

func (b binary) testNewAddressAndName(t *testing.T) {
	board := b.newBoard(t, "--listen", ":6443")
	// Even the loopback interface of a new namespace is down.
	server := board.serve(launch{namespaces: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS})
	server.serves()
	h, original, keys := hostOf(server), board.connect(), board.keys()
	await := func(name, address string) {
		t.Helper()
		eventually(t, fmt.Sprintf("the server is verified as %s at %s", name, address), func() bool { return h.reaches(original, name, address) })
	}

	h.ip("link set lo up")
	await("127.0.0.1", "127.0.0.1")
	h.ip("link add eth0 type veth peer name switch")
	h.ip("link set switch up")
	h.ip("link set eth0 up")
	h.ip("address add 192.0.2.10/24 dev eth0")
	await("192.0.2.10", "192.0.2.10")

	h.ip("address del 192.0.2.10/24 dev eth0")
	h.ip("address add 198.51.100.20/24 dev eth0")
	await("198.51.100.20", "198.51.100.20")

	equal(t, "the server is verified under a name that it does not have", h.reaches(original, "renamed-board", "198.51.100.20"), false)
	check(t, h.inside(func() error { return unix.Sethostname([]byte("renamed-board")) }))
	await("renamed-board", "198.51.100.20")
	await("renamed-board.local", "198.51.100.20")

	h.ip("address add 2001:db8::20/64 dev eth0 nodad")
	await("2001:db8::20", "2001:db8::20")

	equal(t, "the keys have changed", board.keys() != keys, false)
	server.stop()
}
