package controller_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
	"github.com/coracle/coracle/server/internal/controller/kubernetesservice"
	"github.com/coracle/coracle/server/internal/events"
	"github.com/coracle/coracle/server/internal/reconcile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a control plane without HTTP.
type fixture struct {
	t          *testing.T
	runtime    *reconcile.Runtime
	recorder   *events.Recorder
	configMaps resources.Client[*corev1.ConfigMap]
	pods       resources.Client[*corev1.Pod]
	services   resources.Client[*corev1.Service]
	endpoints  resources.Client[*corev1.Endpoints]
	slices     resources.Client[*discoveryv1.EndpointSlice]
	events     resources.Client[*corev1.Event]
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newSerialFixture(t)
}

func newSerialFixture(t *testing.T) *fixture {
	rt := controllertest.NewRuntime(t)
	return &fixture{
		t: t, runtime: rt, recorder: events.NewRecorder(rt),
		configMaps: resources.NewClient[*corev1.ConfigMap](rt.Registry),
		pods:       resources.NewClient[*corev1.Pod](rt.Registry),
		services:   resources.NewClient[*corev1.Service](rt.Registry),
		endpoints:  resources.NewClient[*corev1.Endpoints](rt.Registry),
		slices:     resources.NewClient[*discoveryv1.EndpointSlice](rt.Registry),
		events:     resources.NewClient[*corev1.Event](rt.Registry),
	}
}

// startControllers runs them all, as a start of the server does.
func (f *fixture) startControllers() (stop func()) {
	f.runtime.Metrics = prometheus.NewRegistry()
	set := controller.NewSet(f.runtime, f.recorder, controller.Config{
		EventTTL: time.Hour, KubernetesService: kubernetesservice.Spec{ClusterIP: netip.MustParseAddr("10.43.0.1"), TargetPort: 6443},
	})
	controllertest.Check(f.t, set.CreateStandardObjects(f.t.Context()))
	return controllertest.Run(f.t, set.Run)
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.t.Helper()
	controllertest.Eventually(f.t, what, holds)
}

// reconciles returns how many keys a controller has finished with.
func (f *fixture) reconciles(name string) uint64 {
	for _, family := range must(f.runtime.Metrics.(prometheus.Gatherer).Gather()) {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "coracle_controller_reconcile_duration_seconds" && metric.GetLabel()[0].GetValue() == name {
				return metric.GetHistogram().GetSampleCount()
			}
		}
	}
	return 0
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "default", Name: name} }

func key(name string) resources.Key { return resources.Key{Namespace: "default", Name: name} }

func list[T resources.Object](f *fixture, client resources.Client[T], selector string) (all []T) {
	selection := client.All("default")
	selection.Labels = must(labels.Parse(selector))
	controllertest.Check(f.t, client.Each(f.t.Context(), selection, func(obj T) error {
		all = append(all, obj)
		return nil
	}))
	return all
}

// addWebhook has decide allow or deny each write that a rule names, of the objects with the label "guarded".
func (f *fixture) addWebhook(operation admissionv1.OperationType, resource string, decide func(context.Context) bool) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review reviewv1.AdmissionReview
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			review.Response = &reviewv1.AdmissionResponse{UID: review.Request.UID, Allowed: decide(r.Context())}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(review)
		}
	}))
	f.t.Cleanup(server.Close)
	must(resources.NewClient[*admissionv1.ValidatingWebhookConfiguration](f.runtime.Registry).Create(f.t.Context(),
		&admissionv1.ValidatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: "guard"},
			Webhooks: []admissionv1.ValidatingWebhook{{
				Name: "guard.example.com", AdmissionReviewVersions: []string{"v1"},
				SideEffects: new(admissionv1.SideEffectClassNone), TimeoutSeconds: new(int32(30)),
				ClientConfig: admissionv1.WebhookClientConfig{
					URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
				},
				ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"guarded": ""}},
				Rules: []admissionv1.RuleWithOperations{{
					Operations: []admissionv1.OperationType{operation},
					Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: []string{resource}},
				}},
			}},
		}))
}
