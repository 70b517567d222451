package storage

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestTheAdministratorsTokenIsRotatedOnAFullDisk(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("needs /dev/full")
	}
	dir := t.TempDir()
	old := e2e.Start(t, server.Config{DataDir: dir})
	old.Stop()
	for _, name := range []string{"/admin.token.new", "/admin.kubeconfig.new"} {
		e2e.Check(t, os.Symlink("/dev/full", dir+name))
	}
	token := rotateAdminToken(t, dir)
	e2e.Equal(t, "the kubeconfig has it", strings.Contains(string(e2e.Must(os.ReadFile(dir+"/admin.kubeconfig"))), token), true)
	c := e2e.Start(t, server.Config{DataDir: dir})
	c.WithToken(token).Read("/api")
	c.WithToken(old.Config.BearerToken).ExpectGet(http.StatusUnauthorized, "/api")
}
