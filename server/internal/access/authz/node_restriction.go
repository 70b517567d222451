package authz

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/resources"
)

// MarkPrefix starts the labels and annotations that the server keeps on a Node, and no node may change.
const MarkPrefix = "coracle.internal/"

// MayLabel reports whether a node may put a label on itself.
func MayLabel(key string) bool { return !isReservedLabel(key) }

// HostnameLabel returns the one value that a board may give its label kubernetes.io/hostname.
// Pods and volumes pick a node by that label, so another value would draw those of another name.
func HostnameLabel(node string) string {
	return strings.TrimRight(node[:min(len(node), validation.LabelValueMaxLength)], ".-")
}

// confineNode keeps a node from drawing pods, and so their Secrets, to itself. A role lifts these limits.
func (w *writeAuthorizer) confineNode(ctx context.Context, obj, old resources.Object) error {
	rights := []*Attributes{&w.request}
	if old == nil {
		rights = append(rights, w.as("create"))
	}
	hasRole := true
	for _, right := range rights {
		decision, err := w.decide(ctx, w.user, *right)
		if hasRole = hasRole && decision.by != nil; err != nil {
			return err
		}
	}
	if hasRole {
		return nil
	}
	var err error
	if pod, isPod := obj.(*corev1.Pod); isPod {
		former, _ := old.(*corev1.Pod)
		err = checkPodStatus(w.user.NodeName(), pod, former)
	} else if obj.GetName() != w.user.NodeName() {
		err = errors.New("may write only what has its own name")
	} else if changesFinalizers(obj, old) {
		err = errors.New("may not change finalizers, by which it could hold up a delete")
	} else if node, isNode := obj.(*corev1.Node); isNode {
		former, _ := old.(*corev1.Node)
		err = checkOwnNode(node, former)
	}
	if err != nil {
		return apierrors.NewForbidden(w.request.groupResource(), obj.GetName(), fmt.Errorf("node %q %w", w.user.NodeName(), err))
	}
	return nil
}

func changesFinalizers(obj, old resources.Object) bool {
	return old == nil && len(obj.GetFinalizers()) > 0 || old != nil && !slices.Equal(obj.GetFinalizers(), old.GetFinalizers())
}

func checkPodStatus(node string, pod, old *corev1.Pod) error {
	if old == nil || old.Spec.NodeName != node {
		return errors.New("may write only the status of its own pods")
	}
	metadata := pod.ObjectMeta
	if metadata.ManagedFields = old.ManagedFields; !equality.Semantic.DeepEqual(metadata, old.ObjectMeta) {
		return errors.New("may not change the metadata of a pod")
	}
	return nil
}

func checkOwnNode(node, old *corev1.Node) error {
	if old == nil { // a kubelet registers with its taints
		old = &corev1.Node{Spec: corev1.NodeSpec{Taints: node.Spec.Taints}}
	}
	switch {
	case !equality.Semantic.DeepEqual(node.Spec.Taints, old.Spec.Taints):
		return errors.New("may not change its taints")
	case !equality.Semantic.DeepEqual(node.OwnerReferences, old.OwnerReferences):
		return errors.New("may not change its owners")
	case changesMarks(node.Annotations, old.Annotations):
		return errors.New("may not change the annotations under " + MarkPrefix)
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(node.Labels)), slices.Sorted(maps.Keys(old.Labels))) {
		value, has := node.Labels[key]
		if former, had := old.Labels[key]; (value != former || has != had) && isReservedLabel(key) {
			return fmt.Errorf("may not set or remove the label %q", key)
		}
	}
	return nil
}

// isReservedLabel is true in the domains of Kubernetes and of Coracle, except for the labels by which a kubelet describes its machine.
func isReservedLabel(key string) bool {
	domain, name, hasDomain := strings.Cut(key, "/")
	under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	switch {
	case !hasDomain, under("node.kubernetes.io"), under("kubelet.kubernetes.io"):
		return false
	case domain == "kubernetes.io":
		return !slices.Contains([]string{"hostname", "os", "arch"}, name)
	case domain == "beta.kubernetes.io":
		return !slices.Contains([]string{"instance-type", "os", "arch"}, name)
	case domain == "topology.kubernetes.io", domain == "failure-domain.beta.kubernetes.io":
		return name != "zone" && name != "region"
	}
	return under("kubernetes.io") || under("k8s.io") || strings.HasPrefix(key, MarkPrefix)
}

// confineAgent holds whatever roles the agent has, because its revocation rests on it.
func (w *writeAuthorizer) confineAgent(obj, old resources.Object) error {
	if node, isNode := obj.(*corev1.Node); isNode && node.Name == w.user.NodeName() {
		var err error
		if old == nil || old.GetUID() != w.user.Agent().NodeUID { // a request that began before the Node was deleted
			err = errors.New("has been deleted")
		} else if !slices.Equal(node.Finalizers, old.GetFinalizers()) {
			err = errors.New("may not change its finalizers")
		} else if host := node.Labels[corev1.LabelHostname]; host != old.GetLabels()[corev1.LabelHostname] &&
			host != HostnameLabel(node.Name) {
			err = errors.New("may set the label " + corev1.LabelHostname + " only to its own name")
		}
		if err != nil {
			return apierrors.NewForbidden(w.request.groupResource(), node.Name, fmt.Errorf("node %q %w", node.Name, err))
		}
	}
	return nil
}

func changesMarks(annotations, old map[string]string) bool {
	differs := func(a, b map[string]string) bool {
		for key, value := range a {
			if other, has := b[key]; strings.HasPrefix(key, MarkPrefix) && (!has || other != value) {
				return true
			}
		}
		return false
	}
	return differs(annotations, old) || differs(old, annotations)
}
