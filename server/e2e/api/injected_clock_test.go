package api

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const (
	farOffJobs    = "/apis/batch/v1/namespaces/default/jobs"
	farOffBudgets = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
	farOffVolumes = "/api/v1/persistentvolumes"
)

// startInJune2061 starts a server whose clock stands still at a date that the real one is far from.
func startInJune2061(t *testing.T) *e2e.Cluster {
	return e2e.Start(t, server.Config{Now: func() time.Time { return time.Date(2061, time.June, 1, 12, 0, 0, 0, time.UTC) }})
}

func TestEveryStoredTimeComesFromTheConfiguredClock(t *testing.T) {
	t.Parallel()
	c := startInJune2061(t)
	const now = "2061-06-01T12:00:00Z"

	// An apply, an update and a scale each have an entry in managedFields.
	c.Create(e2e.Deployments, e2e.Workload("web", "app:1"))
	c.Expect(http.StatusOK, http.MethodPatch, e2e.Deployments+"/web?fieldManager=labeller",
		`{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web","labels":{"a":"b"}}}`, e2e.ApplyPatch)
	c.Patch(e2e.Deployments+"/web/scale", `{"spec":{"replicas":3}}`)
	c.ExpectFields(e2e.Deployments+"/web", "metadata.managedFields[0].time", now, "metadata.managedFields[2].time", now)

	const containers = `"containers":[{"name":"c","image":"app:1"}]`
	c.Create(e2e.Pods, `{"metadata":{"name":"gated"},"spec":{"schedulingGates":[{"name":"wait"}],`+containers+`}}`)
	c.ExpectFields(e2e.Pods+"/gated", "status.conditions[0].lastTransitionTime", now)

	c.Create(e2e.Pods, `{"metadata":{"name":"p"},"spec":{`+containers+`}}`)
	c.Expect(http.StatusCreated, http.MethodPost, e2e.Pods+"/p/binding", `{"metadata":{"name":"p"},"target":{"name":"n"}}`)
	c.Patch(e2e.Pods+"/p/status", `{"status":{"phase":"Running"}}`)
	c.Create(farOffBudgets, `{"metadata":{"name":"b"},"spec":{"selector":{}}}`)
	c.Patch(farOffBudgets+"/b/status", `{"status":{"observedGeneration":1,"disruptionsAllowed":1}}`)
	c.Expect(http.StatusCreated, http.MethodPost, e2e.Pods+"/p/eviction", e2e.Named("p"))
	c.ExpectFields(e2e.Pods+"/p", "status.conditions[0].lastTransitionTime", now, "status.conditions[1].lastTransitionTime", now)
	c.ExpectFields(farOffBudgets+"/b", "status.disruptedPods.p", now, "status.conditions[0].lastTransitionTime", now)

	const volumeSpec = `"spec":{"capacity":{"storage":"1Gi"},"accessModes":["ReadWriteOnce"],"hostPath":{"path":"/data"}}`
	c.Create(farOffVolumes, `{"metadata":{"name":"pending"},`+volumeSpec+`}`)
	c.Create(farOffVolumes, `{"metadata":{"name":"available"},`+volumeSpec+`}`)
	c.Patch(farOffVolumes+"/available/status", `{"status":{"phase":"Available"}}`)

	// Finalizers keep the deleted objects, with the conditions that the server and its controllers give them.
	const held = `"finalizers":["example.com/hold"]`
	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Relays, e2e.Relay("r", held))
	c.Delete(e2e.RelayCRD)
	c.Create("/api/v1/namespaces", e2e.Named("going"))
	c.Create("/api/v1/namespaces/going/configmaps", `{"metadata":{"name":"a",`+held+`}}`)
	c.Delete("/api/v1/namespaces/going")
	e2e.Eventually(t, "the namespace has conditions", func() bool {
		return c.Read("/api/v1/namespaces/going").At("status.conditions[0].lastTransitionTime") != ""
	})

	timestamp := regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)
	checked := 0
	for _, path := range everyList(c) {
		for _, found := range timestamp.FindAllString(string(c.Read(path).Body), -1) {
			checked++
			if !strings.HasPrefix(found, "2061-06-01T") {
				t.Errorf("%s has the time %s", path, found)
			}
		}
	}
	if checked < 50 {
		t.Errorf("only %d times were found", checked)
	}
}

// everyList returns the path of each resource in discovery that can be listed.
func everyList(c *e2e.Cluster) (paths []string) {
	var groups metav1.APIGroupList
	e2e.Check(c.T, json.Unmarshal(c.Read("/apis").Body, &groups))
	prefixes := []string{"/api/v1"}
	for _, group := range groups.Groups {
		prefixes = append(prefixes, "/apis/"+group.PreferredVersion.GroupVersion)
	}
	for _, prefix := range prefixes {
		var list metav1.APIResourceList
		e2e.Check(c.T, json.Unmarshal(c.Read(prefix).Body, &list))
		for _, resource := range list.APIResources {
			if slices.Contains(resource.Verbs, "list") {
				paths = append(paths, prefix+"/"+resource.Name)
			}
		}
	}
	return paths
}

func TestTheAgesInTablesGoByTheConfiguredClock(t *testing.T) {
	t.Parallel()
	c := startInJune2061(t)
	const asTable = "Accept: application/json;g=meta.k8s.io;v=v1;as=Table"
	cell := func(path, at string) string { return c.Expect(http.StatusOK, http.MethodGet, path, "", asTable).At(at) }

	c.Create(farOffJobs,
		`{"metadata":{"name":"j"},"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"c","image":"app:1"}]}}}}`)
	c.Patch(farOffJobs+"/j/status", `{"status":{"startTime":"2061-06-01T11:55:00Z"}}`)
	e2e.Equal(t, "the job's duration", cell(farOffJobs+"/j", "rows[0].cells[3]"), "5m")
	e2e.Equal(t, "the job's age", cell(farOffJobs+"/j", "rows[0].cells[4]"), "0s")

	c.DefineRelays(e2e.OnlyV1)
	c.Create(e2e.Relays, e2e.Relay("r"))
	e2e.Equal(t, "a custom object's age", cell(e2e.Relays+"/r", "rows[0].cells[1]"), "0s")
}
