package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
)

func TestRollbackRestoresATemplateFromItsReplicaSet(t *testing.T) {
	t.Parallel()
	c := start(t, withOldGroup())
	const image, rollback = "spec.template.spec.containers[0].image", deployments + "/web/rollback"
	web := c.create(deployments, workload("web", "app:10"))
	c.expect(http.StatusNotFound, http.MethodPost, rollback, "{}")
	for revision, uid := range map[int]string{1: string(web.Metadata.UID), 9: string(web.Metadata.UID), 10: string(web.Metadata.UID), 11: ""} {
		name := fmt.Sprint("web-", revision)
		c.create(replicaSets, workload(name, fmt.Sprint("app:", revision)))
		owners := "null"
		if uid != "" {
			owners = `[{"apiVersion":"apps/v1","kind":"Deployment","name":"web","controller":true,"uid":"` + uid + `"}]`
		}
		c.patch(replicaSets+"/"+name, fmt.Sprintf(`{"metadata":{"labels":{"app":"web"},"ownerReferences":%s,
			"annotations":{"deployment.kubernetes.io/revision":"%d","kubernetes.io/change-cause":"step %[2]d"}},
			"spec":{"template":{"metadata":{"labels":{"pod-template-hash":"h%[2]d"}}}}}`, owners, revision))
	}

	for body, code := range map[string]int{
		`{"rollbackTo":{"revision":11}}`: 404, `{"rollbackTo":{"revision":-1}}`: 422, `{"name":"other"}`: 400, `{"kind":"Scale"}`: 400,
		`{"updatedAnnotations":{"bad key":""}}`: 422, `{"rollbackTo":{"revision":10}}`: 200,
	} {
		c.expect(code, http.MethodPost, rollback, body)
	}
	c.expect(http.StatusOK, http.MethodPost, rollback+"?dryRun=All", "{}")
	equal(t, "version after all that changes nothing", c.get(deployments+"/web").version(), web.version())

	c.expect(http.StatusOK, http.MethodPost, rollback, "")
	c.has(deployments+"/web", image, "app:9", "spec.template.metadata.labels", `{"app":"web"}`,
		"metadata.generation", "2", "metadata.annotations.kubernetes.io/change-cause", "step 9")
	c.expect(http.StatusOK, http.MethodPost, oldGroup+"deployments/web/rollback",
		`{"kind":"DeploymentRollback","apiVersion":"extensions/v1beta1","name":"web","rollbackTo":{"revision":1},"updatedAnnotations":{"why":"smoke"}}`)
	c.has(deployments+"/web", image, "app:1", "metadata.annotations.why", "smoke")

	c.patch(deployments+"/web", `{"spec":{"paused":true}}`)
	c.expect(http.StatusConflict, http.MethodPost, rollback, `{"apiVersion":"apps/v1"}`)
	c.expect(http.StatusNotFound, http.MethodPost, deployments+"/none/rollback", "{}")
}

func TestConcurrentEvictionsStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{DataDir: t.TempDir()})
	const budgets, count = "/apis/policy/v1/namespaces/default/poddisruptionbudgets", 30
	// Large objects share a budget of memory, which an eviction must not hold while it waits for more.
	enlarge := func(path string, size int) {
		c.patch(path, `{"metadata":{"annotations":{"a":"`+strings.Repeat("x", size)+`"}}}`)
	}
	c.create(budgets, `{"metadata":{"name":"web"},"spec":{"minAvailable":27,"selector":{"matchLabels":{"app":"web"}}}}`)
	c.patch(budgets+"/web/status", `{"status":{"observedGeneration":1,"disruptionsAllowed":3,"currentHealthy":30,"desiredHealthy":27,"expectedPods":30}}`)
	enlarge(budgets+"/web", 200<<10)
	for i := range count {
		c.runPod(fmt.Sprint("p", i), fmt.Sprint("192.0.2.", i+1), 80)
		enlarge(fmt.Sprint(pods, "/p", i), 200<<10)
	}
	codes := make(chan int)
	for i := range count {
		go func() {
			codes <- must(c.try(http.MethodPost, fmt.Sprint(pods, "/p", i, "/eviction"), named(fmt.Sprint("p", i)))).code
		}()
	}
	tally := map[int]int{}
	for range count {
		tally[<-codes]++
	}
	equal(t, "codes", fmt.Sprint(tally), "map[201:3 429:27]")
	for _, pod := range must(c.typed.core.Pods("default").List(t.Context(), metav1.ListOptions{})).Items {
		equal(t, pod.Name+" is marked as disrupted if it is going", len(pod.Status.Conditions) == 2, pod.DeletionTimestamp != nil)
	}
}
