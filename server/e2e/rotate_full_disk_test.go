package e2e

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

func TestTheAdministratorsTokenIsRotatedOnAFullDisk(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	if _, err := os.Stat("/dev/full"); err != nil {
		t.Skip("needs /dev/full")
	}
	dir := t.TempDir()
	old := start(t, server.Config{DataDir: dir})
	old.stop()
	for _, name := range []string{"/admin.token.new", "/admin.kubeconfig.new"} {
		check(t, os.Symlink("/dev/full", dir+name))
	}
	token := rotateAdminToken(t, dir)
	equal(t, "the kubeconfig has it", strings.Contains(string(must(os.ReadFile(dir+"/admin.kubeconfig"))), token), true)
	c := start(t, server.Config{DataDir: dir})
	c.withToken(token).read("/api")
	c.withToken(old.config.BearerToken).isRefused(http.StatusUnauthorized, "/api")
}
