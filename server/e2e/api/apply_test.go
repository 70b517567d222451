package api

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// firstSamples returns a valid manifest of each kind that has a sample.
func firstSamples(t *testing.T) map[string]any {
	t.Helper()
	samples := map[string]any{}
	for kind, spec := range map[string]map[string]any{
		"Token": {"user": "ann", "sha256": strings.Repeat("0", 64)}, "CertificateRevocation": {"user": "ann"},
	} {
		samples["coracle.internal/v1 "+kind] = map[string]any{"apiVersion": "coracle.internal/v1", "kind": kind, "spec": spec}
	}
	for _, file := range e2e.Must(filepath.Glob("../testdata/samples/*.yaml")) {
		for document := range strings.SplitSeq(string(e2e.Must(os.ReadFile(file))), "\n---\n") {
			var obj map[string]any
			e2e.Check(t, yaml.Unmarshal([]byte(document), &obj))
			if kind := obj["apiVersion"].(string) + " " + obj["kind"].(string); samples[kind] == nil {
				samples[kind] = withValueAt(obj, e2e.JSONPath{"spoil"}, nil)
			}
		}
	}
	return samples
}

func TestEveryResourceAndStatusTakesAnApplyWithConflictsAndForce(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{DisabledControllers: []string{"garbage-collector", "cluster-role-aggregation"}})
	samples := firstSamples(t)
	_, served, err := c.Typed.Discovery.ServerGroupsAndResources()
	e2e.Check(t, err)
	for i, version := range served {
		for _, resource := range version.APIResources {
			plural, subresource, _ := strings.Cut(resource.Name, "/")
			if !slices.Contains(resource.Verbs, "patch") || subresource != "" && subresource != "status" {
				continue
			}
			if plural == "customresourcedefinitions" { // its controller writes too; the recorded answers cover it
				continue
			}
			manifest := samples[version.GroupVersion+" "+resource.Kind]
			if manifest == nil {
				manifest = map[string]any{"apiVersion": version.GroupVersion, "kind": resource.Kind}
			}
			path := strings.Replace("/apis/"+version.GroupVersion, "/apis/v1", "/api/v1", 1)
			if resource.Namespaced {
				path += "/namespaces/default"
			}
			name := fmt.Sprint("applied-", i) // equivalent resources each get an object of their own
			manifest = withValueAt(manifest, e2e.JSONPath{"metadata", "name"}, name)
			if strings.HasPrefix(version.GroupVersion, "events") {
				manifest = withValueAt(manifest, e2e.JSONPath{"regarding"}, nil)
			}
			checkApply(c, strings.TrimSuffix(path+"/"+plural+"/"+name+"/"+subresource, "/"), resource, manifest)
		}
	}
}

func checkApply(c *e2e.Cluster, path string, resource metav1.APIResource, manifest any) {
	c.T.Helper()
	contested := e2e.JSONPath{"metadata", "annotations", resource.Name}
	if resource.Name == "volumeattachments/status" { // it keeps the metadata as it is
		contested = e2e.JSONPath{"status", "attachmentMetadata", "a"}
	}
	apply := func(code int, query, value string) e2e.Reply {
		body := e2e.Must(json.Marshal(withValueAt(manifest, contested, value)))
		return c.Expect(code, http.MethodPatch, path+"?fieldManager="+query, string(body), e2e.ApplyPatch)
	}
	first := http.StatusCreated
	if strings.HasSuffix(path, "/status") {
		first, manifest = http.StatusOK, withValueAt(manifest, e2e.JSONPath{"spec"}, nil)
	}
	version := apply(first, "a"+resource.Name, "1").At("metadata.resourceVersion")
	e2e.Equal(c.T, path+" version after the same apply",
		apply(http.StatusOK, "a"+resource.Name, "1").At("metadata.resourceVersion"), version)
	apply(http.StatusConflict, "b", "2")
	apply(http.StatusOK, "b&force=true", "2")
	apply(http.StatusConflict, "a"+resource.Name, "1")
}
