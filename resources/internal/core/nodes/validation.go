package nodes

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/quantity"
)

func validateNode(n *corev1.Node) field.ErrorList {
	var errs check.Errors
	// kube-apiserver reports taints and swap under metadata, and clients may match on that.
	checkTaints(&errs, field.NewPath("metadata", "taints"), n.Spec.Taints)
	checkNodeAnnotations(&errs, n.Annotations)
	checkPodCIDRs(&errs, n.Spec.PodCIDRs)
	for name, amount := range n.Status.Capacity {
		quantity.Check(&errs, field.NewPath("status", "capacity", string(name)), name, amount)
	}
	for name, amount := range n.Status.Allocatable {
		quantity.Check(&errs, field.NewPath("status", "allocatable", string(name)), name, amount)
	}
	if swap := n.Status.NodeInfo.Swap; swap != nil && swap.Capacity != nil && *swap.Capacity <= 0 {
		errs.Invalid(field.NewPath("metadata", "nodeSwapStatus", "capacity"),
			*swap.Capacity, "status.nodeInfo.swap.capacity must be positive")
	}
	return errs.List()
}

func checkTaints(errs *check.Errors, list *field.Path, taints []corev1.Taint) {
	seen := map[corev1.Taint]bool{}
	for i, taint := range taints {
		path := list.Index(i)
		errs.Invalid(path.Child("key"), taint.Key, content.IsLabelKey(taint.Key)...)
		if problems := content.IsLabelValue(taint.Value); len(problems) > 0 {
			errs.Invalid(path.Child("value"), taint.Value, problems[0])
		}
		if taint.Effect == "" {
			errs.Required(path.Child("effect"), "")
		} else {
			checkTaintEffect(errs, path.Child("effect"), taint.Effect)
		}
		identity := corev1.Taint{Key: taint.Key, Effect: taint.Effect}
		if seen[identity] {
			errs.Add(field.Duplicate(path, identity.ToString()))
		}
		seen[identity] = true
	}
}

func checkTaintEffect(errs *check.Errors, path *field.Path, effect corev1.TaintEffect) {
	check.OneOf(errs, path, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

// checkNodeAnnotations covers the two annotations that hold structured data.
func checkNodeAnnotations(errs *check.Errors, annotations map[string]string) {
	path := field.NewPath("metadata", "annotations")
	parse := func(path *field.Path, key string, into any) bool {
		if annotations[key] == "" {
			return false
		}
		err := json.Unmarshal([]byte(annotations[key]), into)
		if err != nil {
			errs.Invalid(path, key, err.Error())
		}
		return err == nil
	}
	var taints []corev1.Taint
	if parse(path, corev1.TaintsAnnotationKey, &taints) {
		checkTaints(errs, path.Child(corev1.TaintsAnnotationKey), taints)
	}
	var avoid corev1.AvoidPods
	if key := corev1.PreferAvoidPodsAnnotationKey; parse(path.Child("AvoidPods"), key, &avoid) {
		for i, entry := range avoid.PreferAvoidPods {
			signature := path.Child(key).Index(i).Child("PodSignature")
			if owner := entry.PodSignature.PodController; owner == nil {
				errs.Required(signature, "")
			} else if !ptr.Deref(owner.Controller, false) {
				errs.Invalid(signature.Child("PodController", "Controller"), false, "must be true")
			}
		}
	}
}

func checkPodCIDRs(errs *check.Errors, cidrs []string) {
	path := field.NewPath("spec", "podCIDRs")
	for i, cidr := range cidrs {
		if _, _, err := netutils.ParseCIDRSloppy(cidr); err != nil {
			errs.Invalid(path.Index(i), cidr, "must be a range such as 10.42.0.0/24")
		}
	}
	if len(cidrs) > 1 {
		if dualStack, _ := netutils.IsDualStackCIDRStrings(cidrs); !dualStack || len(cidrs) > 2 {
			errs.Invalid(path, cidrs, "can hold one IPv4 and one IPv6 range")
		}
	}
}

func validateNodeUpdate(n, old *corev1.Node) field.ErrorList {
	const once = "cannot change once it is set"
	var errs check.Errors
	spec := field.NewPath("spec")
	if len(old.Spec.PodCIDRs) > 0 {
		errs.Unchanged(spec.Child("podCIDRs"), n.Spec.PodCIDRs, old.Spec.PodCIDRs, once)
	}
	if old.Spec.ProviderID != "" {
		errs.Unchanged(spec.Child("providerID"), n.Spec.ProviderID, old.Spec.ProviderID, once)
	}
	errs.Unchanged(spec.Child("externalID"), n.Spec.DoNotUseExternalID, old.Spec.DoNotUseExternalID, "cannot change")
	seen := map[corev1.NodeAddress]bool{}
	for i, address := range n.Status.Addresses {
		if seen[address] {
			errs.Add(field.Duplicate(field.NewPath("status", "addresses").Index(i), address))
		}
		seen[address] = true
	}
	return errs.List()
}

func nodeWarnings(n, _ *corev1.Node) (warnings []string) {
	if n.Spec.DoNotUseExternalID != "" {
		warnings = append(warnings, "spec.externalID: nothing reads this field any more")
	}
	for i, cidr := range n.Spec.PodCIDRs {
		warnings = append(warnings, validation.GetWarningsForCIDR(field.NewPath("spec", "podCIDRs").Index(i), cidr)...)
	}
	return warnings
}
