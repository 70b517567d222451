package api

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func withOldGroup() server.Config {
	return server.Config{RuntimeConfig: map[string]bool{"extensions/v1beta1": true}}
}

func TestAWriteUnderOneNameIsReadAndWatchedUnderAll(t *testing.T) {
	t.Parallel()
	const networking = "/apis/networking.k8s.io/v1/namespaces/default/"
	c := e2e.Start(t, withOldGroup())
	for _, class := range []struct{ first, second, body string }{
		{"/api/v1/minions", e2e.Nodes, e2e.Named("x")},
		{
			"/apis/events.k8s.io/v1/namespaces/default/events", "/api/v1/namespaces/default/events",
			`{"metadata":{"name":"x"},"eventTime":"2020-01-01T00:00:00.000000Z","reportingController":"c",` +
				`"reportingInstance":"i","action":"a","reason":"r","type":"Normal"}`,
		},
		{
			"/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers",
			"/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers",
			`{"metadata":{"name":"x"},"spec":{"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"d"},"maxReplicas":2}}`,
		},
		{e2e.ExtensionsV1beta1 + "deployments", e2e.Deployments, e2e.Workload("x", "app:1")},
		{e2e.ExtensionsV1beta1 + "replicasets", e2e.ReplicaSets, e2e.Workload("x", "app:1")},
		{e2e.ExtensionsV1beta1 + "daemonsets", "/apis/apps/v1/namespaces/default/daemonsets", e2e.Workload("x", "app:1")},
		{
			e2e.ExtensionsV1beta1 + "ingresses", networking + "ingresses",
			`{"metadata":{"name":"x"},"spec":{"backend":{"serviceName":"s","servicePort":80}}}`,
		},
		{e2e.ExtensionsV1beta1 + "networkpolicies", networking + "networkpolicies", e2e.Named("x")},
	} {
		names := []string{class.first, class.second}
		watches := []*e2e.Stream{c.WatchSocket(class.first + "?watch=true"), c.WatchHTTP(class.second + "?watch=true")}
		seenByAll := func(change string, written e2e.Object) {
			for i, path := range names {
				event := watches[i].Expect(change, "x")
				e2e.Equal(t, path+" uid", event.Metadata.UID, written.Metadata.UID)
				e2e.Equal(t, path+" version", event.Version(), written.Version())
				e2e.Equal(t, path+" get", c.Get(path+"/x").Version(), written.Version())
				e2e.Equal(t, path+" list", c.Get(path).Items[0].Version(), written.Version())
				e2e.Equal(t, path+" has its own apiVersion", strings.Contains(path, "/"+c.Read(path+"/x").At("apiVersion")+"/"), true)
			}
		}
		seenByAll("ADDED", c.Create(class.first, class.body))
		c.Expect(http.StatusConflict, http.MethodPost, class.first, class.body)
		latest := c.Patch(class.second+"/x", `{"metadata":{"labels":{"by":"second"}}}`)
		seenByAll("MODIFIED", latest)
		for _, path := range names {
			same := c.Expect(http.StatusOK, http.MethodPut, path+"/x", string(c.Read(path+"/x").Body)).Object()
			e2e.Equal(t, path+" version after writing back what was read", same.Version(), latest.Version())
			c.Expect(http.StatusOK, http.MethodGet, path, "", "Accept: application/vnd.kubernetes.protobuf")
			e2e.Equal(t, path+" table",
				c.Expect(http.StatusOK, http.MethodGet, path, "", e2e.Headers()["table"]).At("rows[0].object.metadata.name"), "x")
		}
		c.Delete(class.first + "/x")
		for _, watch := range watches {
			watch.Expect("DELETED", "x")
		}
	}
}

func TestMinionsAreNodesButUnlisted(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, e2e.Named("board"))
	c.Patch("/api/v1/minions/board/status", `{"status":{"phase":"Running"}}`)
	c.ExpectFields(e2e.Nodes+"/board", "status.phase", "Running")
	for _, path := range []string{"/api/v1", "/openapi/v2", "/openapi/v3/api/v1"} {
		e2e.Equal(t, path+" names minions", bytes.Contains(c.Read(path).Body, []byte("/minions")) ||
			bytes.Contains(c.Read(path).Body, []byte(`"minions`)), false)
	}
}

func TestOldManifestsGetTheDefaultsThatTheyRelyOn(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, withOldGroup())
	bare := `{"metadata":{"name":"web"},"spec":{` + e2e.PodTemplate("app:1") + `}}`
	created := c.Expect(http.StatusCreated, http.MethodPost, e2e.ExtensionsV1beta1+"deployments", bare)
	e2e.Equal(t, "warning", strings.Contains(created.Header.Get("Warning"), "use apps/v1 Deployment"), true)
	c.ExpectFields(e2e.Deployments+"/web", "spec.selector.matchLabels.app", "web", "metadata.labels.app", "web",
		"spec.strategy.rollingUpdate.maxSurge", "1")
	e2e.Equal(t, "warning under the new name", c.Read(e2e.Deployments+"/web").Header.Get("Warning"), "")

	c.Patch(e2e.ExtensionsV1beta1+"deployments/web/scale", `{"spec":{"replicas":3}}`)
	c.Patch(e2e.ExtensionsV1beta1+"deployments/web/status", `{"status":{"replicas":2,"conditions":[{"type":"Available","status":"True"}]}}`)
	c.ExpectFields(e2e.ExtensionsV1beta1+"deployments/web/scale", "apiVersion", "extensions/v1beta1",
		"status.selector.app", "web", "status.replicas", "2")
	c.ExpectFields(e2e.Deployments+"/web", "spec.replicas", "3", "status.conditions[0].type", "Available", "metadata.generation", "2")
	c.Patch(e2e.ExtensionsV1beta1+"deployments/web", `{"spec":{"rollbackTo":{"revision":4}}}`)
	c.ExpectFields(e2e.Deployments+"/web", "metadata.annotations.deprecated.deployment.rollback.to", "4")
	c.ExpectFields(e2e.ExtensionsV1beta1+"deployments/web", "spec.rollbackTo.revision", "4", "metadata.annotations", "")

	c.Expect(http.StatusOK, http.MethodPut, e2e.ExtensionsV1beta1+"deployments/web",
		strings.Replace(bare, `"app":"web"`, `"app":"web","new":"label"`, 1))
	c.ExpectFields(e2e.Deployments+"/web", "spec.selector.matchLabels", `{"app":"web"}`, "spec.template.metadata.labels.new", "label")
	unlabelled := c.Create(e2e.ReplicaSets, e2e.Workload("new", "app:1"))
	e2e.Equal(t, "version after an empty patch", c.Patch(e2e.ExtensionsV1beta1+"replicasets/new", "{}").Version(), unlabelled.Version())
	c.Expect(http.StatusConflict, http.MethodPatch, e2e.ReplicaSets+"/new/scale", `{"metadata":{"uid":"other"}}`, e2e.MergePatch)

	c.Create(e2e.ExtensionsV1beta1+"daemonsets", bare)
	c.ExpectFields(e2e.ExtensionsV1beta1+"daemonsets/web", "spec.updateStrategy.type", "OnDelete", "spec.templateGeneration", "1")

	c.Create(e2e.ExtensionsV1beta1+"ingresses",
		`{"metadata":{"name":"web"},"spec":{"rules":[{"http":{"paths":[{"backend":{"serviceName":"s","servicePort":"http"}}]}}]}}`)
	c.ExpectFields("/apis/networking.k8s.io/v1/namespaces/default/ingresses/web",
		"spec.rules[0].http.paths[0].backend.service.port.name", "http", "spec.rules[0].http.paths[0].pathType", "ImplementationSpecific")
}

func TestFieldOwnersHoldAcrossNames(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, withOldGroup())
	manifest := func(version, replicas string) string {
		return `{"kind":"Deployment","apiVersion":"` + version + `",` + strings.Replace(e2e.Workload("web", "app:1"),
			`"spec":{`, `"spec":{"replicas":`+replicas+",", 1)[1:]
	}
	c.Expect(http.StatusCreated, http.MethodPatch, e2e.ExtensionsV1beta1+"deployments/web?fieldManager=firmware",
		manifest("extensions/v1beta1", "1"), e2e.ApplyPatch)
	c.Expect(http.StatusConflict, http.MethodPatch, e2e.Deployments+"/web?fieldManager=helm", manifest("apps/v1", "2"), e2e.ApplyPatch)
	c.Expect(http.StatusOK, http.MethodPatch, e2e.Deployments+"/web?fieldManager=helm&force=true", manifest("apps/v1", "2"), e2e.ApplyPatch)
	const scale = `{"kind":"Scale","apiVersion":"extensions/v1beta1","metadata":{"name":"web"},"spec":{"replicas":5}}`
	c.Expect(http.StatusConflict, http.MethodPatch, e2e.ExtensionsV1beta1+"deployments/web/scale?fieldManager=scaler",
		scale, e2e.ApplyPatch)
	c.Expect(http.StatusOK, http.MethodPatch, e2e.ExtensionsV1beta1+"deployments/web/scale?fieldManager=scaler&force=true",
		scale, e2e.ApplyPatch)
	c.Expect(http.StatusConflict, http.MethodPatch, e2e.Deployments+"/web?fieldManager=helm", manifest("apps/v1", "2"), e2e.ApplyPatch)
	c.ExpectFields(e2e.Deployments+"/web", "spec.replicas", "5")
}

func TestWhatIsSwitchedOffIsNotServedAndKeepsItsData(t *testing.T) {
	t.Parallel()
	const jobs, cronJobs = "/apis/batch/v1/namespaces/default/jobs", "/apis/batch/v1/cronjobs"
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)

	job := c.Create(jobs,
		`{"metadata":{"name":"j"},"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"a","image":"a"}]}}}}`)
	mentions := func(text string) (paths []string) {
		for _, path := range []string{"/", "/apis", "/apis/batch/v1", "/openapi/v2", "/openapi/v3", "/openapi/v3/apis/batch/v1"} {
			if bytes.Contains(c.Read(path).Body, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.ExtensionsV1beta1+"deployments", "")
	e2e.Equal(t, "places that mention the old group",
		len(mentions("apis/extensions"))+len(mentions("api.extensions"))+len(mentions(`"extensions"`)), 0)
	e2e.Equal(t, "places that mention jobs", len(mentions(`/jobs"`))+len(mentions(`"jobs"`)), 3)

	c.Stop()
	config.RuntimeConfig = map[string]bool{
		"batch/v1/jobs": false, "apps/v1": false, "apps/v1/statefulsets": true, "extensions/v1beta1/deployments": true, "v1/nodes": false,
	}
	c = e2e.Start(t, config)
	for _, path := range []string{
		jobs, jobs + "/j", jobs + "/j/status", jobs + "?watch=true", e2e.Deployments,
		e2e.ExtensionsV1beta1 + "ingresses", e2e.Nodes, "/api/v1/minions",
	} {
		c.Expect(http.StatusNotFound, http.MethodGet, path, "")
	}
	for _, path := range []string{cronJobs, "/apis/apps/v1/statefulsets", e2e.ExtensionsV1beta1 + "deployments"} {
		c.Read(path)
	}
	e2e.Equal(t, "places that mention jobs", len(mentions(`/jobs"`))+len(mentions(`"jobs"`)), 0)

	c.Stop()
	config.RuntimeConfig = nil
	e2e.Equal(t, "the job's version", e2e.Start(t, config).Get(jobs+"/j").Version(), job.Version())
}

func TestAnUnknownSwitchStopsTheStart(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"batch/v9": `"batch/v9" is an unknown version`, "batch/v1/job": "that version has cronjobs, jobs",
		"apps": "apps/v1", "v1/minions": "unknown resource",
	} {
		_, err := server.Start(t.Context(), server.Config{InMemory: true, RuntimeConfig: map[string]bool{name: false}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
