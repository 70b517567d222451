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

// ReleaseData is a folder with what an earlier release has stored. scripts/record-release says what is in it.
type ReleaseData struct {
	T   *testing.T
	dir string
}

// EachRelease unpacks the folder "sqlite" or "postgres" of each release anew.
func EachRelease(t *testing.T, database string, test func(ReleaseData)) {
	archives := Must(filepath.Glob("../testdata/releases/*.zip"))
	Equal(t, "there are releases", len(archives) > 0, true)
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive := Must(zip.OpenReader(path))
			defer archive.Close()
			r := ReleaseData{t, t.TempDir()}
			Check(t, os.CopyFS(r.dir, Must(fs.Sub(archive, database))))
			Check(t, os.Chmod(r.Path("agent/identity.json"), 0o600))
			test(r)
		})
	}
}

// Path returns the path of one of the release's files.
func (r ReleaseData) Path(name string) string { return filepath.Join(r.dir, name) }

// Read returns the trimmed content of one of the release's files.
func (r ReleaseData) Read(name string) string {
	return strings.TrimSpace(string(Must(os.ReadFile(r.Path(name)))))
}

// client connects with one of the release's own kubeconfigs, and so checks the server against the CA that it had.
func (r ReleaseData) client(kubeconfig, url string) *Cluster {
	c := Connect(r.T, []byte(r.Read(kubeconfig)))
	c.Config.Host = url
	r.T.Cleanup(c.HTTP.CloseIdleConnections)
	return c
}

// WantObjects finds each object as the release served it. A later release may add to the default roles, and a Node's status moves on.
func (r ReleaseData) WantObjects(c *Cluster) {
	r.T.Helper()
	itemsOf := func(list []byte) map[string]map[string]any {
		var decoded struct{ Items []map[string]any }
		Check(r.T, json.Unmarshal(list, &decoded))
		byUID := map[string]map[string]any{}
		for _, item := range decoded.Items {
			byUID[item["metadata"].(map[string]any)["uid"].(string)] = item
		}
		return byUID
	}
	for line := range strings.Lines(r.Read("lists")) {
		path, list, _ := strings.Cut(line, " ")
		served := itemsOf(c.Read(path).Body)
		for uid, want := range itemsOf([]byte(list)) {
			mayChange := path == Nodes || strings.Contains(fmt.Sprint(want["metadata"]), "rbac-defaults")
			if got := served[uid]; got == nil || !mayChange && !reflect.DeepEqual(got, want) {
				r.T.Errorf("%s has %v, want %v", path, got, want)
			}
		}
	}
	c.ExpectFields("/api/v1/namespaces/shop/secrets/wifi", "data.password", "c2VzYW1l")
	c.ExpectFields(Nodes+"/board-1", "metadata.labels.rack", "2")
	c.ExpectGet(http.StatusNotFound, "/api/v1/namespaces/shop/configmaps/gone")
}

// WantCredentials checks that the release's tokens and certificates work, except those that it revoked.
func (r ReleaseData) WantCredentials(c *Cluster) {
	r.T.Helper()
	const prices = "/api/v1/namespaces/shop/configmaps/prices"
	for _, name := range []string{"named.token", "lasting.token", "account.token"} {
		c.WithToken(r.Read(name)).Read(prices)
	}
	c.WithToken(r.Read("revoked.token")).ExpectGet(http.StatusUnauthorized, prices)
	r.client("certificate.kubeconfig", c.Config.Host).Read(prices)
	r.client("revoked.kubeconfig", c.Config.Host).ExpectGet(http.StatusUnauthorized, prices)
}

func (r ReleaseData) wantBoards(c *Cluster) {
	r.T.Helper()
	b := Build(r.T)
	b.Agent(r.T, nil, "--server", c.Config.Host, "--data-dir", r.Path("agent"), "--label", "rack=2").AwaitConnected()
	c.AwaitReadiness("board-1", corev1.ConditionTrue)
	b.Agent(r.T, nil, "--server", c.Config.Host, "--data-dir", r.Path("new"), "--name", "board-2",
		"--token", r.Read("join.token")).AwaitConnected()
}

// WantEverything starts a server, and checks the release's objects, credentials and boards as its administrator.
func (r ReleaseData) WantEverything(config server.Config) {
	r.T.Helper()
	admin := r.Read("data/admin.kubeconfig")
	Check(r.T, os.WriteFile(r.Path("old.kubeconfig"), []byte(admin), 0o600))
	c := r.client("old.kubeconfig", Start(r.T, config).Config.Host)
	r.WantObjects(c)
	r.WantCredentials(c)
	r.wantBoards(c)
	c.Patch("/api/v1/namespaces/shop/configmaps/prices", `{"data":{"tea":"4"}}`)
}
