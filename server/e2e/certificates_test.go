package e2e

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/coracle/coracle/server"
)

// certificateAt returns what the server shows at an address to a client that asks for a name, or for none.
func (c *cluster) certificateAt(host, name string) *x509.Certificate {
	_, port, _ := net.SplitHostPort(c.address())
	dialer := tls.Dialer{Config: &tls.Config{ServerName: name, InsecureSkipVerify: true}}
	conn := must(dialer.DialContext(c.t.Context(), "tcp", net.JoinHostPort(host, port)))
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
}

func TestTheCertificateNamesWhatItShouldAndNoMore(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{TLSNames: []string{"Board.example", "*.boards.example", "192.0.2.7", "2001:db8::7"}})
	leaf := c.certificateAt("127.0.0.1", "asked.example")
	for _, name := range []string{"board.example", "a.boards.example", "192.0.2.7", "2001:db8::7", "coracle.internal", "localhost", "127.0.0.1"} {
		must(leaf.Verify(x509.VerifyOptions{Roots: c.tls.RootCAs, DNSName: name}))
	}
	equal(t, "has the name that was asked for", leaf.VerifyHostname("asked.example") == nil, false)
}

func TestAnAddressThatNoInterfaceListedIsServed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux answers at all of 127.0.0.0/8")
	}
	c := start(t, server.Config{Listen: "0.0.0.0:0"})
	must(c.certificateAt("127.0.0.9", "").Verify(x509.VerifyOptions{Roots: c.tls.RootCAs, DNSName: "127.0.0.9"}))
}

func TestItStartsBeforeTheMachineHasItsAddress(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can bind such an address")
	}
	// An address for documentation, which is bound and never dialled.
	running := must(server.Start(t.Context(), server.Config{InMemory: true, Listen: "203.0.113.77:0", Logger: slog.New(slog.DiscardHandler)}))
	check(t, running.Close())
}

func TestBadTLSSettingsStopTheStartBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	dir, text := filepath.Join(t.TempDir(), "data"), writeFile(t, "text")
	wantStartError(t, server.Config{DataDir: dir, TLSNames: []string{"board:6443"}}, `tls-san: "board:6443"`)
	wantStartError(t, server.Config{DataDir: dir, TLSCertFile: text}, "or neither")
	wantStartError(t, server.Config{DataDir: dir, TLSKeyFile: text}, "or neither")
	wantStartError(t, server.Config{DataDir: dir, TLSCertFile: text, TLSKeyFile: text}, text)
	_, err := os.Stat(dir)
	equal(t, "the directory is absent", os.IsNotExist(err), true)
}

func TestTheUsersPairIsServedAndOldKubeconfigsStillWork(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	// Other servers' authorities do as pairs.
	newPair := func(link string) *x509.Certificate {
		dir := t.TempDir()
		start(t, server.Config{DataDir: dir}).stop()
		check(t, os.Symlink(dir, link+".next"))
		check(t, os.Rename(link+".next", link))
		return must(tls.LoadX509KeyPair(dir+"/ca.crt", dir+"/ca.key")).Leaf
	}
	dir, live := t.TempDir(), filepath.Join(t.TempDir(), "live")
	own := newPair(live)
	before := start(t, server.Config{DataDir: dir})
	before.stop()

	c := start(t, server.Config{DataDir: dir, Listen: before.address(), TLSCertFile: live + "/ca.crt", TLSKeyFile: live + "/ca.key"})
	before.get(nodes)
	for _, name := range []string{"", "localhost", "any.example"} {
		equal(t, "the user's certificate for "+name, c.certificateAt("127.0.0.1", name).Equal(own), true)
	}
	renewed := newPair(live)
	eventually(t, "the new pair is served", func() bool { return c.certificateAt("127.0.0.1", "").Equal(renewed) })
	connect(t, must(os.ReadFile(dir+"/admin.kubeconfig"))).get(nodes)
}

func TestAKubeconfigThatCannotBeWrittenStopsNoRestart(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "admin.kubeconfig")
	start(t, server.Config{DataDir: dir}).stop()
	check(t, os.Remove(path))
	check(t, os.MkdirAll(path+".new/in-the-way", 0o700))
	running := must(server.Start(context.WithoutCancel(t.Context()), server.Config{DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)}))
	defer running.Close()
	connect(t, running.Kubeconfig()).get(nodes)
	check(t, os.RemoveAll(path+".new"))
	eventually(t, "it is written", func() bool {
		saved, _ := os.ReadFile(path)
		return bytes.Equal(saved, running.Kubeconfig())
	})
}
