package controller_test

import (
	"context"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
	"github.com/coracle/coracle/sqlstore"
)

func (f *fixture) createService(name string, selector, own labels.Set) {
	service := &corev1.Service{ObjectMeta: named(name)}
	service.Labels, service.Spec.Selector, service.Spec.Ports = own, selector, []corev1.ServicePort{{Port: 80}}
	must(f.services.Create(f.t.Context(), service))
}

func (f *fixture) createPod(number int, set labels.Set, args ...string) {
	pod := &corev1.Pod{
		ObjectMeta: named(fmt.Sprint("p", number)),
		Spec:       corev1.PodSpec{NodeName: "n1", Containers: []corev1.Container{{Name: "app", Image: "app:1", Args: args}}},
	}
	pod.Labels = set
	must(f.pods.Create(f.t.Context(), pod))
	f.setReady(number, corev1.ConditionTrue)
}

func (f *fixture) setReady(number int, ready corev1.ConditionStatus) {
	controllertest.Check(f.t, f.pods.Status().Edit(f.t.Context(), key(fmt.Sprint("p", number)), func(pod *corev1.Pod) error {
		pod.Status.PodIP = fmt.Sprintf("198.18.%d.%d", number/250, 1+number%250)
		pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
		return nil
	}))
}

func (f *fixture) slicesOf(service string) []*discoveryv1.EndpointSlice {
	return list(f, f.slices, discoveryv1.LabelServiceName+"="+service)
}

// awaitReady waits until the Endpoints and the slices of a Service have so many ready Pods.
func (f *fixture) awaitReady(service string, count int) {
	f.t.Helper()
	f.eventually(fmt.Sprint(service, " has ", count, " ready"), func() bool {
		inSlices, inEndpoints := 0, 0
		for _, slice := range f.slicesOf(service) {
			for _, endpoint := range slice.Endpoints {
				if *endpoint.Conditions.Ready {
					inSlices++
				}
			}
		}
		endpoints, err := f.endpoints.Get(f.t.Context(), key(service))
		if err != nil {
			return false
		}
		for _, subset := range endpoints.Subsets {
			inEndpoints += len(subset.Addresses)
		}
		return inSlices == count && inEndpoints == count && len(f.slicesOf(service)) > 0
	})
}

func TestASliceWithoutItsServicesNameCostsNoEndpointsAtTheNextStart(t *testing.T) {
	f := newFixture(t)
	stop := f.startControllers()
	for _, name := range []string{"web", "other"} {
		f.createService(name, labels.Set{"app": name}, nil)
		f.awaitReady(name, 0)
	}
	stop()
	controllertest.Check(t, f.slices.Edit(t.Context(), resources.KeyOf(f.slicesOf("web")[0]), func(slice *discoveryv1.EndpointSlice) error {
		delete(slice.Labels, discoveryv1.LabelServiceName)
		return nil
	}))
	before := list(f, f.endpoints, "")

	f.startControllers()
	f.awaitReady("web", 0)
	f.eventually("both Services are reconciled", func() bool { return f.reconciles("endpoints") >= 2 })
	if after := list(f, f.endpoints, ""); !reflect.DeepEqual(after, before) {
		t.Errorf("the Endpoints were %v, and are %v", before, after)
	}
}

func TestOnePodsChangeRewritesOneSlice(t *testing.T) {
	f := newFixture(t)
	const pods = 250
	f.startControllers()
	for i := range pods {
		f.createPod(i, labels.Set{"tier": "web", "app": fmt.Sprint(i / 10)})
	}
	f.createService("wide", labels.Set{"tier": "web"}, nil)
	f.createService("narrow", labels.Set{"app": "0"}, nil)
	f.awaitReady("wide", pods)
	f.awaitReady("narrow", 10)
	before := f.slicesOf("wide")

	f.setReady(3, corev1.ConditionFalse)
	f.awaitReady("wide", pods-1)
	f.awaitReady("narrow", 9)
	changed := 0
	for i, slice := range f.slicesOf("wide") {
		if slice.ResourceVersion != before[i].ResourceVersion {
			changed++
		}
	}
	if changed != 1 || len(before) != 3 {
		t.Errorf("%d of %d slices were written", changed, len(before))
	}
}

// It counts allocations, so it does not run in parallel. Decoding a Pod takes one for each of its arguments.
func TestOnePodsChangeDecodesNoOtherPod(t *testing.T) {
	f := newSerialFixture(t)
	const pods, args = 100, 4000
	f.startControllers()
	for i := range pods {
		f.createPod(i, labels.Set{"tier": "web"}, slices.Repeat([]string{"--flag"}, args)...)
	}
	f.createService("wide", labels.Set{"tier": "web"}, nil)
	f.awaitReady("wide", pods)

	written := make(chan struct{}, 16)
	for _, selection := range []sqlstore.Selection{f.endpoints.All(""), f.slices.All("")} {
		defer f.runtime.Store.Follow(selection.Resource, func() { written <- struct{}{} }).Close()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f.setReady(3, corev1.ConditionFalse)
	<-written
	<-written
	runtime.ReadMemStats(&after)
	if allocations := after.Mallocs - before.Mallocs; allocations > pods*args/2 {
		t.Errorf("the change took %d allocations", allocations)
	}
	f.awaitReady("wide", pods-1)
}

func TestEditedSlicesAreRepairedAndFollowTheZoneOfTheirNode(t *testing.T) {
	f := newFixture(t)
	f.startControllers()
	f.createPod(0, labels.Set{"app": "web"})
	f.createService("web", labels.Set{"app": "web"}, nil)
	f.awaitReady("web", 1)
	sound := f.slicesOf("web")[0]
	for name, spoil := range map[string]func(*discoveryv1.EndpointSlice){
		"an address": func(s *discoveryv1.EndpointSlice) {
			s.Endpoints[0].Addresses = append(s.Endpoints[0].Addresses, "198.18.9.9")
		},
		"a condition": func(s *discoveryv1.EndpointSlice) { s.Endpoints[0].Conditions.Terminating = nil },
		"a repeat":    func(s *discoveryv1.EndpointSlice) { s.Endpoints = append(s.Endpoints, s.Endpoints[0]) },
		"a port":      func(s *discoveryv1.EndpointSlice) { s.Ports[0].Port = new(int32(81)) },
		"a label":     func(s *discoveryv1.EndpointSlice) { s.Labels["more"] = "x" },
		"the owner":   func(s *discoveryv1.EndpointSlice) { s.OwnerReferences = nil },
	} {
		controllertest.Check(t, f.slices.Edit(t.Context(), resources.KeyOf(sound), func(slice *discoveryv1.EndpointSlice) error {
			spoil(slice)
			return nil
		}))
		f.eventually(name+" is repaired", func() bool {
			got := must(f.slices.Get(t.Context(), resources.KeyOf(sound)))
			got.ResourceVersion, got.Generation, got.ManagedFields = sound.ResourceVersion, sound.Generation, sound.ManagedFields
			return reflect.DeepEqual(got, sound)
		})
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: labels.Set{corev1.LabelTopologyZone: "attic"}}}
	must(resources.NewClient[*corev1.Node](f.runtime.Registry).Create(t.Context(), node))
	f.eventually("the endpoint has the zone", func() bool { return ptr.Deref(f.slicesOf("web")[0].Endpoints[0].Zone, "") == "attic" })
}

func TestRefusedEndpointsAreReportedAndWrittenOnceTheyAreAllowed(t *testing.T) {
	f := newFixture(t)
	var isAllowed atomic.Bool
	f.addWebhook(admissionv1.Create, "endpoints", func(context.Context) bool { return isAllowed.Load() })
	controllertest.Run(t, f.recorder.Run)
	f.startControllers()
	f.createService("web", labels.Set{"app": "web"}, labels.Set{"guarded": ""})
	f.eventually("the refusals are in one Event", func() bool {
		all := list(f, f.events, "")
		return len(all) == 1 && all[0].Reason == "FailedToCreateEndpoint" && all[0].InvolvedObject.Name == "web" && all[0].Count > 2
	})
	isAllowed.Store(true)
	f.awaitReady("web", 0)
}
