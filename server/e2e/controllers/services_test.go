package controllers

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const (
	webEndpoints = "/api/v1/namespaces/default/endpoints/web"
	allSlices    = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
)

func TestNoAddressOrPortIsGivenOutTwiceEvenAcrossARestart(t *testing.T) {
	t.Parallel()
	// Of the 32 addresses, the first, the last and the server's own are not given out.
	const room = 29
	config := server.Config{
		DataDir: t.TempDir(), ServiceClusterIPRanges: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/27")},
		FirstNodePort: 31000, LastNodePort: 31000 + room - 1,
	}
	const body = `{"metadata":{"generateName":"s-"},"spec":{"type":"NodePort","ports":[{"port":80}]}}`
	var c *e2e.Cluster
	for _, count := range []int{15, room - 15} {
		c = e2e.Start(t, config)
		var creating sync.WaitGroup
		for range count {
			creating.Go(func() { c.Create(e2e.Services, body) })
		}
		creating.Wait()
		c.Stop()
	}
	c = e2e.Start(t, config)
	c.ExpectFields(e2e.Services+"/kubernetes", "spec.clusterIP", "10.1.0.1")
	ips, ports := sets.New[string](), sets.New[int32]()
	all := e2e.Must(c.Typed.Core.Services("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.type=NodePort"})).Items
	for _, service := range all {
		ips.Insert(service.Spec.ClusterIP)
		ports.Insert(service.Spec.Ports[0].NodePort)
	}
	e2e.Equal(t, "addresses", len(ips), room)
	e2e.Equal(t, "ports", len(ports), room)
	e2e.Equal(t, "refusal",
		strings.Contains(c.Expect(http.StatusInternalServerError, http.MethodPost, e2e.Services, body).At("message"), "full"), true)

	c.Delete(e2e.Services + "/" + all[0].Name)
	e2e.Equal(t, "the address that was freed", c.Expect(http.StatusCreated, http.MethodPost, e2e.Services, body).At("spec.clusterIP"),
		all[0].Spec.ClusterIP)
	c.Delete(e2e.Services + "/kubernetes")
	c.AwaitCode(http.StatusOK, e2e.Services+"/kubernetes")
}

func TestOnlyOneOfManyGetsTheAddressThatAllAskFor(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{DataDir: t.TempDir()})
	codes := make([]int, 16)
	var creating sync.WaitGroup
	for i := range codes {
		creating.Go(func() {
			codes[i] = e2e.Must(c.Try(http.MethodPost, e2e.Services,
				`{"metadata":{"generateName":"s-"},"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}}`)).Code
		})
	}
	creating.Wait()
	slices.Sort(codes)
	e2e.Equal(t, "lowest codes and the highest", [3]int{codes[0], codes[1], codes[15]}, [3]int{201, 422, 422})
}

// awaitBackends waits until the web Service's Endpoints and slices say the same as some lines of "IP:PORT STATE".
func awaitBackends(c *e2e.Cluster, want ...string) {
	c.T.Helper()
	e2e.Eventually(c.T, fmt.Sprint("the backends are ", want), func() bool {
		endpoints, err := c.Typed.Core.Endpoints("default").Get(c.T.Context(), "web", metav1.GetOptions{})
		var inEndpoints, inSlices []string
		for _, subset := range endpoints.Subsets {
			for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
				inEndpoints = append(inEndpoints,
					fmt.Sprintf("%s:%d ready=%t", address.IP, subset.Ports[0].Port, i < len(subset.Addresses)))
			}
		}
		found := e2e.Must(c.Typed.Slices.EndpointSlices("default").List(c.T.Context(), metav1.ListOptions{
			LabelSelector: "kubernetes.io/service-name=web",
		}))
		for _, slice := range found.Items {
			for _, endpoint := range slice.Endpoints {
				line := fmt.Sprintf("%s:%d ready=%t", endpoint.Addresses[0], *slice.Ports[0].Port, *endpoint.Conditions.Ready)
				if ptr.Deref(endpoint.Conditions.Terminating, false) {
					line += " terminating"
					inEndpoints = append(inEndpoints, line) // only slices show these
				}
				inSlices = append(inSlices, line)
			}
		}
		sorted := func(lines []string) string { return fmt.Sprint(slices.Sorted(slices.Values(lines))) }
		return err == nil && len(found.Items) > 0 && sorted(inEndpoints) == sorted(want) && sorted(inSlices) == sorted(want)
	})
}

func TestEndpointsFollowTheSelectedPods(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, `{"metadata":{"name":"board","labels":{"topology.kubernetes.io/zone":"roof"}}}`)
	c.Create(e2e.Services, e2e.WebService)
	awaitBackends(c)
	c.RunPod("a", "192.0.2.1", 8080)
	c.RunPod("b", "192.0.2.2", 9090)
	c.RunPod("local", "127.0.0.1", 8080)
	awaitBackends(c, "192.0.2.1:8080 ready=true", "192.0.2.2:9090 ready=true")
	c.ExpectFields(allSlices, "items[0].endpoints[0].zone", "roof", "items[0].metadata.labels.tier", "front",
		"items[0].metadata.ownerReferences[0].name", "web")

	c.Patch(e2e.Pods+"/a/status", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
	c.Delete(e2e.Pods + "/b")
	awaitBackends(c, "192.0.2.1:8080 ready=false", "192.0.2.2:9090 ready=false terminating")
	c.Patch(e2e.Pods+"/b/status", `{"status":{"phase":"Succeeded"}}`)
	c.Patch(e2e.Services+"/web", `{"spec":{"publishNotReadyAddresses":true}}`)
	awaitBackends(c, "192.0.2.1:8080 ready=true")

	c.Delete(allSlices)
	c.Patch(webEndpoints, `{"subsets":null}`)
	awaitBackends(c, "192.0.2.1:8080 ready=true")
	c.Patch(e2e.Pods+"/a", `{"metadata":{"labels":{"app":"other"}}}`)
	awaitBackends(c)
	c.Delete(e2e.Services + "/web")
	c.AwaitCode(http.StatusNotFound, webEndpoints)
	c.AwaitValue(allSlices, "items", "[]")
}

func TestAChangeToOnePodRewritesOneSlice(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	var want []string
	for i := range 230 {
		c.RunPod(fmt.Sprint("p", i), fmt.Sprint("192.0.2.", i+1), 80)
		want = append(want, fmt.Sprintf("192.0.2.%d:80 ready=true", i+1))
	}
	c.Create(e2e.Services, e2e.WebService)
	awaitBackends(c, want...)
	before := c.Get(allSlices)
	e2e.Equal(t, "slices", len(before.Items), 3)
	c.Delete(e2e.Pods + "/p0?gracePeriodSeconds=0")
	awaitBackends(c, want[1:]...)
	changed := slices.DeleteFunc(c.Get(allSlices).Items, func(slice e2e.Object) bool { return slice.Revision() <= before.Revision() })
	e2e.Equal(t, "slices rewritten", len(changed), 1)
}

func TestControllersWriteNothingWhenNothingOfTheirsChanges(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.Create(e2e.Services, e2e.WebService)
	c.Create(e2e.Services, `{"metadata":{"name":"manual"},"spec":{"ports":[{"port":80}]}}`)
	c.Create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"manual"},"subsets":[{"addresses":[{"ip":"192.0.2.9"}]}]}`)
	c.RunPod("a", "192.0.2.1", 80)
	c.RunPod("b", "192.0.2.2", 80)
	awaitBackends(c, "192.0.2.1:80 ready=true", "192.0.2.2:80 ready=true")
	// The stock controller says the same in another order, and under its own name.
	c.Expect(http.StatusOK, http.MethodPatch, webEndpoints, `[{"op":"move","from":"/subsets/0/addresses/0","path":"/subsets/0/addresses/1"},
		{"op":"replace","path":"/metadata/labels/endpoints.kubernetes.io~1managed-by","value":"endpoint-controller"}]`,
		e2e.Headers()["json"])
	c.Patch(e2e.Pods+"/a", `{"metadata":{"annotations":{"a":"b"}}}`)
	settled := c.Get(e2e.Nodes).Revision()

	c.Stop()
	c = e2e.Start(t, config)
	// Services are taken in order, so the one before has been looked at once this one has its slice.
	last := c.Create(e2e.Services, `{"metadata":{"name":"last"},"spec":{"selector":{"app":"none"},"ports":[{"port":80}]}}`)
	c.AwaitValue(allSlices, "items[0].metadata.generateName", "last-")
	if *e2e.OnPostgres { // its revisions jump at a start, so the writes before the Service cannot be counted
		for _, older := range append(c.Get(allSlices).Items[1:], c.Get(webEndpoints), c.Get(e2e.Pods+"/a")) {
			e2e.Equal(t, older.Metadata.Name+" is unchanged", older.Revision() <= settled, true)
		}
		settled = last.Revision() - 1
	}
	e2e.Equal(t, "writes, beside the Service, its Endpoints and its slice", c.Get(e2e.Nodes).Revision()-settled-3, 0)
}
