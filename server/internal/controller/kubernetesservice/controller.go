// Package kubernetesservice keeps the Service default/kubernetes, which kubelets and charts expect.
package kubernetesservice

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

const name = "kubernetes"

// Spec is what differs from one cluster's Service to another's.
type Spec struct {
	ClusterIP  netip.Addr
	TargetPort int32
}

// New returns the controller, which creates the Service again whenever it is deleted.
func New(rt *reconcile.Runtime, spec Spec) reconcile.Runner {
	service := resources.NewClient[*corev1.Service](rt.Registry).All(metav1.NamespaceDefault)
	service.Name = name
	return reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name: "kubernetes-service",
		Reconcile: func(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
			return reconcile.Result{}, Create(ctx, rt.Registry, spec)
		},
		Sources: []reconcile.Source[reconcile.Singleton]{reconcile.WatchAll(cache.NewTable(rt.Registry.Cache(), cache.Revisions(service)))},
	})
}

// Create creates the Service if it is missing, and Services are served.
func Create(ctx context.Context, registry *resources.Registry, spec Spec) error {
	services := resources.NewClient[*corev1.Service](registry)
	if !services.IsServed() {
		return nil
	}
	return services.CreateIfMissing(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: name, Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: spec.ClusterIP.String(),
			Ports:     []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(spec.TargetPort)}},
		},
	})
}
