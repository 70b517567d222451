package services

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

func familyOf(ip netip.Addr) corev1.IPFamily {
	if ip.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

func otherFamily(family corev1.IPFamily) corev1.IPFamily {
	if family == corev1.IPv4Protocol {
		return corev1.IPv6Protocol
	}
	return corev1.IPv4Protocol
}

// rangeOf returns the zero Prefix for a family that has no range.
func (r Ranges) rangeOf(family corev1.IPFamily) netip.Prefix {
	for _, prefix := range r.ClusterIPs {
		if familyOf(prefix.Addr()) == family {
			return prefix.Masked()
		}
	}
	return netip.Prefix{}
}

// isHeadlessWithoutSelector reports whether a Service only names endpoints that someone else lists. Those may be of any family.
func isHeadlessWithoutSelector(s *corev1.Service) bool {
	return isHeadless(s) && len(s.Spec.Selector) == 0
}

// completeFamilies completes ipFamilyPolicy and ipFamilies. On a create, old is empty.
func (r Ranges) completeFamilies(s, old *corev1.Service) field.ErrorList {
	spec := &s.Spec
	if isHeadlessWithoutSelector(s) {
		define.OrPointer(&spec.IPFamilyPolicy, corev1.IPFamilyPolicyRequireDualStack)
	}
	define.OrPointer(&spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
	if errs := validateClusterIPs(s, old); len(errs) > 0 {
		return errs
	}
	// A Service keeps its families through a change of ranges, until its owner asks for others.
	if isHeadlessWithoutSelector(s) == isHeadlessWithoutSelector(old) && ptr.Equal(spec.IPFamilyPolicy, old.Spec.IPFamilyPolicy) &&
		slices.Equal(spec.IPFamilies, old.Spec.IPFamilies) && slices.Equal(spec.ClusterIPs, old.Spec.ClusterIPs) {
		return nil
	}
	errs := fitToPolicy(spec, &old.Spec)
	for i := len(spec.IPFamilies); i < len(spec.ClusterIPs) && !isHeadless(s); i++ {
		family := familyOf(check.ParseIP(spec.ClusterIPs[i]))
		spec.IPFamilies = append(spec.IPFamilies, family)
		if !r.rangeOf(family).IsValid() {
			errs.Invalid(field.NewPath("spec", "clusterIPs").Index(i), spec.ClusterIPs[i], "the cluster has no range of this family")
		}
	}
	if len(errs) == 0 && !isHeadlessWithoutSelector(s) {
		errs = r.checkFamiliesAreServed(spec, old)
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = append(spec.IPFamilies, familyOf(r.ClusterIPs[0].Addr()))
	}
	second := otherFamily(spec.IPFamilies[0])
	if len(spec.IPFamilies) == 1 && *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack &&
		(isHeadlessWithoutSelector(s) || r.rangeOf(second).IsValid()) {
		spec.IPFamilies = append(spec.IPFamilies, second)
	}
	return errs.List()
}

// fitToPolicy lets a change to SingleStack, and nothing else, take the second family away.
func fitToPolicy(spec, was *corev1.ServiceSpec) (errs check.Errors) {
	path, policy := field.NewPath("spec", "ipFamilyPolicy"), *spec.IPFamilyPolicy
	if policy != corev1.IPFamilyPolicySingleStack {
		if len(spec.ClusterIPs) < len(was.ClusterIPs) || len(spec.IPFamilies) < len(was.IPFamilies) {
			errs.Invalid(path, policy, "must be SingleStack to give up the second family")
		}
		return errs
	}
	if len(spec.ClusterIPs) > 1 && slices.Equal(spec.ClusterIPs, was.ClusterIPs) {
		spec.ClusterIPs = spec.ClusterIPs[:1]
	}
	if len(spec.IPFamilies) > 1 && slices.Equal(spec.IPFamilies, was.IPFamilies) {
		spec.IPFamilies = spec.IPFamilies[:1]
	}
	if len(spec.ClusterIPs) > 1 || len(spec.IPFamilies) > 1 {
		errs.Invalid(path, policy, "must be PreferDualStack or RequireDualStack for two families")
	}
	return errs
}

func (r Ranges) checkFamiliesAreServed(spec *corev1.ServiceSpec, old *corev1.Service) (errs check.Errors) {
	isServed := func(family corev1.IPFamily) bool {
		return r.rangeOf(family).IsValid() || !isHeadlessWithoutSelector(old) && slices.Contains(old.Spec.IPFamilies, family)
	}
	policy := *spec.IPFamilyPolicy
	if policy == corev1.IPFamilyPolicyRequireDualStack && (!isServed(corev1.IPv4Protocol) || !isServed(corev1.IPv6Protocol)) {
		errs.Invalid(field.NewPath("spec", "ipFamilyPolicy"), policy, "the cluster has a range of only one family")
	}
	for i, family := range spec.IPFamilies {
		if !isServed(family) {
			errs.Invalid(field.NewPath("spec", "ipFamilies").Index(i), family, "the cluster has no range of this family")
		}
	}
	return errs
}

// validateClusterIPs checks that the addresses and families are well formed, and agree with one another.
func validateClusterIPs(s, old *corev1.Service) field.ErrorList {
	var errs check.Errors
	spec, path := &s.Spec, field.NewPath("spec", "clusterIPs")
	check.OneOf(&errs, field.NewPath("spec", "ipFamilyPolicy"), *spec.IPFamilyPolicy,
		corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	seen := sets.New[corev1.IPFamily]()
	for i, family := range spec.IPFamilies {
		path := field.NewPath("spec", "ipFamilies").Index(i)
		check.OneOf(&errs, path, family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		check.Unique(&errs, path, seen, family)
	}
	if len(spec.ClusterIPs) > 0 && (spec.ClusterIP == "" || spec.ClusterIP != spec.ClusterIPs[0]) {
		errs.Invalid(path, spec.ClusterIPs[0], "must begin with spec.clusterIP")
	}
	var families []corev1.IPFamily
	for i, text := range spec.ClusterIPs {
		if text == corev1.ClusterIPNone && (i == 0 || isHeadless(old)) {
			if len(spec.ClusterIPs) > 1 {
				errs.Invalid(path, text, "must be the only entry")
			}
		} else if ip := errs.IP(path.Index(i), text); ip.IsValid() {
			families = append(families, familyOf(ip))
		}
	}
	allParsed := len(families) == len(spec.ClusterIPs)
	if len(spec.ClusterIPs) > 2 || allParsed && len(families) == 2 && families[0] == families[1] {
		errs.Invalid(path, spec.ClusterIPs, "can hold one IPv4 and one IPv6 address")
	}
	for i := 0; allParsed && i < min(len(families), len(spec.IPFamilies)); i++ {
		if spec.IPFamilies[i] == otherFamily(families[i]) {
			errs.Invalid(path.Index(i), spec.ClusterIPs[i], "must be an "+string(spec.IPFamilies[i])+" address, as spec.ipFamilies says")
		}
	}
	return errs.List()
}
