package access_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authz"
)

func TestAnAgentIsChargedOnceForAWriteThatMeetsAConflict(t *testing.T) {
	t.Parallel()
	const burst, refillInterval = 30, 5 * time.Second
	f := newFixture(t)
	node := f.create("nodes", "", `{"metadata":{"name":"n1"}}`)
	f.createNodeToken("agent", fmt.Sprintf(`,"agent":{"nodeUID":%q}`, node.GetUID()))
	agent := must(f.Authenticate(t.Context(), nil, "agent")).User
	nodes := resources.NewClient[*corev1.Node](f.registry)

	writeWithConflict := func(value string) error {
		req := &resources.Request{Resource: nodes.Resource(), Name: "n1"}
		req.WriteAuthorizer = f.WriteAuthorizer(agent, &authz.Attributes{Verb: "patch", Resource: "nodes", Name: "n1"})
		attempts := 0
		_, err := f.registry.Edit(t.Context(), req, func(obj resources.Object) error {
			obj.SetLabels(map[string]string{"agent": value})
			attempts++
			if attempts > 1 {
				return nil
			}
			return nodes.Edit(t.Context(), resources.KeyOf(obj), func(n *corev1.Node) error {
				n.Annotations = map[string]string{"rival": value}
				return nil
			})
		})
		if err == nil && attempts != 2 {
			t.Fatalf("the write took %d attempts, want 2", attempts)
		}
		return err
	}
	began := time.Now()
	for accepted := 0; ; accepted++ {
		err := writeWithConflict(strconv.Itoa(accepted))
		allowed := burst + int(time.Since(began)/refillInterval)
		switch {
		case apierrors.IsTooManyRequests(err) && accepted >= burst:
			return
		case err != nil || accepted >= allowed:
			t.Fatalf("after %d of %d allowed writes: %v", accepted, allowed, err)
		}
	}
}
