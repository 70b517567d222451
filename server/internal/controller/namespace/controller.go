// Package namespace empties a deleted namespace, and then lets it go.
package namespace

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/server/internal/reconcile"
)

type controller struct {
	*reconcile.Runtime
	namespaces resources.Client[*corev1.Namespace]
	waiter     *reconcile.Waiter
}

// New returns the controller.
func New(rt *reconcile.Runtime) reconcile.Runner {
	c := &controller{Runtime: rt, namespaces: resources.NewClient[*corev1.Namespace](rt.Registry), waiter: reconcile.NewWaiter(rt)}
	// The table has only the UID. If the status that a reconcile writes made the namespace due again,
	// the controller would go over all of its content without a pause for as long as objects kept going.
	terminating := resources.Project(c.namespaces, func(n *corev1.Namespace) *types.UID { return new(n.UID) })
	terminating.Selection.Fields = fields.OneTermEqualSelector("status.phase", string(corev1.NamespaceTerminating))
	return reconcile.New(rt, reconcile.Options[reconcile.Key]{
		Name:      "namespace",
		Reconcile: c.Reconcile,
		Sources:   []reconcile.Source[reconcile.Key]{reconcile.For(cache.NewTable(rt.Registry.Cache(), terminating)), c.waiter.Source()},
	})
}

// CreateStandard creates those of the standard namespaces that are missing.
func CreateStandard(ctx context.Context, registry *resources.Registry) error {
	namespaces := resources.NewClient[*corev1.Namespace](registry)
	for _, name := range resources.StandardNamespaces() {
		if err := namespaces.CreateIfMissing(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}); err != nil {
			return fmt.Errorf("namespace %s: %w", name, err)
		}
	}
	return nil
}

// Reconcile deletes what is in a terminating namespace. It then takes the finalizer off, or waits for what is left.
func (c *controller) Reconcile(ctx context.Context, key reconcile.Key) (reconcile.Result, error) {
	c.waiter.Cancel(key)
	namespace, err := c.namespaces.Get(ctx, key)
	if err == nil && namespace.DeletionTimestamp != nil {
		err = c.emptyAndFinalize(ctx, namespace)
	}
	return reconcile.Result{}, reconcile.IgnoreNotFound(err)
}

func (c *controller) emptyAndFinalize(ctx context.Context, namespace *corev1.Namespace) error {
	key := resources.KeyOf(namespace)
	remaining, err := c.deleteContent(ctx, namespace)
	if err != nil {
		return err
	}
	err = c.namespaces.Status().EditUID(ctx, key, namespace.UID, func(n *corev1.Namespace) {
		setContentRemaining(&n.Status, remaining, c.Now())
	})
	if err != nil {
		return err
	}
	if len(remaining) > 0 {
		return c.waiter.UntilGone(ctx, key, cache.Existence(remaining[0].selection))
	}
	return c.namespaces.Subresource("finalize").EditUID(ctx, key, namespace.UID, func(n *corev1.Namespace) {
		isOwn := func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes }
		n.Spec.Finalizers = slices.DeleteFunc(n.Spec.Finalizers, isOwn)
	})
}

// setContentRemaining says in a namespace's status what it is waiting for, if it ever had to wait.
func setContentRemaining(status *corev1.NamespaceStatus, remaining []remainder, now time.Time) {
	condition := corev1.NamespaceCondition{
		Type: corev1.NamespaceContentRemaining, Status: corev1.ConditionFalse, Reason: "ContentRemoved",
		LastTransitionTime: metav1.NewTime(now),
	}
	if len(remaining) > 0 {
		var counts []string
		for _, left := range remaining {
			counts = append(counts, fmt.Sprintf("%d %s", left.count, left.selection.Resource))
		}
		condition.Status, condition.Reason = corev1.ConditionTrue, "SomeResourcesRemain"
		condition.Message = "waiting for the grace periods or finalizers of " + strings.Join(counts, ", ")
	}
	i := slices.IndexFunc(status.Conditions, func(c corev1.NamespaceCondition) bool { return c.Type == condition.Type })
	switch {
	case i >= 0:
		if old := status.Conditions[i]; old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
		status.Conditions[i] = condition
	case len(remaining) > 0:
		status.Conditions = append(status.Conditions, condition)
	}
}
