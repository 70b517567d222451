package e2e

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
)

const (
	webEndpoints = "/api/v1/namespaces/default/endpoints/web"
	allSlices    = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices"
	webService   = `{"metadata":{"name":"web","labels":{"tier":"front"}},"spec":{"selector":{"app":"web"},"ports":[{"name":"http","port":80,"targetPort":"http"}]}}`
)

func TestNoAddressOrPortIsGivenOutTwiceEvenAcrossARestart(t *testing.T) {
	t.Parallel()
	// Of the 32 addresses, the first, the last and the server's own are not given out.
	const room = 29
	config := server.Config{
		DataDir: t.TempDir(), ServiceClusterIPRanges: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/27")}, FirstNodePort: 31000, LastNodePort: 31000 + room - 1,
	}
	const body = `{"metadata":{"generateName":"s-"},"spec":{"type":"NodePort","ports":[{"port":80}]}}`
	var c *cluster
	for _, count := range []int{15, room - 15} {
		c = start(t, config)
		var creating sync.WaitGroup
		for range count {
			creating.Go(func() { c.create(services, body) })
		}
		creating.Wait()
		c.stop()
	}
	c = start(t, config)
	c.has(services+"/kubernetes", "spec.clusterIP", "10.1.0.1")
	ips, ports := sets.New[string](), sets.New[int32]()
	all := must(c.typed.core.Services("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.type=NodePort"})).Items
	for _, service := range all {
		ips.Insert(service.Spec.ClusterIP)
		ports.Insert(service.Spec.Ports[0].NodePort)
	}
	equal(t, "addresses", len(ips), room)
	equal(t, "ports", len(ports), room)
	equal(t, "refusal", strings.Contains(c.expect(http.StatusInternalServerError, http.MethodPost, services, body).at("message"), "full"), true)

	c.remove(services + "/" + all[0].Name)
	equal(t, "the address that was freed", c.expect(http.StatusCreated, http.MethodPost, services, body).at("spec.clusterIP"), all[0].Spec.ClusterIP)
	c.remove(services + "/kubernetes")
	c.awaitCode(http.StatusOK, services+"/kubernetes")
}

func TestOnlyOneOfManyGetsTheAddressThatAllAskFor(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{DataDir: t.TempDir()})
	codes := make([]int, 16)
	var creating sync.WaitGroup
	for i := range codes {
		creating.Go(func() {
			codes[i] = must(c.try(http.MethodPost, services, `{"metadata":{"generateName":"s-"},"spec":{"clusterIP":"10.43.0.9","ports":[{"port":80}]}}`)).code
		})
	}
	creating.Wait()
	slices.Sort(codes)
	equal(t, "lowest codes and the highest", [3]int{codes[0], codes[1], codes[15]}, [3]int{201, 422, 422})
}

// runPod creates a pod for the web Service and reports it as ready.
func (c *cluster) runPod(name, ip string, port int) {
	c.t.Helper()
	c.create(pods, fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"app":"web"}},
		"spec":{"nodeName":"board","containers":[{"name":"a","image":"a","ports":[{"name":"http","containerPort":%d}]}]}}`, name, port))
	c.patch(pods+"/"+name+"/status", fmt.Sprintf(`{"status":{"phase":"Running","podIP":%q,"conditions":[{"type":"Ready","status":"True"}]}}`, ip))
}

// awaitBackends waits until the web Service's Endpoints and slices say the same as some lines of "IP:PORT STATE".
func (c *cluster) awaitBackends(want ...string) {
	c.t.Helper()
	eventually(c.t, fmt.Sprint("the backends are ", want), func() bool {
		endpoints, err := c.typed.core.Endpoints("default").Get(c.t.Context(), "web", metav1.GetOptions{})
		var inEndpoints, inSlices []string
		for _, subset := range endpoints.Subsets {
			for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
				inEndpoints = append(inEndpoints, fmt.Sprintf("%s:%d ready=%t", address.IP, subset.Ports[0].Port, i < len(subset.Addresses)))
			}
		}
		found := must(c.typed.slices.EndpointSlices("default").List(c.t.Context(), metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=web"}))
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
	c := start(t, server.Config{})
	c.create(nodes, `{"metadata":{"name":"board","labels":{"topology.kubernetes.io/zone":"roof"}}}`)
	c.create(services, webService)
	c.awaitBackends()
	c.runPod("a", "192.0.2.1", 8080)
	c.runPod("b", "192.0.2.2", 9090)
	c.runPod("local", "127.0.0.1", 8080)
	c.awaitBackends("192.0.2.1:8080 ready=true", "192.0.2.2:9090 ready=true")
	c.has(allSlices, "items[0].endpoints[0].zone", "roof", "items[0].metadata.labels.tier", "front", "items[0].metadata.ownerReferences[0].name", "web")

	c.patch(pods+"/a/status", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
	c.remove(pods + "/b")
	c.awaitBackends("192.0.2.1:8080 ready=false", "192.0.2.2:9090 ready=false terminating")
	c.patch(pods+"/b/status", `{"status":{"phase":"Succeeded"}}`)
	c.patch(services+"/web", `{"spec":{"publishNotReadyAddresses":true}}`)
	c.awaitBackends("192.0.2.1:8080 ready=true")

	c.remove(allSlices)
	c.patch(webEndpoints, `{"subsets":null}`)
	c.awaitBackends("192.0.2.1:8080 ready=true")
	c.patch(pods+"/a", `{"metadata":{"labels":{"app":"other"}}}`)
	c.awaitBackends()
	c.remove(services + "/web")
	c.awaitCode(http.StatusNotFound, webEndpoints)
	c.awaitValue(allSlices, "items", "[]")
}

func TestAChangeToOnePodRewritesOneSlice(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	var want []string
	for i := range 230 {
		c.runPod(fmt.Sprint("p", i), fmt.Sprint("192.0.2.", i+1), 80)
		want = append(want, fmt.Sprintf("192.0.2.%d:80 ready=true", i+1))
	}
	c.create(services, webService)
	c.awaitBackends(want...)
	before := c.get(allSlices)
	equal(t, "slices", len(before.Items), 3)
	c.remove(pods + "/p0?gracePeriodSeconds=0")
	c.awaitBackends(want[1:]...)
	changed := slices.DeleteFunc(c.get(allSlices).Items, func(slice object) bool { return slice.revision() <= before.revision() })
	equal(t, "slices rewritten", len(changed), 1)
}

func TestControllersWriteNothingWhenNothingOfTheirsChanges(t *testing.T) {
	t.Parallel()
	config := server.Config{DataDir: t.TempDir()}
	c := start(t, config)
	c.create(services, webService)
	c.create(services, `{"metadata":{"name":"manual"},"spec":{"ports":[{"port":80}]}}`)
	c.create("/api/v1/namespaces/default/endpoints", `{"metadata":{"name":"manual"},"subsets":[{"addresses":[{"ip":"192.0.2.9"}]}]}`)
	c.runPod("a", "192.0.2.1", 80)
	c.runPod("b", "192.0.2.2", 80)
	c.awaitBackends("192.0.2.1:80 ready=true", "192.0.2.2:80 ready=true")
	// The stock controller says the same in another order, and under its own name.
	c.expect(http.StatusOK, http.MethodPatch, webEndpoints, `[{"op":"move","from":"/subsets/0/addresses/0","path":"/subsets/0/addresses/1"},
		{"op":"replace","path":"/metadata/labels/endpoints.kubernetes.io~1managed-by","value":"endpoint-controller"}]`, headerForms()["json"])
	c.patch(pods+"/a", `{"metadata":{"annotations":{"a":"b"}}}`)
	settled := c.get(nodes).revision()

	c.stop()
	c = start(t, config)
	// Services are taken in order, so the one before has been looked at once this one has its slice.
	last := c.create(services, `{"metadata":{"name":"last"},"spec":{"selector":{"app":"none"},"ports":[{"port":80}]}}`)
	c.awaitValue(allSlices, "items[0].metadata.generateName", "last-")
	if *onPostgres { // its revisions jump at a start, so the writes before the Service cannot be counted
		for _, older := range append(c.get(allSlices).Items[1:], c.get(webEndpoints), c.get(pods+"/a")) {
			equal(t, older.Metadata.Name+" is unchanged", older.revision() <= settled, true)
		}
		settled = last.revision() - 1
	}
	equal(t, "writes, beside the Service, its Endpoints and its slice", c.get(nodes).revision()-settled-3, 0)
}
