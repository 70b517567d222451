package controller_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
)

func TestRepeatsOfAnEventAreMergedAndAFloodIsCutOff(t *testing.T) {
	f := newFixture(t)
	about := must(f.configMaps.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named("a")}))
	recorder := f.recorder.For("test")
	for range 1000 {
		recorder.Warning(about, "Failed", "it %s", "failed")
	}
	controllertest.Run(t, f.recorder.Run)
	f.eventually("the Event is written", func() bool { return len(list(f, f.events, "")) > 0 })
	all := list(f, f.events, "")
	if e := all[0]; len(all) != 1 || e.Count != 25 || e.Message != "it failed" ||
		e.InvolvedObject.Kind != "ConfigMap" || e.Source.Component != "test" {
		t.Errorf("got %v", all)
	}
}

func TestAnEventThatHasExpiredComesBackWithItsCount(t *testing.T) {
	f := newFixture(t)
	controllertest.Run(t, f.recorder.Run)
	about := must(resources.NewClient[*corev1.Namespace](f.runtime.Registry).Get(t.Context(), resources.Key{Name: "kube-system"}))
	for count := range int32(2) {
		f.recorder.For("test").Normal(about, "Seen", "it was seen")
		f.eventually("the Event is written", func() bool { return len(list(f, f.events, "")) == 1 })
		event := list(f, f.events, "")[0]
		if event.Count != count+1 {
			t.Errorf("its count is %d, want %d", event.Count, count+1)
		}
		controllertest.Check(t, f.events.Delete(t.Context(), resources.KeyOf(event), new(metav1.DeleteOptions)))
	}
}

func TestEventsThatWaitToBeWrittenAreBounded(t *testing.T) {
	f := newFixture(t)
	const recorded, kept = 1100, 1024
	for i := range recorded {
		about := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: named(fmt.Sprint("p", i))}
		f.recorder.For("test").Normal(about, "Seen", "it was seen")
	}
	controllertest.Run(t, f.recorder.Run)
	f.eventually("the queue is worked off", func() bool { return f.reconciles("event-recorder") == kept })
	if written := len(list(f, f.events, "")); written != kept {
		t.Errorf("%d Events were written, want %d", written, kept)
	}
}
