// Package noderestriction keeps a node from drawing pods, and so their Secrets, to itself.
//
// The authorizer decides which objects a node may write. This plugin decides what it may change in them.
package noderestriction

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// New returns the NodeRestriction plugin. It sees the final object, and so also what a webhook has changed.
func New() plugin.Plugin {
	return plugin.Plugin{
		Name:      "NodeRestriction",
		Rules:     []plugin.Rule{plugin.OnEverything(plugin.Create, plugin.Update)},
		Authorize: authorize,
	}
}

func authorize(ctx context.Context, a *plugin.Attributes) error {
	if a.Node == nil {
		return nil
	}
	hasRole, err := a.Node.RoleAllows(ctx)
	if hasRole && a.Operation == plugin.Create {
		hasRole, err = a.Node.RoleAllowsCreate(ctx)
	}
	if err != nil {
		return err
	}
	if !hasRole {
		if err := checkWrite(a.Node.Name, a.Object, a.OldObject); err != nil {
			return a.Forbid("node %q %w", a.Node.Name, err)
		}
	}
	// No role lifts an agent's limits, because its revocation rests on them.
	if node, isNode := a.Object.(*corev1.Node); isNode && a.Node.AgentOf != "" && node.Name == a.Node.Name {
		old, _ := a.OldObject.(*corev1.Node)
		if err := checkAgentsNode(a.Node.AgentOf, node, old); err != nil {
			return a.Forbid("node %q %w", a.Node.Name, err)
		}
	}
	return nil
}

func checkWrite(nodeName string, obj, old runtime.Object) error {
	if pod, isPod := obj.(*corev1.Pod); isPod {
		oldPod, _ := old.(*corev1.Pod)
		return checkPodStatus(nodeName, pod, oldPod)
	}
	metadata, hasMetadata := obj.(metav1.Object)
	if !hasMetadata || metadata.GetName() != nodeName {
		return errors.New("may write only what has its own name")
	}
	var oldFinalizers []string
	if oldMetadata, isUpdate := old.(metav1.Object); isUpdate {
		oldFinalizers = oldMetadata.GetFinalizers()
	}
	if !slices.Equal(metadata.GetFinalizers(), oldFinalizers) {
		return errors.New("may not change finalizers, by which it could hold up a delete")
	}
	if node, isNode := obj.(*corev1.Node); isNode {
		oldNode, _ := old.(*corev1.Node)
		return checkOwnNode(node, oldNode)
	}
	return nil
}

func checkPodStatus(nodeName string, pod, old *corev1.Pod) error {
	if old == nil || old.Spec.NodeName != nodeName {
		return errors.New("may write only the status of its own pods")
	}
	metadata := pod.ObjectMeta
	metadata.ManagedFields = old.ManagedFields
	if !equality.Semantic.DeepEqual(metadata, old.ObjectMeta) {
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
	case slices.ContainsFunc(changedKeys(node.Annotations, old.Annotations), isServerKey):
		return errors.New("may not change the annotations under " + ServerKeyPrefix)
	}
	for _, key := range changedKeys(node.Labels, old.Labels) {
		if !MaySetLabel(key) {
			return fmt.Errorf("may not set or remove the label %q", key)
		}
	}
	return nil
}

func checkAgentsNode(boundTo types.UID, node, old *corev1.Node) error {
	if old == nil || old.UID != boundTo { // the request began before the Node was deleted
		return errors.New("has been deleted")
	}
	if !slices.Equal(node.Finalizers, old.Finalizers) {
		return errors.New("may not change its finalizers")
	}
	if host := node.Labels[corev1.LabelHostname]; host != old.Labels[corev1.LabelHostname] && host != HostnameLabel(node.Name) {
		return errors.New("may set the label " + corev1.LabelHostname + " only to its own name")
	}
	return nil
}

// changedKeys returns the keys that are new or have another value, and then those that are gone.
func changedKeys(entries, old map[string]string) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if oldValue, had := old[key]; !had || oldValue != entries[key] {
			keys = append(keys, key)
		}
	}
	return append(keys, sets.List(sets.KeySet(old).Difference(sets.KeySet(entries)))...)
}
