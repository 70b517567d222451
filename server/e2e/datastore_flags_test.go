package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

const datastoreFlag = "--datastore"

// succeeds returns what a command wrote to its standard output.
func (b binary) succeeds(t *testing.T, args ...string) string {
	t.Helper()
	command, remarks := b.command(t, nil, args...), new(strings.Builder)
	command.Stderr = remarks
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v: %s", args, err, remarks)
	}
	return string(out)
}

// refuses returns all that a command printed.
func (b binary) refuses(t *testing.T, saying string, args ...string) string {
	t.Helper()
	run := runAgent(t, b.command(t, nil, args...))
	run.ends(1, saying)
	return run.log.String()
}

// mockDatabase returns the address of a listener that gives each connection to answer.
func mockDatabase(t *testing.T, answer func(net.Conn)) string {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			answer(conn)
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func TestADatastoreThatCannotWorkIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	const password, requestForTLS = "swordfish", 8
	b, address, used := build(t), mockDatabase(t, func(net.Conn) {}), t.TempDir()
	url := fmt.Sprintf("postgres://ann:%s@%s/db", password, address)
	p := b.serve(t, nil, "--data-dir", used)
	check(t, p.command.Process.Signal(os.Interrupt))
	check(t, p.command.Wait())
	before := filesUnder(t, used)

	stranger := httptest.NewUnstartedServer(nil)
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	t.Cleanup(stranger.Close)
	impostor := mockDatabase(t, func(conn net.Conn) {
		_, _ = io.CopyN(io.Discard, conn, requestForTLS)
		_, _ = io.WriteString(conn, "S")
		_ = tls.Server(conn, stranger.TLS).HandshakeContext(t.Context()) // the client is to refuse
	})

	plain := mockDatabase(t, func(conn net.Conn) {
		_, _ = io.CopyN(io.Discard, conn, requestForTLS)
		_, _ = io.WriteString(conn, "N")
	})

	for _, c := range [][]string{
		{"refused TLS", "serve", datastoreFlag, strings.Replace(url, address, plain, 1) + "?sslmode=require"},
		{"put quotes around", "serve", datastoreFlag, "postgres://ann:the", password + "@" + address},
		{"--in-memory and", "serve", datastoreFlag, url, "--in-memory", "events"},
		{"--in-memory-size do not", "serve", datastoreFlag, url, "--in-memory-size", "1Mi"},
		{"--max-db-size does not", "serve", "--config", writeFile(t, "max-db-size: 1Gi\ndatastore: "+url+"\n")},
		{"absent.key is missing", "serve", datastoreFlag, url, keyFlag, "absent.key"},
		{"holds a cluster on SQLite", "serve", datastoreFlag, url, "--data-dir", used},
		{"holds a cluster on SQLite", "backup", datastoreFlag, url, "--data-dir", used, "file"},
		{"holds a cluster on SQLite", "admin", "rotate", datastoreFlag, url, "--data-dir", used},
		{"both data-dir and datastore", "restore", datastoreFlag, url, "--data-dir", t.TempDir(), "file"},
		{"must have the form", "serve", datastoreFlag, strings.Replace(url, "postgres", "mysql", 1)},
		{"%2F", "serve", datastoreFlag, strings.Replace(url, password, "1/"+password, 1)},
		{"sslmode", "serve", datastoreFlag, url + "?sslmode=perhaps&password=" + password},
		{"certificate", "serve", datastoreFlag, strings.Replace(url, address, impostor, 1) + "?sslmode=verify-full"},
		{"goes after --datastore", "serve", url},
		{"goes after --datastore", "serve", "--data-dir", url},
		{"goes after --datastore", "check", "--data-dir", used, url},
		{"--datastore URL FILE", "backup", "--data-dir", used, url},
		{"unavailable", "check", datastoreFlag, url},
	} {
		equal(t, fmt.Sprint("the password is shown by ", c[1:]), strings.Contains(b.refuses(t, c[0], c[1:]...), password), false)
	}
	wantUnchanged(t, used, before)

	env := []string{"CORACLE_DATASTORE=" + url}
	for _, args := range []string{"serve --help", "restore --help", "admin rotate --help", "serve --no-such-flag"} {
		out, _ := b.command(t, env, strings.Fields(args)...).CombinedOutput() // the last fails
		wantSaid(t, string(out), "$CORACLE_DATASTORE")
		equal(t, "the password is shown by "+args, strings.Contains(string(out), password), false)
	}
	waiting := runAgent(t, b.command(t, env, "serve"))
	waiting.log.await(t, "waiting for the datastore")
	waiting.stop()
	equal(t, "the password is logged", strings.Contains(waiting.log.String(), password), false)
}
