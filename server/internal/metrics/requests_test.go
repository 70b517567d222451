package metrics

import (
	"testing"
	"time"

	"github.com/coracle/coracle/resources"
)

func observer() func() {
	requests := newRequests()
	pods := &resources.Resource{Representation: &resources.Representation{}, Plural: "pods", Subresources: []string{"log", "status"}}
	return func() { requests.Observe(TargetOf(pods, "status", "update"), 200, time.Millisecond) }
}

func TestCountingARequestAllocatesNothing(t *testing.T) {
	if allocations := testing.AllocsPerRun(100, observer()); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkObserve(b *testing.B) {
	observe := observer()
	for b.Loop() {
		observe()
	}
}
