package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// removal is the work on one namespace. The uid keeps it off a later namespace of the same name.
type removal struct {
	*Set
	name string
	uid  types.UID
}

// leftovers are the objects of one resource that finalizers or grace periods hold.
type leftovers struct {
	selection sqlstore.Selection
	count     int
}

func (r *removal) run(ctx context.Context) error {
	err := r.emptyAndFinalize(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (r *removal) emptyAndFinalize(ctx context.Context) error {
	for {
		held, err := r.deleteContent(ctx)
		if err != nil {
			return err
		}
		if err := r.edit(ctx, "status", func(n *corev1.Namespace) { reportLeftovers(n, held) }); err != nil {
			return err
		}
		if len(held) == 0 {
			return r.edit(ctx, "finalize", func(n *corev1.Namespace) {
				n.Spec.Finalizers = slices.DeleteFunc(n.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
			})
		}
		if err := r.awaitEmpty(ctx, held[0].selection); err != nil {
			return err
		}
	}
}

func (r *removal) edit(ctx context.Context, subresource string, change func(*corev1.Namespace)) error {
	_, err := r.Registry.Edit(ctx, r.namespaceRequest(r.name, subresource), func(obj resources.Object) error {
		change(obj.(*corev1.Namespace))
		return r.checkSame(obj)
	})
	return err
}

func (r *removal) checkSame(namespace resources.Object) error {
	if namespace.GetUID() != r.uid {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), r.name)
	}
	return nil
}

// checkPresent, after a list, proves that the listed objects belong to this namespace and not to a later one.
func (r *removal) checkPresent(ctx context.Context) error {
	obj, err := r.Registry.Read(ctx, r.namespaceRequest(r.name, ""))
	if err != nil {
		return err
	}
	return r.checkSame(obj)
}

func (r *removal) deleteContent(ctx context.Context) (held []leftovers, err error) {
	options := &metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	evenIfChanged := func(*sqlstore.Record) bool { return r.checkPresent(ctx) == nil }
	if err := r.checkPresent(ctx); err != nil {
		return nil, err
	}
	if err := r.Store.DeleteHidden(ctx, r.name); err != nil {
		return nil, err
	}
	if err := r.discardUnmounted(ctx); err != nil {
		return nil, err
	}
	if _, err := r.Registry.Definitions(ctx); err != nil { // another server may have been first to serve a kind
		return nil, err
	}
	for _, resource := range r.Catalog.Canonical() {
		if !resource.Namespaced {
			continue
		}
		left := leftovers{selection: resource.All(r.name)}
		err = r.eachPage(ctx, left.selection, func(records []sqlstore.Record) error {
			if err := r.checkPresent(ctx); err != nil {
				return err
			}
			if !r.Catalog.Serves(resource) {
				return r.discard(ctx, records)
			}
			return r.Registry.DeleteVersions(ctx, &resources.Request{Resource: resource}, options, records, evenIfChanged)
		})
		if err == nil {
			left.count, err = r.count(ctx, left.selection)
		}
		if err != nil {
			return nil, err
		}
		if left.count > 0 {
			held = append(held, left)
		}
	}
	return held, nil
}

// discardUnmounted is for the custom objects that are in no catalog while definitions are switched off.
func (r *removal) discardUnmounted(ctx context.Context) error {
	if r.serves(storedDefinitions) {
		return nil
	}
	definitions, err := r.Registry.Definitions(ctx)
	for i := 0; i < len(definitions) && err == nil; i++ {
		err = r.eachPage(ctx, sqlstore.Selection{Resource: definitions[i].Name, Namespace: r.name}, func(records []sqlstore.Record) error {
			if err := r.checkPresent(ctx); err != nil {
				return err
			}
			return r.discard(ctx, records)
		})
	}
	return err
}

// reportLeftovers says in the namespace's status what it is waiting for, if it ever had to wait.
func reportLeftovers(n *corev1.Namespace, held []leftovers) {
	condition := corev1.NamespaceCondition{
		Type: corev1.NamespaceContentRemaining, Status: corev1.ConditionFalse, Reason: "ContentRemoved", LastTransitionTime: metav1.Now(),
	}
	if len(held) > 0 {
		var counts []string
		for _, left := range held {
			counts = append(counts, fmt.Sprintf("%d %s", left.count, left.selection.Resource))
		}
		condition.Status, condition.Reason = corev1.ConditionTrue, "SomeResourcesRemain"
		condition.Message = "waiting for the grace periods or finalizers of " + strings.Join(counts, ", ")
	}
	i := slices.IndexFunc(n.Status.Conditions, func(c corev1.NamespaceCondition) bool { return c.Type == condition.Type })
	switch {
	case i >= 0:
		if old := n.Status.Conditions[i]; old.Status == condition.Status {
			condition.LastTransitionTime = old.LastTransitionTime
		}
		n.Status.Conditions[i] = condition
	case len(held) > 0:
		n.Status.Conditions = append(n.Status.Conditions, condition)
	}
}
