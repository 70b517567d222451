package binary

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

func testAdminCredential(t *testing.T) {
	b := e2e.Build(t)
	dir := t.TempDir()
	p := b.Serve(t, nil, "--data-dir", dir)
	run := func(args ...string) []byte {
		return e2e.Must(b.Command(t, nil, append(args, "--data-dir", dir)...).Output())
	}
	watch := p.WatchHTTP(e2e.Nodes + "?watch=true")
	run("admin", "rotate")
	p.ExpectGet(http.StatusUnauthorized, e2e.Nodes)
	watch.ExpectFailure(http.StatusUnauthorized)
	e2e.Connect(t, e2e.Must(os.ReadFile(p.Kubeconfig))).Read(e2e.Nodes)
	e2e.Connect(t, run("admin", "kubeconfig")).Read(e2e.Nodes)
	e2e.Equal(t, "user", e2e.Connect(t, run("certificate", "create", "--user", "ann")).WhoAmI(), "ann")

	for _, name := range []string{"admin.kubeconfig", "admin.token"} {
		e2e.Check(t, os.Remove(filepath.Join(dir, name)))
	}
	run("admin", "rotate")
	e2e.Connect(t, e2e.Must(os.ReadFile(p.Kubeconfig))).Read(e2e.Nodes)

	before := e2e.Must(os.ReadFile(p.Kubeconfig))
	e2e.Check(t, p.Command.Process.Kill())
	_ = p.Command.Wait() // it was killed
	run("admin", "rotate")
	again := b.Serve(t, nil, "--data-dir", dir)
	again.Read(e2e.Nodes)
	again.WithToken(e2e.Connect(t, before).Config.BearerToken).ExpectGet(http.StatusUnauthorized, e2e.Nodes)
}
