package controller_test

import (
	"context"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
)

func TestANamespaceThatWaitsHasItsContentDeletedOnce(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	var deletes atomic.Int32
	f.addWebhook(admissionv1.Delete, "configmaps", func(context.Context) bool {
		deletes.Add(1)
		return true
	})
	namespaces := resources.NewClient[*corev1.Namespace](f.runtime.Registry)
	waiting, empty := resources.Key{Name: "waiting"}, resources.Key{Name: "empty"}
	for _, namespace := range []resources.Key{waiting, empty} {
		must(namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace.Name}}))
	}
	held := must(f.configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
		Namespace: waiting.Name, Name: "held", Labels: map[string]string{"guarded": ""}, Finalizers: []string{"example.com/hold"},
	}}))
	awaitRemoval := func(namespace resources.Key) {
		f.eventually(namespace.Name+" has gone", func() bool {
			_, err := namespaces.Get(ctx, namespace)
			return apierrors.IsNotFound(err)
		})
	}
	f.startControllers()

	// The controller has read its table, and queued what was in it, once it has removed a namespace.
	first := must(namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "first"}}))
	controllertest.Check(t, namespaces.Delete(ctx, resources.KeyOf(first), new(metav1.DeleteOptions)))
	awaitRemoval(resources.KeyOf(first))

	controllertest.Check(t, namespaces.Delete(ctx, waiting, new(metav1.DeleteOptions)))
	f.eventually("the status says what remains", func() bool { return len(must(namespaces.Get(ctx, waiting)).Status.Conditions) > 0 })
	controllertest.Check(t, namespaces.Delete(ctx, empty, new(metav1.DeleteOptions)))
	awaitRemoval(empty) // so the controller has heard of that status
	controllertest.Check(t, f.configMaps.EditUID(ctx, resources.KeyOf(held), held.UID, func(c *corev1.ConfigMap) { c.Finalizers = nil }))
	awaitRemoval(waiting)
	if got := deletes.Load(); got != 1 {
		t.Errorf("the object was deleted %d times", got)
	}
}
