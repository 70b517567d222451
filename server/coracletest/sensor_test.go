package coracletest_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/coracle/coracle/server/coracletest"
)

func TestTheSensorOperator(t *testing.T) {
	connection := coracletest.Start(t, coracletest.Options{CRDs: []string{"testdata/crds"}})

	ctrl.SetLogger(logr.Discard())
	scheme := runtime.NewScheme()
	addSensors(scheme)
	check(t, clientgoscheme.AddToScheme(scheme))
	manager, err := ctrl.NewManager(connection, ctrl.Options{
		Scheme: scheme, LeaderElection: true, LeaderElectionID: "sensors", LeaderElectionNamespace: "kube-system",
		Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	check(t, err)
	var isPoweredDown atomic.Bool
	check(t, (&sensorReconciler{manager.GetClient(), func(string) { isPoweredDown.Store(true) }}).setUp(manager))
	stopped := make(chan error)
	go func() { stopped <- manager.Start(t.Context()) }()
	t.Cleanup(func() { check(t, <-stopped) })

	api, err := client.New(connection, client.Options{Scheme: scheme})
	check(t, err)
	ctx, key := t.Context(), client.ObjectKey{Namespace: "default", Name: "roof"}
	sensor, settings := &Sensor{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, new(corev1.ConfigMap)
	hasInterval := func(want string) func() bool {
		return func() bool { return api.Get(ctx, key, settings) == nil && settings.Data["interval"] == want }
	}
	setInterval := func(seconds string) error {
		return api.Patch(ctx, sensor, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"intervalSeconds":`+seconds+`}}`)))
	}

	check(t, api.Create(ctx, sensor))
	eventually(t, "the settings have the schema's default", hasInterval("60"))
	check(t, api.Get(ctx, client.ObjectKey{Namespace: "kube-system", Name: "sensors"}, new(coordinationv1.Lease)))

	if err := setInterval("25"); !apierrors.IsInvalid(err) {
		t.Fatalf("breaking the schema's rule gave %v", err)
	}
	check(t, setInterval("30"))
	eventually(t, "the status follows", func() bool { return api.Get(ctx, key, sensor) == nil && sensor.Status.ObservedGeneration == 2 })
	check(t, api.Delete(ctx, settings))
	eventually(t, "the settings are made again", hasInterval("30"))

	check(t, api.Delete(ctx, sensor))
	eventually(t, "the settings are collected", func() bool { return apierrors.IsNotFound(api.Get(ctx, key, settings)) })
	if err := api.Get(ctx, key, sensor); !apierrors.IsNotFound(err) || !isPoweredDown.Load() {
		t.Errorf("the sensor gives %v, and powered down is %v", err, isPoweredDown.Load())
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}
