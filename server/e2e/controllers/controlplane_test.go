//go:build interop

package controllers

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/e2e"
)

// otherProgram returns another program with the same server and home.
func otherProgram(p e2e.StockProgram, name string) e2e.StockProgram {
	p.Name = name
	return p
}

// keepRunning starts a component, and shows the end of its log if the test fails.
func keepRunning(p e2e.StockProgram, args string) {
	ctx, stop := context.WithCancel(p.T.Context())
	command := exec.CommandContext(ctx, p.Name,
		append(strings.Fields(args), "--kubeconfig", p.Kubeconfig, "--secure-port=0", "--leader-elect=false")...)
	var log bytes.Buffer
	command.Stderr = &log
	e2e.Check(p.T, command.Start())
	p.T.Cleanup(func() {
		stop()
		_ = command.Wait() // it was killed
		if p.T.Failed() {
			p.T.Logf("%s:\n%s", p.Name, log.Bytes()[max(log.Len()-4000, 0):])
		}
	})
}

// actAsKubelet reports each bound pod as running, and lets each deleted one go, until the test ends.
func actAsKubelet(c *e2e.Cluster) {
	ctx, stop := context.WithCancel(c.T.Context())
	changes := e2e.Must(c.Typed.Core.Pods("default").Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="}))
	done := make(chan struct{})
	c.T.Cleanup(func() { stop(); <-done })
	go func() {
		defer close(done)
		started := 0
		for change := range changes.ResultChan() {
			// A pod may have gone already, so the answers do not matter.
			if pod, ok := change.Object.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
				_ = c.Typed.Core.Pods("default").Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
			} else if ok && pod.Status.Phase == corev1.PodPending {
				started++
				status := fmt.Sprintf(`{"status":{"phase":"Running","podIP":"192.0.2.%d","conditions":[{"type":"Ready","status":"True"}]}}`,
					started)
				_, _ = c.Typed.Core.Pods("default").Patch(ctx, pod.Name, "application/strategic-merge-patch+json",
					[]byte(status), metav1.PatchOptions{}, "status")
			}
		}
	}()
}

func addNode(p e2e.StockProgram, name string) {
	p.Run(0, "create -f -", `{"apiVersion":"v1","kind":"Node","metadata":{"name":"`+name+`"},
		"status":{"capacity":{"cpu":"4","memory":"1Gi","pods":"110"},"conditions":[{"type":"Ready","status":"True"}]}}`, "created")
	p.Run(0, "taint node "+name+" node.kubernetes.io/not-ready:NoSchedule-", "", "untainted")
}

func startControlPlane(t *testing.T, controllers string) e2e.StockProgram {
	k := e2e.StockProgram{Process: e2e.Build(t).Serve(t, nil, "--data-dir", t.TempDir()), Name: "kubectl", Home: t.TempDir()}
	keepRunning(otherProgram(k, "kube-controller-manager"), "--controllers="+controllers)
	keepRunning(otherProgram(k, "kube-scheduler"), "--feature-gates=DynamicResourceAllocation=false")
	addNode(k, "a")
	return k
}

func TestInteropDeploymentToBoundPods(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t, "deployment,replicaset,daemonset,statefulset,job,cronjob,disruption")
	k.Run(0, "create deployment web --image app:1 --replicas 2", "", "created")
	k.AwaitValue(e2e.Pods, "items[1].spec.nodeName", "a")
	k.Run(0, "get pods -o wide", "", `(web-\S+ +0/1 +Pending [^\n]* a .*){2}`)
	k.Run(0, "describe node a", "", `Non-terminated Pods: +\(2 in total\)`)
	e2e.Eventually(t, "the scheduler's events show", func() bool {
		return strings.Contains(string(k.Read("/api/v1/events").Body), `"Scheduled"`)
	})

	actAsKubelet(k.Cluster)
	k.Run(0, "rollout status deployment web", "", "successfully rolled out")
	k.Run(0, "scale deployment web --current-replicas 2 --replicas 3", "", "scaled")
	k.Run(0, "set image deployment web *=app:2", "", "updated")
	k.Run(0, "rollout status deployment web", "", "successfully rolled out")
	k.Run(0, "rollout history deployment web", "", `1 +<none>\n2 +<none>`)
	k.Run(0, "rollout undo deployment web", "", "rolled back")
	k.Run(0, "rollout status deployment web", "", "successfully rolled out")
	k.Run(0, "get deployment web -o wide", "", `3/3 .* app:1`)
	k.Expect(http.StatusOK, http.MethodPost, e2e.Deployments+"/web/rollback", "{}")
	k.Run(0, "rollout status deployment web", "", "successfully rolled out")
	k.Run(0, "get deployment web -o wide", "", `3/3 .* app:2`)
	k.Run(0, "describe deployment web", "", `NewReplicaSet: +web-\S+ \(3/3`)

	k.Run(0, "create pdb web --selector app=web --min-available 3", "", "created")
	k.Run(0, "wait pdb/web --for jsonpath={.status.currentHealthy}=3", "", "met")
	addNode(k, "b")
	k.Run(1, "drain a --timeout 1s", "", "disruption budget")
	k.Run(0, `patch pdb web -p {"spec":{"minAvailable":1}}`, "", "patched")
	k.Run(0, "wait pdb/web --for jsonpath={.status.disruptionsAllowed}=2", "", "met")
	k.Run(0, "drain a", "", "node/a drained")
	k.Run(0, "rollout status deployment web", "", "successfully rolled out")
	k.Run(0, "get pods -o jsonpath={..nodeName}", "", "^b b b$")

	scaled := `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":1}}`
	k.Run(1, "apply --server-side -f -", scaled, `conflict with "kubectl" with subresource "scale"`)
	k.Run(0, "apply --server-side --force-conflicts -f -", scaled, "serverside-applied")
	k.Run(0, "autoscale deployment web --max 5", "", "autoscaled")
	k.Run(0, "get all", "",
		`pod/web-.*service/kubernetes.*deployment.apps/web.*replicaset.apps/web-.*horizontalpodautoscaler.autoscaling/web`)
	k.Run(0, "delete deployment web --cascade=foreground", "", "deleted")
	k.Run(0, "get pods,replicasets", "", "No resources found")
}

func TestInteropBuiltInAndStockControllersDoNotFight(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t, "deployment,replicaset,endpoint,endpointslice,garbagecollector,serviceaccount,pvc-protection,pv-protection")
	actAsKubelet(k.Cluster)
	k.Run(0, "create deployment web --image app:1 --replicas 4", "", "created")
	k.Run(0, "rollout status deployment web", "", "successfully rolled out")
	k.Run(0, "expose deployment web --port 80", "", "exposed")
	k.AwaitValue(webEndpoints, "metadata.labels.endpoints.kubernetes.io/managed-by", "endpoint-controller")
	k.AwaitValue(allSlices+"?labelSelector=endpointslice.kubernetes.io/managed-by!%3Dcoracle",
		"items[0].endpoints[3].conditions.ready", "true")
	k.Run(0, "describe service web", "", `Endpoints: +192\.0\.2\.`)

	// Each round takes both through a change. If the two controllers disagreed, they would keep writing.
	const rounds = 5
	from := k.Get(e2e.Nodes).Version()
	for round := range rounds {
		k.Patch(e2e.Services+"/web", fmt.Sprintf(`{"metadata":{"labels":{"round":"%d"}}}`, round))
		k.AwaitValue(allSlices+fmt.Sprint("?labelSelector=round%3D", round), "items[1].addressType", "IPv4")
		k.AwaitValue(webEndpoints, "metadata.labels.round", fmt.Sprint(round))
	}
	writes := k.WatchHTTP("/api/v1/endpoints?watch=true&resourceVersion=" + from)
	k.Run(0, "delete service,deployment web", "", "deleted")
	count := 0
	for change := e2e.Must(writes.Next()); change.Type != "DELETED"; change = e2e.Must(writes.Next()) {
		count++
	}
	if count > 2*rounds {
		t.Errorf("%d writes to the Endpoints in %d rounds", count, rounds)
	}
	for _, path := range []string{e2e.Pods, e2e.ReplicaSets, allSlices} {
		k.AwaitValue(path, "items", "[]")
	}
}

func TestInteropHelm(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t, "deployment,replicaset")
	actAsKubelet(k.Cluster)
	helm, chart := otherProgram(k, "helm"), filepath.Join(t.TempDir(), "web")
	helm.Run(0, "create "+chart, "", "Creating")
	e2e.Check(t, os.RemoveAll(filepath.Join(chart, "templates", "tests")))
	helm.Run(0, "install web "+chart+" --wait --set image.repository=app,image.tag=1,ingress.enabled=true", "", "STATUS: deployed")
	k.Run(0, "get deployment,service,ingress,serviceaccount web -o name", "",
		`deployment.apps/web\nservice/web\ningress.networking.k8s.io/web\nserviceaccount/web`)
	address := k.Read(e2e.Services + "/web").At("spec.clusterIP")

	helm.Run(0, "upgrade web "+chart+" --wait --set image.repository=app,image.tag=2,service.type=NodePort,autoscaling.enabled=true",
		"", "REVISION: 2")
	k.ExpectFields(e2e.Deployments+"/web", "spec.template.spec.containers[0].image", "app:2")
	k.ExpectFields(e2e.Services+"/web", "spec.clusterIP", address, "spec.type", "NodePort")
	k.Run(0, "get hpa,ingress -o name", "", `^horizontalpodautoscaler.autoscaling/web\n$`)

	helm.Run(0, "rollback web 1 --wait", "", "success")
	k.ExpectFields(e2e.Deployments+"/web", "spec.template.spec.containers[0].image", "app:1")
	k.ExpectFields(e2e.Services+"/web", "spec.type", "ClusterIP", "spec.ports[0].nodePort", "")
	helm.Run(0, "history web", "", `3 .*deployed .*Rollback to 1`)

	helm.Run(0, "uninstall web --wait", "", "uninstalled")
	k.AwaitValue(e2e.Pods, "items", "[]")
	k.Run(0, "get deployments,replicasets,services,endpoints,endpointslices,secrets,ingresses -o name", "", `^service/kubernetes\n$`)
}
