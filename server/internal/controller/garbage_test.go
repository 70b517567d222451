package controller_test

import (
	"bytes"
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/server/internal/controller/controllertest"
	"github.com/coracle/coracle/sqlstore"
)

// createDependents makes an owner with some dependents, which have its name as a label.
func (f *fixture) createDependents(ownerName string, count int) {
	owner := must(f.configMaps.Create(f.t.Context(), &corev1.ConfigMap{ObjectMeta: named(ownerName)}))
	for i := range count {
		dependent := &corev1.ConfigMap{ObjectMeta: named(fmt.Sprint(ownerName, "-", i))}
		dependent.Labels = map[string]string{ownerName: ""}
		dependent.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
		must(f.configMaps.Create(f.t.Context(), dependent))
	}
}

func (f *fixture) deleteOwner(name string) {
	controllertest.Check(f.t, f.configMaps.Delete(f.t.Context(), key(name), new(metav1.DeleteOptions)))
}

func (f *fixture) awaitCollection(ownerName string) {
	f.t.Helper()
	f.eventually("the dependents of "+ownerName+" have gone", func() bool { return len(list(f, f.configMaps, ownerName)) == 0 })
}

func TestAnObjectThatKeepsFailingStopsNoOtherCollection(t *testing.T) {
	f := newFixture(t)
	// The store takes a body that the pipeline cannot decode, so each try at this dependent fails with a plain error.
	f.createDependents("broken", 1)
	record := must(f.runtime.Store.Get(t.Context(), sqlstore.Key{Resource: "configmaps", Namespace: "default", Name: "broken-0"}))
	record.Body = append(bytes.TrimSuffix(record.Body, []byte("}")), `,"data":7}`...)
	must(f.runtime.Store.Commit(t.Context(), sqlstore.Write{Operation: sqlstore.Update, Record: record}))
	f.deleteOwner("broken")
	f.createDependents("early", 3)
	f.deleteOwner("early")

	f.startControllers()
	f.awaitCollection("early")
	f.createDependents("late", 3)
	f.deleteOwner("late")
	f.awaitCollection("late")
	must(f.configMaps.GetMetadata(t.Context(), key("broken-0")))
}

func TestCollectionGoesOnWhileManyDeletesWaitForAWebhook(t *testing.T) {
	f := newFixture(t)
	const guarded = 300 // several times as many as may wait
	var calls atomic.Int32
	resume := make(chan struct{})
	f.addWebhook(admissionv1.Delete, "configmaps", func(ctx context.Context) bool {
		calls.Add(1)
		select {
		case <-resume:
		case <-ctx.Done():
		}
		return true
	})
	f.createDependents("guarded", guarded)
	f.createDependents("free", 3)
	f.startControllers()
	f.deleteOwner("guarded")
	f.eventually("the webhook is called", func() bool { return calls.Load() > 0 })
	f.deleteOwner("free")
	f.awaitCollection("free")
	if waiting := calls.Load(); waiting > guarded/2 {
		t.Errorf("%d deletes waited at once", waiting)
	}
	close(resume)
	f.awaitCollection("guarded")
}
