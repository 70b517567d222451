package coracletest_test

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// This is an ordinary controller-runtime operator, which knows nothing of Coracle.
// It gives each Sensor a ConfigMap with its settings, and powers the sensor down before it goes.

type Sensor struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		IntervalSeconds int `json:"intervalSeconds,omitempty"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	} `json:"status"`
}

type SensorList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Sensor `json:"items"`
}

func (s *Sensor) DeepCopyObject() runtime.Object {
	other := *s
	s.DeepCopyInto(&other.ObjectMeta)
	return &other
}

func (l *SensorList) DeepCopyObject() runtime.Object {
	other := &SensorList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		other.Items = append(other.Items, *l.Items[i].DeepCopyObject().(*Sensor))
	}
	return other
}

func addSensors(scheme *runtime.Scheme) {
	version := schema.GroupVersion{Group: "garden.example", Version: "v1"}
	scheme.AddKnownTypes(version, new(Sensor), new(SensorList))
	metav1.AddToGroupVersion(scheme, version)
}

const powerFinalizer = "garden.example/power-down"

type sensorReconciler struct {
	client.Client
	powerDown func(name string)
}

func (r *sensorReconciler) setUp(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).For(new(Sensor)).Owns(new(corev1.ConfigMap)).Complete(r)
}

func (r *sensorReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	sensor := new(Sensor)
	if err := r.Get(ctx, request.NamespacedName, sensor); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if sensor.DeletionTimestamp != nil {
		r.powerDown(sensor.Name)
		controllerutil.RemoveFinalizer(sensor, powerFinalizer)
		return ctrl.Result{}, client.IgnoreNotFound(r.Update(ctx, sensor))
	}
	if controllerutil.AddFinalizer(sensor, powerFinalizer) {
		return ctrl.Result{}, r.Update(ctx, sensor)
	}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: sensor.Namespace, Name: sensor.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, r, settings, func() error {
		settings.Data = map[string]string{"interval": strconv.Itoa(sensor.Spec.IntervalSeconds)}
		return controllerutil.SetControllerReference(sensor, settings, r.Scheme())
	})
	if err != nil {
		return ctrl.Result{}, err
	}
	sensor.Status.ObservedGeneration = sensor.Generation
	return ctrl.Result{}, r.Status().Update(ctx, sensor)
}
