package pod

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
)

// CheckUpdate allows the few changes that a Pod's spec can take once it exists.
func CheckUpdate(errs *check.Errors, p, old *corev1.Pod) {
	path, spec, was := field.NewPath("spec"), &p.Spec, &old.Spec
	CheckAnnotationUpdate(errs, p, old)
	const fixedCount = "containers cannot be added or removed"
	switch deadline := spec.ActiveDeadlineSeconds; {
	case len(spec.Containers) != len(was.Containers):
		errs.Forbidden(path.Child("containers"), fixedCount)
		return
	case len(spec.InitContainers) != len(was.InitContainers):
		errs.Forbidden(path.Child("initContainers"), fixedCount)
		return
	case deadline != nil && (*deadline < 0 || *deadline > ptr.Deref(was.ActiveDeadlineSeconds, math.MaxInt32)):
		errs.Invalid(path.Child("activeDeadlineSeconds"), *deadline, "can only be brought forward")
		return
	case deadline == nil && was.ActiveDeadlineSeconds != nil:
		errs.Invalid(path.Child("activeDeadlineSeconds"), field.OmitValueType{}, "cannot be removed")
	}
	checkTolerationsKept(errs, path.Child("tolerations"), spec.Tolerations, was.Tolerations)
	gates := sets.New(was.SchedulingGates...)
	for i, gate := range spec.SchedulingGates {
		if !gates.Has(gate) {
			errs.Forbidden(path.Child("schedulingGates").Index(i).Child("name"), "gates can only be removed")
		}
	}
	if len(was.SchedulingGates) > 0 {
		checkNodesNarrowed(errs, path, spec, was)
	}
	errs.Unchanged(path, undoAllowedChanges(spec, was), was,
		"only images, activeDeadlineSeconds, tolerations, schedulingGates and a gated pod's choice of nodes can change")
}

// undoAllowedChanges returns a copy of a spec that has the old values in the fields that may change.
func undoAllowedChanges(spec, old *corev1.PodSpec) *corev1.PodSpec {
	undone := *spec
	undone.ActiveDeadlineSeconds = old.ActiveDeadlineSeconds
	undone.Tolerations = old.Tolerations
	undone.SchedulingGates = old.SchedulingGates
	undone.Containers = withImagesOf(spec.Containers, old.Containers)
	undone.InitContainers = withImagesOf(spec.InitContainers, old.InitContainers)
	if len(old.SchedulingGates) == 0 {
		return &undone
	}
	undone.NodeSelector = old.NodeSelector
	if affinity, was := orZero(spec.Affinity), orZero(old.Affinity); !equality.Semantic.DeepEqual(affinity.NodeAffinity, was.NodeAffinity) {
		affinity.NodeAffinity = was.NodeAffinity
		undone.Affinity = &affinity
		if affinity == was {
			undone.Affinity = old.Affinity // which may be absent
		}
	}
	return &undone
}

func withImagesOf(list, old []corev1.Container) []corev1.Container {
	list = slices.Clone(list)
	for i := range list {
		list[i].Image = old[i].Image
	}
	return list
}

func checkTolerationsKept(errs *check.Errors, path *field.Path, tolerations, old []corev1.Toleration) {
	withoutSeconds := func(list []corev1.Toleration) sets.Set[corev1.Toleration] {
		set := sets.New[corev1.Toleration]()
		for _, toleration := range list {
			toleration.TolerationSeconds = nil
			set.Insert(toleration)
		}
		return set
	}
	if !withoutSeconds(tolerations).IsSuperset(withoutSeconds(old)) {
		errs.Forbidden(path, "of the existing tolerations only tolerationSeconds can change")
	}
}

// checkNodesNarrowed lets a pod that waits at a gate rule out more nodes, but let in none.
func checkNodesNarrowed(errs *check.Errors, path *field.Path, spec, old *corev1.PodSpec) {
	for key, was := range old.NodeSelector {
		if value, ok := spec.NodeSelector[key]; !ok || value != was {
			errs.Invalid(path.Child("nodeSelector"), field.OmitValueType{}, "can only be added to")
			break
		}
	}
	path = path.Child("affinity", "nodeAffinity", required, "nodeSelectorTerms")
	terms, oldTerms := requiredNodeTerms(spec), requiredNodeTerms(old)
	if len(oldTerms) > 0 && len(terms) != len(oldTerms) {
		errs.Invalid(path, field.OmitValueType{}, "terms cannot be added or removed")
		return
	}
	for i, was := range oldTerms {
		wasEmpty := len(was.MatchExpressions)+len(was.MatchFields) == 0 // such a term matches no node
		if !extends(terms[i].MatchExpressions, was.MatchExpressions) || !extends(terms[i].MatchFields, was.MatchFields) ||
			wasEmpty && len(terms[i].MatchExpressions)+len(terms[i].MatchFields) > 0 {
			errs.Invalid(path.Index(i), field.OmitValueType{}, "can only gain rules, after those that it has")
		}
	}
}

func extends(rules, old []corev1.NodeSelectorRequirement) bool {
	return len(rules) >= len(old) && equality.Semantic.DeepEqual(rules[:len(old)], old)
}
