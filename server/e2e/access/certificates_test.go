package access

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
	"github.com/coracle/coracle/server/e2e"
)

// certificateAt returns what the server shows at an address to a client that asks for a name, or for none.
func certificateAt(c *e2e.Cluster, host, name string) *x509.Certificate {
	_, port, _ := net.SplitHostPort(c.Address())
	dialer := tls.Dialer{Config: &tls.Config{ServerName: name, InsecureSkipVerify: true}}
	conn := e2e.Must(dialer.DialContext(c.T.Context(), "tcp", net.JoinHostPort(host, port)))
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0]
}

func TestTheCertificateNamesWhatItShouldAndNoMore(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{TLSNames: []string{"Board.example", "*.boards.example", "192.0.2.7", "2001:db8::7"}})
	leaf := certificateAt(c, "127.0.0.1", "asked.example")
	for _, name := range []string{
		"board.example", "a.boards.example", "192.0.2.7", "2001:db8::7", "coracle.internal", "localhost", "127.0.0.1",
	} {
		e2e.Must(leaf.Verify(x509.VerifyOptions{Roots: c.TLS.RootCAs, DNSName: name}))
	}
	e2e.Equal(t, "has the name that was asked for", leaf.VerifyHostname("asked.example") == nil, false)
}

func TestAnAddressThatNoInterfaceListedIsServed(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux answers at all of 127.0.0.0/8")
	}
	c := e2e.Start(t, server.Config{Listen: "0.0.0.0:0"})
	e2e.Must(certificateAt(c, "127.0.0.9", "").Verify(x509.VerifyOptions{Roots: c.TLS.RootCAs, DNSName: "127.0.0.9"}))
}

func TestItStartsBeforeTheMachineHasItsAddress(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can bind such an address")
	}
	// An address for documentation, which is bound and never dialled.
	running := e2e.Must(server.Start(t.Context(), server.Config{
		InMemory: true, Listen: "203.0.113.77:0", Logger: slog.New(slog.DiscardHandler),
	}))
	e2e.Check(t, running.Close())
}

func TestBadTLSSettingsStopTheStartBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	dir, text := filepath.Join(t.TempDir(), "data"), e2e.WriteFile(t, "text")
	e2e.WantStartError(t, server.Config{DataDir: dir, TLSNames: []string{"board:6443"}}, `tls-san: "board:6443"`)
	e2e.WantStartError(t, server.Config{DataDir: dir, TLSCertFile: text}, "or neither")
	e2e.WantStartError(t, server.Config{DataDir: dir, TLSKeyFile: text}, "or neither")
	e2e.WantStartError(t, server.Config{DataDir: dir, TLSCertFile: text, TLSKeyFile: text}, text)
	_, err := os.Stat(dir)
	e2e.Equal(t, "the directory is absent", os.IsNotExist(err), true)
}

func TestTheUsersPairIsServedAndOldKubeconfigsStillWork(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	// The CAs of other servers serve as pairs of a certificate and a key.
	newPair := func(link string) *x509.Certificate {
		dir := t.TempDir()
		e2e.Start(t, server.Config{DataDir: dir}).Stop()
		e2e.Check(t, os.Symlink(dir, link+".next"))
		e2e.Check(t, os.Rename(link+".next", link))
		return e2e.Must(tls.LoadX509KeyPair(dir+"/ca.crt", dir+"/ca.key")).Leaf
	}
	dir, live := t.TempDir(), filepath.Join(t.TempDir(), "live")
	own := newPair(live)
	before := e2e.Start(t, server.Config{DataDir: dir})
	before.Stop()

	c := e2e.Start(t, server.Config{DataDir: dir, Listen: before.Address(), TLSCertFile: live + "/ca.crt", TLSKeyFile: live + "/ca.key"})
	before.Get(e2e.Nodes)
	for _, name := range []string{"", "localhost", "any.example"} {
		e2e.Equal(t, "the user's certificate for "+name, certificateAt(c, "127.0.0.1", name).Equal(own), true)
	}
	renewed := newPair(live)
	e2e.Eventually(t, "the new pair is served", func() bool { return certificateAt(c, "127.0.0.1", "").Equal(renewed) })
	e2e.Connect(t, e2e.Must(os.ReadFile(dir+"/admin.kubeconfig"))).Get(e2e.Nodes)
}

func TestAKubeconfigThatCannotBeWrittenStopsNoRestart(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	dir := t.TempDir()
	path := filepath.Join(dir, "admin.kubeconfig")
	e2e.Start(t, server.Config{DataDir: dir}).Stop()
	e2e.Check(t, os.Remove(path))
	e2e.Check(t, os.MkdirAll(path+".new/in-the-way", 0o700))
	running := e2e.Must(server.Start(context.WithoutCancel(t.Context()), server.Config{
		DataDir: dir, Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
	}))
	defer running.Close()
	e2e.Connect(t, running.Kubeconfig()).Get(e2e.Nodes)
	e2e.Check(t, os.RemoveAll(path+".new"))
	e2e.Eventually(t, "it is written", func() bool {
		saved, _ := os.ReadFile(path)
		return bytes.Equal(saved, running.Kubeconfig())
	})
}
