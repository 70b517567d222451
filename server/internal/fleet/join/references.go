package join

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access"
)

// selectedNode is the annotation by which a scheduler has a claim's volume made on a node.
const selectedNode = "volume.kubernetes.io/selected-node"

// nodeReferences describes the objects that a board would get by taking a name.
type nodeReferences struct {
	resources []string
	// examples has the first few objects, as kubectl names them.
	examples []string
}

// findReferences finds the objects that give something to whichever node has a name.
func (s *Service) findReferences(ctx context.Context, name string) (found nodeReferences, err error) {
	const maxExamples = 10
	for _, source := range []struct{ storedAs, fieldSelector string }{
		{"pods", "spec.nodeName=" + name}, {"pods", "spec.nodeName="},
		{storedAs: "rolebindings." + rbacv1.GroupName}, {storedAs: "clusterrolebindings." + rbacv1.GroupName},
		{storedAs: "deployments.apps"}, {storedAs: "statefulsets.apps"}, {storedAs: "daemonsets.apps"}, {storedAs: "replicasets.apps"},
		{storedAs: "replicationcontrollers"}, {storedAs: "jobs.batch"}, {storedAs: "cronjobs.batch"},
		{storedAs: "persistentvolumes"}, {storedAs: "persistentvolumeclaims"}, {storedAs: "volumeattachments." + storagev1.GroupName},
	} {
		resource, _, _ := strings.Cut(source.storedAs, ".")
		client := resources.NewDynamicClient(s.runtime.Registry, s.runtime.Registry.Catalog().Stored(source.storedAs))
		err := each(ctx, client, source.fieldSelector, func(obj resources.Object) {
			if !refersToNode(obj, name) {
				return
			}
			if !slices.Contains(found.resources, resource) {
				found.resources = append(found.resources, resource)
			}
			if example := resource + "/" + obj.GetName(); len(found.examples) < maxExamples {
				if obj.GetNamespace() != "" {
					example += " -n " + obj.GetNamespace()
				}
				found.examples = append(found.examples, example)
			}
		})
		if err != nil {
			return found, fmt.Errorf("looking for %s that refer to the name: %w", resource, err)
		}
	}
	return found, nil
}

func refersToNode(obj resources.Object, name string) bool {
	switch obj := obj.(type) {
	case *corev1.Pod:
		return isPinnedTo(&obj.Spec, name)
	case *rbacv1.RoleBinding:
		return hasNodeSubject(obj.Subjects, name)
	case *rbacv1.ClusterRoleBinding:
		return hasNodeSubject(obj.Subjects, name)
	case *appsv1.Deployment:
		return isPinnedTo(&obj.Spec.Template.Spec, name)
	case *appsv1.StatefulSet:
		return isPinnedTo(&obj.Spec.Template.Spec, name)
	case *appsv1.DaemonSet:
		return isPinnedTo(&obj.Spec.Template.Spec, name)
	case *appsv1.ReplicaSet:
		isHistory := ptr.Deref(obj.Spec.Replicas, 1) == 0 && metav1.GetControllerOf(obj) != nil
		return !isHistory && isPinnedTo(&obj.Spec.Template.Spec, name)
	case *corev1.ReplicationController:
		return obj.Spec.Template != nil && isPinnedTo(&obj.Spec.Template.Spec, name)
	case *batchv1.Job:
		return isPinnedTo(&obj.Spec.Template.Spec, name)
	case *batchv1.CronJob:
		return isPinnedTo(&obj.Spec.JobTemplate.Spec.Template.Spec, name)
	case *corev1.PersistentVolume:
		return obj.Spec.NodeAffinity != nil && selectsByName(obj.Spec.NodeAffinity.Required, name)
	case *corev1.PersistentVolumeClaim:
		return obj.Spec.VolumeName == "" && obj.Annotations[selectedNode] == name
	case *storagev1.VolumeAttachment:
		return obj.Spec.NodeName == name
	}
	return false
}

func hasNodeSubject(subjects []rbacv1.Subject, name string) bool {
	user, _ := access.NodeSubject(name)
	return slices.ContainsFunc(subjects, func(s rbacv1.Subject) bool { return s.Kind == rbacv1.UserKind && s.Name == user })
}

// isPinnedTo leaves out a preferred affinity: a Pod that only prefers a node may be given to any other.
func isPinnedTo(pod *corev1.PodSpec, name string) bool {
	switch {
	case pod.NodeName != "":
		return pod.NodeName == name
	case pod.NodeSelector[corev1.LabelHostname] == resources.HostnameLabel(name):
		return true
	}
	return pod.Affinity != nil && pod.Affinity.NodeAffinity != nil &&
		selectsByName(pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, name)
}

func selectsByName(selector *corev1.NodeSelector, name string) bool {
	asksFor := func(requirements []corev1.NodeSelectorRequirement, key, value string) bool {
		return slices.ContainsFunc(requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == key && r.Operator == corev1.NodeSelectorOpIn && slices.Contains(r.Values, value)
		})
	}
	return selector != nil && slices.ContainsFunc(selector.NodeSelectorTerms, func(term corev1.NodeSelectorTerm) bool {
		return asksFor(term.MatchFields, metav1.ObjectNameField, name) ||
			asksFor(term.MatchExpressions, corev1.LabelHostname, resources.HostnameLabel(name))
	})
}
