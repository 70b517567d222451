package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestRollbackRestoresATemplateFromItsReplicaSet(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, withOldGroup())
	const image, rollback = "spec.template.spec.containers[0].image", e2e.Deployments + "/web/rollback"
	web := c.Create(e2e.Deployments, e2e.Workload("web", "app:10"))
	c.Expect(http.StatusNotFound, http.MethodPost, rollback, "{}")
	for revision, uid := range map[int]string{
		1: string(web.Metadata.UID), 9: string(web.Metadata.UID), 10: string(web.Metadata.UID), 11: "",
	} {
		name := fmt.Sprint("web-", revision)
		c.Create(e2e.ReplicaSets, e2e.Workload(name, fmt.Sprint("app:", revision)))
		owners := "null"
		if uid != "" {
			owners = `[{"apiVersion":"apps/v1","kind":"Deployment","name":"web","controller":true,"uid":"` + uid + `"}]`
		}
		c.Patch(e2e.ReplicaSets+"/"+name, fmt.Sprintf(`{"metadata":{"labels":{"app":"web"},"ownerReferences":%s,
			"annotations":{"deployment.kubernetes.io/revision":"%d","kubernetes.io/change-cause":"step %[2]d"}},
			"spec":{"template":{"metadata":{"labels":{"pod-template-hash":"h%[2]d"}}}}}`, owners, revision))
	}

	for body, code := range map[string]int{
		`{"rollbackTo":{"revision":11}}`: 404, `{"rollbackTo":{"revision":-1}}`: 422, `{"name":"other"}`: 400, `{"kind":"Scale"}`: 400,
		`{"updatedAnnotations":{"bad key":""}}`: 422, `{"rollbackTo":{"revision":10}}`: 200,
	} {
		c.Expect(code, http.MethodPost, rollback, body)
	}
	c.Expect(http.StatusOK, http.MethodPost, rollback+"?dryRun=All", "{}")
	e2e.Equal(t, "version after all that changes nothing", c.Get(e2e.Deployments+"/web").Version(), web.Version())

	c.Expect(http.StatusOK, http.MethodPost, rollback, "")
	c.ExpectFields(e2e.Deployments+"/web", image, "app:9", "spec.template.metadata.labels", `{"app":"web"}`,
		"metadata.generation", "2", "metadata.annotations.kubernetes.io/change-cause", "step 9")
	c.Expect(http.StatusOK, http.MethodPost, e2e.ExtensionsV1beta1+"deployments/web/rollback",
		`{"kind":"DeploymentRollback","apiVersion":"extensions/v1beta1","name":"web",`+
			`"rollbackTo":{"revision":1},"updatedAnnotations":{"why":"smoke"}}`)
	c.ExpectFields(e2e.Deployments+"/web", image, "app:1", "metadata.annotations.why", "smoke")

	c.Patch(e2e.Deployments+"/web", `{"spec":{"paused":true}}`)
	c.Expect(http.StatusConflict, http.MethodPost, rollback, `{"apiVersion":"apps/v1"}`)
	c.Expect(http.StatusNotFound, http.MethodPost, e2e.Deployments+"/none/rollback", "{}")
}

func TestConcurrentEvictionsStayWithinTheBudget(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{DataDir: t.TempDir()})
	const budgets, count = "/apis/policy/v1/namespaces/default/poddisruptionbudgets", 30
	// Large objects share a budget of memory, which an eviction must not hold while it waits for more.
	enlarge := func(path string, size int) {
		c.Patch(path, `{"metadata":{"annotations":{"a":"`+strings.Repeat("x", size)+`"}}}`)
	}
	c.Create(budgets, `{"metadata":{"name":"web"},"spec":{"minAvailable":27,"selector":{"matchLabels":{"app":"web"}}}}`)
	c.Patch(budgets+"/web/status",
		`{"status":{"observedGeneration":1,"disruptionsAllowed":3,"currentHealthy":30,"desiredHealthy":27,"expectedPods":30}}`)
	enlarge(budgets+"/web", 200<<10)
	for i := range count {
		c.RunPod(fmt.Sprint("p", i), fmt.Sprint("192.0.2.", i+1), 80)
		enlarge(fmt.Sprint(e2e.Pods, "/p", i), 200<<10)
	}
	codes := make(chan int)
	for i := range count {
		go func() {
			codes <- e2e.Must(c.Try(http.MethodPost, fmt.Sprint(e2e.Pods, "/p", i, "/eviction"), e2e.Named(fmt.Sprint("p", i)))).Code
		}()
	}
	tally := map[int]int{}
	for range count {
		tally[<-codes]++
	}
	e2e.Equal(t, "codes", fmt.Sprint(tally), "map[201:3 429:27]")
	for _, pod := range e2e.Must(c.Typed.Core.Pods("default").List(t.Context(), metav1.ListOptions{})).Items {
		e2e.Equal(t, pod.Name+" is marked as disrupted if it is going", len(pod.Status.Conditions) == 2, pod.DeletionTimestamp != nil)
	}
}
