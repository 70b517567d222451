package pod

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/quantity"
)

// nameRule checks the name of a resource.
type nameRule func(*field.Path, corev1.ResourceName)

func (v *validator) requirements(path *field.Path, r *corev1.ResourceRequirements, checkName nameRule) {
	limits, requests := path.Child("limits"), path.Child("requests")
	names := slices.Concat(v.amounts(limits, r.Limits, checkName), v.amounts(requests, r.Requests, checkName))
	if slices.ContainsFunc(names, isHugePages) && !slices.ContainsFunc(names, isCPUOrMemory) {
		v.Forbidden(path, "huge pages need an amount of cpu or memory too")
	}
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request := r.Requests[name]
		switch limit, limited := r.Limits[name]; {
		case !limited && !allowsOvercommit(name):
			v.Required(limits, fmt.Sprintf("a request for %q needs an equal limit", name))
		case limited && !allowsOvercommit(name) && request.Cmp(limit) != 0:
			v.Invalid(requests, request.String(), fmt.Sprintf("must equal the limit on %q, %s", name, &limit))
		case limited && request.Cmp(limit) > 0:
			v.Invalid(requests, request.String(), fmt.Sprintf("is more than the limit on %q, %s", name, &limit))
		}
	}
	v.usedClaims(path.Child("claims"), r.Claims)
}

// amounts checks each entry by itself, and returns the names.
func (v *validator) amounts(list *field.Path, amounts corev1.ResourceList, checkName nameRule) []corev1.ResourceName {
	names := slices.Sorted(maps.Keys(amounts))
	for _, name := range names {
		path, amount := list.Key(string(name)), amounts[name]
		checkName(path, name)
		quantity.Check(v.Errors, path, name, amount)
		if isHugePages(name) && !isWholePages(name, amount) {
			v.Invalid(path, amount.String(), "must be a multiple of the page size in its name")
		}
	}
	return names
}

func isWholePages(name corev1.ResourceName, amount resource.Quantity) bool {
	size := strings.TrimPrefix(string(name), corev1.ResourceHugePagesPrefix)
	// No page is as large as a long exponent says, and parsing one takes time in proportion to its value.
	exponent := strings.IndexAny(size, "eE")
	if len(size) > content.DNS1123LabelMaxLength || exponent >= 0 && len(size)-exponent > len("e+18") {
		return false
	}
	page, err := resource.ParseQuantity(size)
	return err == nil && page.Value() > 0 && page.MilliValue()%1000 == 0 && amount.Value()%page.Value() == 0
}

func (v *validator) containerResourceName(path *field.Path, name corev1.ResourceName) {
	v.LabelKey(path, string(name))
	hasDomain := strings.Contains(string(name), "/")
	switch {
	case !hasDomain && !isPodLevel(name) && name != corev1.ResourceEphemeralStorage:
		v.Invalid(path, name, "must be cpu, memory, ephemeral-storage, hugepages-SIZE or a name with a domain")
	case !isNative(name) && !quantity.IsExtended(name):
		v.Invalid(path, name, `must still be a valid name with "requests." before it, and not begin that way`)
	}
}

func (v *validator) podResourceName(path *field.Path, name corev1.ResourceName) {
	switch problems := content.IsLabelKey(string(name)); {
	case len(problems) > 0:
		v.Invalid(path, name, problems...)
	case isPodLevel(name):
	case strings.Contains(string(name), "/") || isQuotaName(name):
		v.Add(field.NotSupported(path, name, []string{"cpu", "hugepages-SIZE", "memory"}))
	default:
		v.Invalid(path, name, "is not the name of a resource")
	}
}

// isQuotaName reports whether a name without a domain means something to Kubernetes, if only in a quota.
func isQuotaName(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceEphemeralStorage, corev1.ResourceStorage, corev1.ResourceRequestsStorage,
		corev1.ResourceRequestsCPU, corev1.ResourceRequestsMemory, corev1.ResourceRequestsEphemeralStorage,
		corev1.ResourceLimitsCPU, corev1.ResourceLimitsMemory, corev1.ResourceLimitsEphemeralStorage:
		return true
	}
	return quantity.IsCounted(name) || strings.HasPrefix(string(name), corev1.ResourceRequestsHugePagesPrefix)
}

// podResources checks the amounts for the pod as a whole, which must cover its containers'.
func (v *validator) podResources(path *field.Path) {
	r := v.spec.Resources
	if r == nil {
		return
	}
	if isWindows(v.spec) {
		v.Forbidden(path, "a Windows pod cannot have this")
		return
	}
	if r.Claims != nil {
		v.Forbidden(path.Child("claims"), "only containers use claims")
	}
	v.requirements(path, r, v.podResourceName)
	for _, name := range exceeding(peak(v.spec, requestsOf), r.Requests) {
		v.Invalid(path.Child("requests").Key(string(name)), field.OmitValueType{}, "is less than the containers request together")
	}
	for _, name := range exceeding(peak(v.spec, limitsOf), r.Limits) {
		if isHugePages(name) {
			v.Invalid(path.Child("limits").Key(string(name)), field.OmitValueType{}, "is less than the containers' limits together")
		}
	}
	for i := range v.spec.Containers {
		for _, name := range exceeding(v.spec.Containers[i].Resources.Limits, r.Limits) {
			v.Invalid(path.Child("containers").Index(i).Key(string(name)).Child("limits"),
				field.OmitValueType{}, "is more than the pod's limit")
		}
	}
}

// exceeding returns the names of the amounts that have a bound and are past it.
func exceeding(amounts, bounds corev1.ResourceList) (names []corev1.ResourceName) {
	for name, amount := range amounts {
		if bound, ok := bounds[name]; ok && amount.Cmp(bound) > 0 {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (v *validator) resizePolicy(path *field.Path, policies []corev1.ContainerResizePolicy) {
	seen := sets.New[corev1.ResourceName]()
	for i, policy := range policies {
		check.Unique(v.Errors, path.Index(i), seen, policy.ResourceName)
		requireOneOf(v.Errors, path, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		requireOneOf(v.Errors, path, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if v.spec.RestartPolicy == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired {
			v.Invalid(path, policy.RestartPolicy, "must be NotRequired in a pod that never restarts")
		}
	}
}

// resourceClaims checks the claims that the pod declares, and notes their names for usedClaims.
func (v *validator) resourceClaims(list *field.Path) {
	for i, claim := range v.spec.ResourceClaims {
		path := list.Index(i)
		if v.NotEmpty(path.Child("name"), claim.Name) && check.Unique(v.Errors, path.Child("name"), v.claims, claim.Name) {
			v.DNSLabel(path.Child("name"), claim.Name)
		}
		if (claim.ResourceClaimName == nil) == (claim.ResourceClaimTemplateName == nil) {
			v.Invalid(path, claim.Name, "needs exactly one of resourceClaimName and resourceClaimTemplateName")
		}
		v.nameIfSet(path.Child("resourceClaimName"), claim.ResourceClaimName)
		v.nameIfSet(path.Child("resourceClaimTemplateName"), claim.ResourceClaimTemplateName)
	}
}

// usedClaims lets a container use a claim whole, or each of its requests once.
func (v *validator) usedClaims(list *field.Path, claims []corev1.ResourceClaim) {
	seen, names := sets.New[corev1.ResourceClaim](), sets.New[string]()
	for i, claim := range claims {
		path := list.Index(i)
		if !v.NotEmpty(path, claim.Name) {
			continue
		}
		if seen.HasAny(claim, corev1.ResourceClaim{Name: claim.Name}) || claim.Request == "" && names.Has(claim.Name) {
			v.Add(field.Duplicate(path, claim.Name))
		}
		seen.Insert(claim)
		names.Insert(claim.Name)
		if claim.Request != "" {
			v.DNSLabel(path.Child("request"), claim.Request)
		}
		if !v.claims.Has(claim.Name) {
			v.Add(field.NotFound(path, claim.Name))
		}
	}
}
