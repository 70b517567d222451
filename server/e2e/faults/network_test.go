//go:build faults

package faults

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

	"github.com/coracle/coracle/server/e2e"
)

// host is the network and the host name of a server that has both to itself.
type host struct {
	t          *testing.T
	net, names *os.File
}

func hostOf(server *program) host {
	open := func(kind string) *os.File {
		namespace := e2e.Must(os.Open(fmt.Sprintf("/proc/%d/ns/%s", server.process.Pid, kind)))
		server.t.Cleanup(func() { namespace.Close() })
		e2e.Equal(server.t, "the server shares the test's "+kind+" namespace",
			os.SameFile(e2e.Must(namespace.Stat()), e2e.Must(os.Stat("/proc/thread-self/ns/"+kind))), false)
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
	runTool(h.t, "nsenter",
		append([]string{fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), h.net.Fd()), "ip"}, strings.Fields(args)...)...)
}

// reaches tells whether a client that has only the CA and the token, and dials one of the host's addresses,
// can verify the server under a name and is served.
func (h host) reaches(original *e2e.Cluster, name, address string) bool {
	c, config := *original, *original.Config
	c.Config, config.Host = &config, "https://"+net.JoinHostPort(name, "6443")
	c.HTTP = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: c.TLS.RootCAs}, DisableKeepAlives: true,
		DialContext: func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
			err = h.inside(func() (err error) {
				conn, err = new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address, "6443"))
				return err
			})
			return conn, err
		}}}
	got, err := c.Try(http.MethodGet, e2e.Nodes, "")
	return err == nil && got.Code == http.StatusOK
}

func testNewAddressAndName(t *testing.T) {
	b := e2e.Build(t)
	board := newBoard(t, b, "--listen", ":6443")
	// Even the loopback interface of a new namespace is down.
	server := board.serve(startOptions{namespaces: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS})
	server.serves()
	h, original, keys := hostOf(server), board.connect(), board.keys()
	await := func(name, address string) {
		t.Helper()
		e2e.Eventually(t, fmt.Sprintf("the server is verified as %s at %s", name, address), func() bool {
			return h.reaches(original, name, address)
		})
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

	e2e.Equal(t, "the server is verified under a name that it does not have", h.reaches(original, "renamed-board", "198.51.100.20"), false)
	e2e.Check(t, h.inside(func() error { return unix.Sethostname([]byte("renamed-board")) }))
	await("renamed-board", "198.51.100.20")
	await("renamed-board.local", "198.51.100.20")

	h.ip("address add 2001:db8::20/64 dev eth0 nodad")
	await("2001:db8::20", "2001:db8::20")

	e2e.Equal(t, "the keys have changed", board.keys() != keys, false)
	server.stop()
}
