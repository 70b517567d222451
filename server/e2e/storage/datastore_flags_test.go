package storage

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

	"github.com/coracle/coracle/server/e2e"
)

// succeeds returns what a command wrote to its standard output.
func succeeds(t *testing.T, b e2e.Binary, args ...string) string {
	t.Helper()
	command, remarks := b.Command(t, nil, args...), new(strings.Builder)
	command.Stderr = remarks
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v: %s", args, err, remarks)
	}
	return string(out)
}

// refuses returns all that a command printed.
func refuses(t *testing.T, b e2e.Binary, saying string, args ...string) string {
	t.Helper()
	run := e2e.RunInBackground(t, b.Command(t, nil, args...))
	run.ExpectExit(1, saying)
	return run.Log.String()
}

func TestADatastoreThatCannotWorkIsRefusedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	const password, requestForTLS = "swordfish", 8
	b, address, used := e2e.Build(t), e2e.MockDatabase(t, func(net.Conn) {}), t.TempDir()
	url := fmt.Sprintf("postgres://ann:%s@%s/db", password, address)
	p := b.Serve(t, nil, "--data-dir", used)
	e2e.Check(t, p.Command.Process.Signal(os.Interrupt))
	e2e.Check(t, p.Command.Wait())
	before := e2e.FilesUnder(t, used)

	stranger := httptest.NewUnstartedServer(nil)
	stranger.Config.ErrorLog = log.New(io.Discard, "", 0)
	stranger.StartTLS()
	t.Cleanup(stranger.Close)
	impostor := e2e.MockDatabase(t, func(conn net.Conn) {
		_, _ = io.CopyN(io.Discard, conn, requestForTLS)
		_, _ = io.WriteString(conn, "S")
		_ = tls.Server(conn, stranger.TLS).HandshakeContext(t.Context()) // the client is to refuse
	})

	plain := e2e.MockDatabase(t, func(conn net.Conn) {
		_, _ = io.CopyN(io.Discard, conn, requestForTLS)
		_, _ = io.WriteString(conn, "N")
	})

	for _, c := range [][]string{
		{"refused TLS", "serve", e2e.DatastoreFlag, strings.Replace(url, address, plain, 1) + "?sslmode=require"},
		{"put quotes around", "serve", e2e.DatastoreFlag, "postgres://ann:the", password + "@" + address},
		{"--in-memory and", "serve", e2e.DatastoreFlag, url, "--in-memory", "events"},
		{"--in-memory-size do not", "serve", e2e.DatastoreFlag, url, "--in-memory-size", "1Mi"},
		{"--max-db-size does not", "serve", "--config", e2e.WriteFile(t, "max-db-size: 1Gi\ndatastore: "+url+"\n")},
		{"absent.key is missing", "serve", e2e.DatastoreFlag, url, e2e.EncryptionKeyFlag, "absent.key"},
		{"holds a cluster on SQLite", "serve", e2e.DatastoreFlag, url, "--data-dir", used},
		{"holds a cluster on SQLite", "backup", e2e.DatastoreFlag, url, "--data-dir", used, "file"},
		{"holds a cluster on SQLite", "admin", "rotate", e2e.DatastoreFlag, url, "--data-dir", used},
		{"both data-dir and datastore", "restore", e2e.DatastoreFlag, url, "--data-dir", t.TempDir(), "file"},
		{"must have the form", "serve", e2e.DatastoreFlag, strings.Replace(url, "postgres", "mysql", 1)},
		{"%2F", "serve", e2e.DatastoreFlag, strings.Replace(url, password, "1/"+password, 1)},
		{"sslmode", "serve", e2e.DatastoreFlag, url + "?sslmode=perhaps&password=" + password},
		{"certificate", "serve", e2e.DatastoreFlag, strings.Replace(url, address, impostor, 1) + "?sslmode=verify-full"},
		{"goes after --datastore", "serve", url},
		{"goes after --datastore", "serve", "--data-dir", url},
		{"goes after --datastore", "check", "--data-dir", used, url},
		{"--datastore URL FILE", "backup", "--data-dir", used, url},
		{"unavailable", "check", e2e.DatastoreFlag, url},
	} {
		e2e.Equal(t, fmt.Sprint("the password is shown by ", c[1:]), strings.Contains(refuses(t, b, c[0], c[1:]...), password), false)
	}
	wantUnchanged(t, used, before)

	env := []string{"CORACLE_DATASTORE=" + url}
	for _, args := range []string{"serve --help", "restore --help", "admin rotate --help", "serve --no-such-flag"} {
		out, _ := b.Command(t, env, strings.Fields(args)...).CombinedOutput() // the last fails
		wantOutput(t, string(out), "$CORACLE_DATASTORE")
		e2e.Equal(t, "the password is shown by "+args, strings.Contains(string(out), password), false)
	}
	waiting := e2e.RunInBackground(t, b.Command(t, env, "serve"))
	waiting.Log.Await(t, "waiting for the datastore")
	waiting.Stop()
	e2e.Equal(t, "the password is logged", strings.Contains(waiting.Log.String(), password), false)
}
