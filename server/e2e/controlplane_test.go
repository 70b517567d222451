//go:build interop

package e2e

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
)

// as returns another program with the same server and home.
func (p stockProgram) as(name string) stockProgram {
	p.name = name
	return p
}

// keepRunning starts a component, and shows the end of its log if the test fails.
func (p stockProgram) keepRunning(args string) {
	ctx, stop := context.WithCancel(p.t.Context())
	command := exec.CommandContext(ctx, p.name, append(strings.Fields(args), "--kubeconfig", p.kubeconfig, "--secure-port=0", "--leader-elect=false")...)
	var log bytes.Buffer
	command.Stderr = &log
	check(p.t, command.Start())
	p.t.Cleanup(func() {
		stop()
		if _ = command.Wait(); p.t.Failed() { // it was killed
			p.t.Logf("%s:\n%s", p.name, log.Bytes()[max(log.Len()-4000, 0):])
		}
	})
}

// actAsKubelet reports each bound pod as running, and lets each deleted one go, until the test ends.
func (c *cluster) actAsKubelet() {
	ctx, stop := context.WithCancel(c.t.Context())
	changes := must(c.typed.core.Pods("default").Watch(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName!="}))
	done := make(chan struct{})
	c.t.Cleanup(func() { stop(); <-done })
	go func() {
		defer close(done)
		started := 0
		for change := range changes.ResultChan() {
			// A pod may have gone already, so the answers do not matter.
			if pod, ok := change.Object.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
				_ = c.typed.core.Pods("default").Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
			} else if ok && pod.Status.Phase == corev1.PodPending {
				started++
				status := fmt.Sprintf(`{"status":{"phase":"Running","podIP":"192.0.2.%d","conditions":[{"type":"Ready","status":"True"}]}}`, started)
				_, _ = c.typed.core.Pods("default").Patch(ctx, pod.Name, "application/strategic-merge-patch+json", []byte(status), metav1.PatchOptions{}, "status")
			}
		}
	}()
}

func (p stockProgram) addNode(name string) {
	p.run(0, "create -f -", `{"apiVersion":"v1","kind":"Node","metadata":{"name":"`+name+`"},
		"status":{"capacity":{"cpu":"4","memory":"1Gi","pods":"110"},"conditions":[{"type":"Ready","status":"True"}]}}`, "created")
	p.run(0, "taint node "+name+" node.kubernetes.io/not-ready:NoSchedule-", "", "untainted")
}

func startControlPlane(t *testing.T, controllers string) stockProgram {
	k := stockProgram{build(t).serve(t, nil, "--data-dir", t.TempDir()), "kubectl", t.TempDir()}
	k.as("kube-controller-manager").keepRunning("--controllers=" + controllers)
	k.as("kube-scheduler").keepRunning("--feature-gates=DynamicResourceAllocation=false")
	k.addNode("a")
	return k
}

func TestInteropDeploymentToBoundPods(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t, "deployment,replicaset,daemonset,statefulset,job,cronjob,disruption")
	k.run(0, "create deployment web --image app:1 --replicas 2", "", "created")
	k.awaitValue(pods, "items[1].spec.nodeName", "a")
	k.run(0, "get pods -o wide", "", `(web-\S+ +0/1 +Pending [^\n]* a .*){2}`)
	k.run(0, "describe node a", "", `Non-terminated Pods: +\(2 in total\)`)
	eventually(t, "the scheduler's events show", func() bool { return strings.Contains(string(k.read("/api/v1/events").body), `"Scheduled"`) })

	k.actAsKubelet()
	k.run(0, "rollout status deployment web", "", "successfully rolled out")
	k.run(0, "scale deployment web --current-replicas 2 --replicas 3", "", "scaled")
	k.run(0, "set image deployment web *=app:2", "", "updated")
	k.run(0, "rollout status deployment web", "", "successfully rolled out")
	k.run(0, "rollout history deployment web", "", `1 +<none>\n2 +<none>`)
	k.run(0, "rollout undo deployment web", "", "rolled back")
	k.run(0, "rollout status deployment web", "", "successfully rolled out")
	k.run(0, "get deployment web -o wide", "", `3/3 .* app:1`)
	k.expect(http.StatusOK, http.MethodPost, deployments+"/web/rollback", "{}")
	k.run(0, "rollout status deployment web", "", "successfully rolled out")
	k.run(0, "get deployment web -o wide", "", `3/3 .* app:2`)
	k.run(0, "describe deployment web", "", `NewReplicaSet: +web-\S+ \(3/3`)

	k.run(0, "create pdb web --selector app=web --min-available 3", "", "created")
	k.run(0, "wait pdb/web --for jsonpath={.status.currentHealthy}=3", "", "met")
	k.addNode("b")
	k.run(1, "drain a --timeout 1s", "", "disruption budget")
	k.run(0, `patch pdb web -p {"spec":{"minAvailable":1}}`, "", "patched")
	k.run(0, "wait pdb/web --for jsonpath={.status.disruptionsAllowed}=2", "", "met")
	k.run(0, "drain a", "", "node/a drained")
	k.run(0, "rollout status deployment web", "", "successfully rolled out")
	k.run(0, "get pods -o jsonpath={..nodeName}", "", "^b b b$")

	scaled := `{"apiVersion":"apps/v1","kind":"Deployment","metadata":{"name":"web"},"spec":{"replicas":1}}`
	k.run(1, "apply --server-side -f -", scaled, `conflict with "kubectl" with subresource "scale"`)
	k.run(0, "apply --server-side --force-conflicts -f -", scaled, "serverside-applied")
	k.run(0, "autoscale deployment web --max 5", "", "autoscaled")
	k.run(0, "get all", "", `pod/web-.*service/kubernetes.*deployment.apps/web.*replicaset.apps/web-.*horizontalpodautoscaler.autoscaling/web`)
	k.run(0, "delete deployment web --cascade=foreground", "", "deleted")
	k.run(0, "get pods,replicasets", "", "No resources found")
}

func TestInteropBuiltInAndStockControllersDoNotFight(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t, "deployment,replicaset,endpoint,endpointslice,garbagecollector,serviceaccount,pvc-protection,pv-protection")
	k.actAsKubelet()
	k.run(0, "create deployment web --image app:1 --replicas 4", "", "created")
	k.run(0, "rollout status deployment web", "", "successfully rolled out")
	k.run(0, "expose deployment web --port 80", "", "exposed")
	k.awaitValue(webEndpoints, "metadata.labels.endpoints.kubernetes.io/managed-by", "endpoint-controller")
	k.awaitValue(allSlices+"?labelSelector=endpointslice.kubernetes.io/managed-by!%3Dcoracle", "items[0].endpoints[3].conditions.ready", "true")
	k.run(0, "describe service web", "", `Endpoints: +192\.0\.2\.`)

	// Each round takes both through a change. A fight would add writes for as long as it lasts.
	const rounds = 5
	from := k.get(nodes).version()
	for round := range rounds {
		k.patch(services+"/web", fmt.Sprintf(`{"metadata":{"labels":{"round":"%d"}}}`, round))
		k.awaitValue(allSlices+fmt.Sprint("?labelSelector=round%3D", round), "items[1].addressType", "IPv4")
		k.awaitValue(webEndpoints, "metadata.labels.round", fmt.Sprint(round))
	}
	writes := k.watchHTTP("/api/v1/endpoints?watch=true&resourceVersion=" + from)
	k.run(0, "delete service,deployment web", "", "deleted")
	count := 0
	for change := must(writes.next()); change.Type != "DELETED"; change = must(writes.next()) {
		count++
	}
	if count > 2*rounds {
		t.Errorf("%d writes to the Endpoints in %d rounds", count, rounds)
	}
	for _, path := range []string{pods, replicaSets, allSlices} {
		k.awaitValue(path, "items", "[]")
	}
}

func TestInteropHelm(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t, "deployment,replicaset")
	k.actAsKubelet()
	helm, chart := k.as("helm"), filepath.Join(t.TempDir(), "web")
	helm.run(0, "create "+chart, "", "Creating")
	check(t, os.RemoveAll(filepath.Join(chart, "templates", "tests")))
	helm.run(0, "install web "+chart+" --wait --set image.repository=app,image.tag=1,ingress.enabled=true", "", "STATUS: deployed")
	k.run(0, "get deployment,service,ingress,serviceaccount web -o name", "", `deployment.apps/web\nservice/web\ningress.networking.k8s.io/web\nserviceaccount/web`)
	address := k.read(services + "/web").at("spec.clusterIP")

	helm.run(0, "upgrade web "+chart+" --wait --set image.repository=app,image.tag=2,service.type=NodePort,autoscaling.enabled=true", "", "REVISION: 2")
	k.has(deployments+"/web", "spec.template.spec.containers[0].image", "app:2")
	k.has(services+"/web", "spec.clusterIP", address, "spec.type", "NodePort")
	k.run(0, "get hpa,ingress -o name", "", `^horizontalpodautoscaler.autoscaling/web\n$`)

	helm.run(0, "rollback web 1 --wait", "", "success")
	k.has(deployments+"/web", "spec.template.spec.containers[0].image", "app:1")
	k.has(services+"/web", "spec.type", "ClusterIP", "spec.ports[0].nodePort", "")
	helm.run(0, "history web", "", `3 .*deployed .*Rollback to 1`)

	helm.run(0, "uninstall web --wait", "", "uninstalled")
	k.awaitValue(pods, "items", "[]")
	k.run(0, "get deployments,replicasets,services,endpoints,endpointslices,secrets,ingresses -o name", "", `^service/kubernetes\n$`)
}
