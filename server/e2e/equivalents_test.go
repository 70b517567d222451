package e2e

import (
	"bytes"
	"net/http"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

const oldGroup = "/apis/extensions/v1beta1/namespaces/default/"

func withOldGroup() server.Config {
	return server.Config{RuntimeConfig: map[string]bool{"extensions/v1beta1": true}}
}

func TestAWriteUnderOneNameIsReadAndWatchedUnderAll(t *testing.T) {
	t.Parallel()
	const networking = "/apis/networking.k8s.io/v1/namespaces/default/"
	c := start(t, withOldGroup())
	for _, class := range []struct{ first, second, body string }{
		{"/api/v1/minions", nodes, named("x")},
		{
			"/apis/events.k8s.io/v1/namespaces/default/events", "/api/v1/namespaces/default/events",
			`{"metadata":{"name":"x"},"eventTime":"2020-01-01T00:00:00.000000Z","reportingController":"c","reportingInstance":"i","action":"a","reason":"r","type":"Normal"}`,
		},
		{
			"/apis/autoscaling/v1/namespaces/default/horizontalpodautoscalers", "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers",
			`{"metadata":{"name":"x"},"spec":{"scaleTargetRef":{"apiVersion":"apps/v1","kind":"Deployment","name":"d"},"maxReplicas":2}}`,
		},
		{oldGroup + "deployments", deployments, workload("x", "app:1")},
		{oldGroup + "replicasets", replicaSets, workload("x", "app:1")},
		{oldGroup + "daemonsets", "/apis/apps/v1/namespaces/default/daemonsets", workload("x", "app:1")},
		{oldGroup + "ingresses", networking + "ingresses", `{"metadata":{"name":"x"},"spec":{"backend":{"serviceName":"s","servicePort":80}}}`},
		{oldGroup + "networkpolicies", networking + "networkpolicies", named("x")},
	} {
		names := []string{class.first, class.second}
		watches := []*stream{c.watchSocket(class.first + "?watch=true"), c.watchHTTP(class.second + "?watch=true")}
		seenByAll := func(change string, written object) {
			for i, path := range names {
				event := watches[i].expect(change, "x")
				equal(t, path+" uid", event.Metadata.UID, written.Metadata.UID)
				equal(t, path+" version", event.version(), written.version())
				equal(t, path+" get", c.get(path+"/x").version(), written.version())
				equal(t, path+" list", c.get(path).Items[0].version(), written.version())
				equal(t, path+" has its own apiVersion", strings.Contains(path, "/"+c.read(path+"/x").at("apiVersion")+"/"), true)
			}
		}
		seenByAll("ADDED", c.create(class.first, class.body))
		c.expect(http.StatusConflict, http.MethodPost, class.first, class.body)
		latest := c.patch(class.second+"/x", `{"metadata":{"labels":{"by":"second"}}}`)
		seenByAll("MODIFIED", latest)
		for _, path := range names {
			same := c.expect(http.StatusOK, http.MethodPut, path+"/x", string(c.read(path+"/x").body)).object()
			equal(t, path+" version after writing back what was read", same.version(), latest.version())
			c.expect(http.StatusOK, http.MethodGet, path, "", "Accept: application/vnd.kubernetes.protobuf")
			equal(t, path+" table", c.expect(http.StatusOK, http.MethodGet, path, "", headerForms()["table"]).at("rows[0].object.metadata.name"), "x")
		}
		c.remove(class.first + "/x")
		for _, watch := range watches {
			watch.expect("DELETED", "x")
		}
	}
}

func TestMinionsAreNodesButUnlisted(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(nodes, named("board"))
	c.patch("/api/v1/minions/board/status", `{"status":{"phase":"Running"}}`)
	c.has(nodes+"/board", "status.phase", "Running")
	for _, path := range []string{"/api/v1", "/openapi/v2", "/openapi/v3/api/v1"} {
		equal(t, path+" names minions", bytes.Contains(c.read(path).body, []byte("/minions")) || bytes.Contains(c.read(path).body, []byte(`"minions`)), false)
	}
}

func TestOldManifestsGetTheDefaultsThatTheyRelyOn(t *testing.T) {
	t.Parallel()
	c := start(t, withOldGroup())
	bare := `{"metadata":{"name":"web"},"spec":{` + template("app:1") + `}}`
	created := c.expect(http.StatusCreated, http.MethodPost, oldGroup+"deployments", bare)
	equal(t, "warning", strings.Contains(created.header.Get("Warning"), "use apps/v1 Deployment"), true)
	c.has(deployments+"/web", "spec.selector.matchLabels.app", "web", "metadata.labels.app", "web", "spec.strategy.rollingUpdate.maxSurge", "1")
	equal(t, "warning under the new name", c.read(deployments+"/web").header.Get("Warning"), "")

	c.patch(oldGroup+"deployments/web/scale", `{"spec":{"replicas":3}}`)
	c.patch(oldGroup+"deployments/web/status", `{"status":{"replicas":2,"conditions":[{"type":"Available","status":"True"}]}}`)
	c.has(oldGroup+"deployments/web/scale", "apiVersion", "extensions/v1beta1", "status.selector.app", "web", "status.replicas", "2")
	c.has(deployments+"/web", "spec.replicas", "3", "status.conditions[0].type", "Available", "metadata.generation", "2")
	c.patch(oldGroup+"deployments/web", `{"spec":{"rollbackTo":{"revision":4}}}`)
	c.has(deployments+"/web", "metadata.annotations.deprecated.deployment.rollback.to", "4")
	c.has(oldGroup+"deployments/web", "spec.rollbackTo.revision", "4", "metadata.annotations", "")

	c.expect(http.StatusOK, http.MethodPut, oldGroup+"deployments/web", strings.Replace(bare, `"app":"web"`, `"app":"web","new":"label"`, 1))
	c.has(deployments+"/web", "spec.selector.matchLabels", `{"app":"web"}`, "spec.template.metadata.labels.new", "label")
	unlabelled := c.create(replicaSets, workload("new", "app:1"))
	equal(t, "version after an empty patch", c.patch(oldGroup+"replicasets/new", "{}").version(), unlabelled.version())
	c.expect(http.StatusConflict, http.MethodPatch, replicaSets+"/new/scale", `{"metadata":{"uid":"other"}}`, mergePatch)

	c.create(oldGroup+"daemonsets", bare)
	c.has(oldGroup+"daemonsets/web", "spec.updateStrategy.type", "OnDelete", "spec.templateGeneration", "1")

	c.create(oldGroup+"ingresses", `{"metadata":{"name":"web"},"spec":{"rules":[{"http":{"paths":[{"backend":{"serviceName":"s","servicePort":"http"}}]}}]}}`)
	c.has("/apis/networking.k8s.io/v1/namespaces/default/ingresses/web",
		"spec.rules[0].http.paths[0].backend.service.port.name", "http", "spec.rules[0].http.paths[0].pathType", "ImplementationSpecific")
}

func TestFieldOwnersHoldAcrossNames(t *testing.T) {
	t.Parallel()
	c := start(t, withOldGroup())
	manifest := func(version, replicas string) string {
		return `{"kind":"Deployment","apiVersion":"` + version + `",` + strings.Replace(workload("web", "app:1"), `"spec":{`, `"spec":{"replicas":`+replicas+",", 1)[1:]
	}
	c.expect(http.StatusCreated, http.MethodPatch, oldGroup+"deployments/web?fieldManager=firmware", manifest("extensions/v1beta1", "1"), applyPatch)
	c.expect(http.StatusConflict, http.MethodPatch, deployments+"/web?fieldManager=helm", manifest("apps/v1", "2"), applyPatch)
	c.expect(http.StatusOK, http.MethodPatch, deployments+"/web?fieldManager=helm&force=true", manifest("apps/v1", "2"), applyPatch)
	const scale = `{"kind":"Scale","apiVersion":"extensions/v1beta1","metadata":{"name":"web"},"spec":{"replicas":5}}`
	c.expect(http.StatusConflict, http.MethodPatch, oldGroup+"deployments/web/scale?fieldManager=scaler", scale, applyPatch)
	c.expect(http.StatusOK, http.MethodPatch, oldGroup+"deployments/web/scale?fieldManager=scaler&force=true", scale, applyPatch)
	c.expect(http.StatusConflict, http.MethodPatch, deployments+"/web?fieldManager=helm", manifest("apps/v1", "2"), applyPatch)
	c.has(deployments+"/web", "spec.replicas", "5")
}

func TestWhatIsSwitchedOffIsNotServedAndKeepsItsData(t *testing.T) {
	t.Parallel()
	const jobs, cronJobs = "/apis/batch/v1/namespaces/default/jobs", "/apis/batch/v1/cronjobs"
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)

	job := c.create(jobs, `{"metadata":{"name":"j"},"spec":{"template":{"spec":{"restartPolicy":"Never","containers":[{"name":"a","image":"a"}]}}}}`)
	mentions := func(text string) (paths []string) {
		for _, path := range []string{"/", "/apis", "/apis/batch/v1", "/openapi/v2", "/openapi/v3", "/openapi/v3/apis/batch/v1"} {
			if bytes.Contains(c.read(path).body, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return paths
	}
	c.expect(http.StatusNotFound, http.MethodGet, oldGroup+"deployments", "")
	equal(t, "places that mention the old group", len(mentions("apis/extensions"))+len(mentions("api.extensions"))+len(mentions(`"extensions"`)), 0)
	equal(t, "places that mention jobs", len(mentions(`/jobs"`))+len(mentions(`"jobs"`)), 3)

	c.stop()
	config.RuntimeConfig = map[string]bool{"batch/v1/jobs": false, "apps/v1": false, "apps/v1/statefulsets": true, "extensions/v1beta1/deployments": true, "v1/nodes": false}
	c = start(t, config)
	for _, path := range []string{jobs, jobs + "/j", jobs + "/j/status", jobs + "?watch=true", deployments, oldGroup + "ingresses", nodes, "/api/v1/minions"} {
		c.expect(http.StatusNotFound, http.MethodGet, path, "")
	}
	for _, path := range []string{cronJobs, "/apis/apps/v1/statefulsets", oldGroup + "deployments"} {
		c.read(path)
	}
	equal(t, "places that mention jobs", len(mentions(`/jobs"`))+len(mentions(`"jobs"`)), 0)

	c.stop()
	config.RuntimeConfig = nil
	equal(t, "the job's version", start(t, config).get(jobs+"/j").version(), job.version())
}

func TestAnUnknownSwitchStopsTheStart(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{
		"batch/v9": `"batch/v9" is an unknown version`, "batch/v1/job": "that version has cronjobs, jobs", "apps": "apps/v1", "v1/minions": "unknown resource",
	} {
		_, err := server.Start(t.Context(), server.Config{InMemory: true, RuntimeConfig: map[string]bool{name: false}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
