package fleet

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/controller/controllertest"
)

func TestAResourceIsFollowedOnlyWhileThereIsWork(t *testing.T) {
	t.Parallel()
	rt := controllertest.NewRuntime(t)
	nodes := resources.NewClient[*corev1.Node](rt.Registry)
	table := revisionTable[*corev1.Node](rt.Registry)
	watched := lazyTables{tables: []*cache.Table[int64]{table}}
	expectAfterCreating := func(name string, want int) {
		t.Helper()
		_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}})
		controllertest.Check(t, err)
		// Reading another table of the resource brings every loaded one up to date.
		controllertest.Check(t, revisionTable[*corev1.Node](rt.Registry).Refresh(t.Context()))
		if got := table.PeekLen(); got != want {
			t.Fatalf("after %s was created the table has %d Nodes, want %d", name, got, want)
		}
	}
	expectAfterCreating("a", 0)
	controllertest.Check(t, watched.load(t.Context()))
	watched.unloadIf(func() bool { return false })
	expectAfterCreating("b", 2)
	watched.unloadIf(func() bool { return true })
	expectAfterCreating("c", 0)
}
