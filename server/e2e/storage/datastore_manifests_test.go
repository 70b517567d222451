//go:build interop

package storage

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/scripts/postgres"
	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestInteropManifestsHaveALeaderAmongTheServersThatHaveThem(t *testing.T) {
	t.Parallel()
	datastore := postgres.Needed(t)
	startWithManifest := func(value string) *e2e.Cluster {
		dir := t.TempDir()
		manifest := fmt.Appendf(nil, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: %s}}", value)
		e2e.Check(t, os.WriteFile(filepath.Join(dir, "a.yaml"), manifest, 0o600))
		return e2e.Start(t, server.Config{Datastore: datastore, ManifestDir: dir})
	}
	const object = e2e.ConfigMaps + "/a"

	// This server leads the other controllers, and has no manifests.
	c := e2e.Start(t, server.Config{Datastore: datastore})
	c.AwaitCode(http.StatusOK, "/api/v1/namespaces/default/serviceaccounts/default")
	first := startWithManifest("first")
	c.AwaitCode(http.StatusOK, object)

	// The repair comes ten rounds after the first server's start. The second would have applied its file after two.
	startWithManifest("second")
	c.Delete(object)
	c.AwaitCode(http.StatusOK, object)
	c.ExpectFields(object, "data.v", "first")

	first.Stop()
	c.AwaitValue(object, "data.v", "second")
}
