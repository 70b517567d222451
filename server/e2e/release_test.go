package e2e

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
)

// releaseData is a folder with what an earlier release has stored. scripts/record-release says what is in it.
type releaseData struct {
	t   *testing.T
	dir string
}

// eachRelease unpacks the folder "sqlite" or "postgres" of each release anew.
func eachRelease(t *testing.T, database string, test func(releaseData)) {
	archives := must(filepath.Glob("testdata/releases/*.zip"))
	equal(t, "there are releases", len(archives) > 0, true)
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive := must(zip.OpenReader(path))
			defer archive.Close()
			r := releaseData{t, t.TempDir()}
			check(t, os.CopyFS(r.dir, must(fs.Sub(archive, database))))
			check(t, os.Chmod(r.path("agent/identity.json"), 0o600))
			test(r)
		})
	}
}

func (r releaseData) path(name string) string { return filepath.Join(r.dir, name) }

func (r releaseData) read(name string) string {
	return strings.TrimSpace(string(must(os.ReadFile(r.path(name)))))
}

// client connects with one of the release's own kubeconfigs, and so checks the server against the CA that it had.
func (r releaseData) client(kubeconfig, url string) *cluster {
	c := connect(r.t, []byte(r.read(kubeconfig)))
	c.config.Host = url
	r.t.Cleanup(c.http.CloseIdleConnections)
	return c
}

// wantObjects finds each object as the release served it. A later release may add to the default roles, and a Node's status moves on.
func (r releaseData) wantObjects(c *cluster) {
	r.t.Helper()
	itemsOf := func(list []byte) map[string]map[string]any {
		var decoded struct{ Items []map[string]any }
		check(r.t, json.Unmarshal(list, &decoded))
		byUID := map[string]map[string]any{}
		for _, item := range decoded.Items {
			byUID[item["metadata"].(map[string]any)["uid"].(string)] = item
		}
		return byUID
	}
	for line := range strings.Lines(r.read("lists")) {
		path, list, _ := strings.Cut(line, " ")
		served := itemsOf(c.read(path).body)
		for uid, want := range itemsOf([]byte(list)) {
			mayChange := path == nodes || strings.Contains(fmt.Sprint(want["metadata"]), "rbac-defaults")
			if got := served[uid]; got == nil || !mayChange && !reflect.DeepEqual(got, want) {
				r.t.Errorf("%s has %v, want %v", path, got, want)
			}
		}
	}
	c.has("/api/v1/namespaces/shop/secrets/wifi", "data.password", "c2VzYW1l")
	c.has(nodes+"/board-1", "metadata.labels.rack", "2")
	c.isRefused(http.StatusNotFound, "/api/v1/namespaces/shop/configmaps/gone")
}

func (r releaseData) wantCredentials(c *cluster) {
	r.t.Helper()
	const prices = "/api/v1/namespaces/shop/configmaps/prices"
	for _, name := range []string{"named.token", "lasting.token", "account.token"} {
		c.withToken(r.read(name)).read(prices)
	}
	c.withToken(r.read("revoked.token")).isRefused(http.StatusUnauthorized, prices)
	r.client("certificate.kubeconfig", c.config.Host).read(prices)
	r.client("revoked.kubeconfig", c.config.Host).isRefused(http.StatusUnauthorized, prices)
}

func (r releaseData) wantBoards(c *cluster) {
	r.t.Helper()
	b := build(r.t)
	b.agent(r.t, nil, "--server", c.config.Host, "--data-dir", r.path("agent"), "--label", "rack=2").connects()
	c.awaitReadiness("board-1", corev1.ConditionTrue)
	b.agent(r.t, nil, "--server", c.config.Host, "--data-dir", r.path("new"), "--name", "board-2", "--token", r.read("join.token")).connects()
}

// wantWhole starts a server, and reaches it as the release's administrator.
func (r releaseData) wantWhole(config server.Config) {
	r.t.Helper()
	admin := r.read("data/admin.kubeconfig")
	check(r.t, os.WriteFile(r.path("old.kubeconfig"), []byte(admin), 0o600))
	c := r.client("old.kubeconfig", start(r.t, config).config.Host)
	r.wantObjects(c)
	r.wantCredentials(c)
	r.wantBoards(c)
	c.patch("/api/v1/namespaces/shop/configmaps/prices", `{"data":{"tea":"4"}}`)
}

func TestTheDirectoryOfAKilledServerOfEachReleaseOpensWhole(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	eachRelease(t, "sqlite", func(r releaseData) {
		mustOperate(r.t, "check", r.path("data"))
		r.wantWhole(server.Config{DataDir: r.path("data")})
		mustOperate(r.t, "check", r.path("data"))
	})
}

func TestTheBackupsOfEachReleaseOpenWhole(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		eachRelease(t, database, func(r releaseData) {
			mustOperate(r.t, "restore", r.path("restored"), r.path("saved.backup"))
			r.wantWhole(server.Config{DataDir: r.path("restored")})
		})
	}
}
