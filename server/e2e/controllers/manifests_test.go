package controllers

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestManifestsAreAppliedAndPrunedAcrossARestart(t *testing.T) {
	t.Parallel()
	const lease = "/apis/coordination.k8s.io/v1/namespaces/default/leases/kept"
	config := server.Config{DataDir: t.TempDir(), ManifestDir: t.TempDir(), InMemoryResources: []string{"leases"}}
	write := func(name, text string) {
		e2e.Check(t, os.WriteFile(filepath.Join(config.ManifestDir, name), []byte(text), 0o600))
	}
	write("lease.json", `{"apiVersion":"coordination.k8s.io/v1","kind":"Lease","metadata":{"name":"kept"}}`)
	write("shop.yaml", `
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-public, labels: {site: north}}}
`)
	c := e2e.Start(t, config)
	c.AwaitCode(http.StatusOK, lease)
	c.AwaitCode(http.StatusOK, "/api/v1/namespaces/shop/endpoints/web")
	c.Stop()

	e2e.Check(t, os.Remove(filepath.Join(config.ManifestDir, "shop.yaml")))
	c = e2e.Start(t, config)
	c.AwaitCode(http.StatusOK, lease)
	c.AwaitCode(http.StatusNotFound, "/api/v1/namespaces/shop")
	c.ExpectFields("/api/v1/namespaces/kube-public", "status.phase", "Active", "metadata.labels.site", "north")
}
