package batch

import (
	"math"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

const (
	maxRules     = 20
	maxPatterns  = 20
	maxExitCodes = 255
	maxIndexList = 64 << 10
)

func checkLength(errs *check.Errors, path *field.Path, length, limit int) {
	if length > limit {
		errs.Add(field.TooMany(path, length, limit))
	}
}

func defaultFailurePolicy(policy *batchv1.PodFailurePolicy) {
	if policy == nil {
		return
	}
	for _, rule := range policy.Rules {
		for i := range rule.OnPodConditions {
			define.OrValue(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

func checkFailurePolicy(errs *check.Errors, path *field.Path, spec *batchv1.JobSpec) {
	if spec.PodFailurePolicy == nil {
		return
	}
	containers := sets.New[string]()
	for _, container := range slices.Concat(spec.Template.Spec.Containers, spec.Template.Spec.InitContainers) {
		containers.Insert(container.Name)
	}
	checkLength(errs, path.Child("rules"), len(spec.PodFailurePolicy.Rules), maxRules)
	for i, rule := range spec.PodFailurePolicy.Rules {
		path := path.Child("rules").Index(i)
		if rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil {
			errs.Invalid(path.Child("action"), rule.Action, "needs backoffLimitPerIndex")
		} else if errs.NotEmpty(path.Child("action"), string(rule.Action)) {
			check.OneOf(errs, path.Child("action"), rule.Action, batchv1.PodFailurePolicyActionCount,
				batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		}
		if (rule.OnExitCodes != nil) == (len(rule.OnPodConditions) > 0) {
			errs.Invalid(path, field.OmitValueType{}, "needs exactly one of onExitCodes and onPodConditions")
		}
		if rule.OnExitCodes != nil {
			checkExitCodes(errs, path.Child("onExitCodes"), rule.OnExitCodes, containers)
		}
		checkPatterns(errs, path.Child("onPodConditions"), rule.OnPodConditions)
	}
}

func checkExitCodes(
	errs *check.Errors, path *field.Path, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, containers sets.Set[string],
) {
	if errs.NotEmpty(path.Child("operator"), string(codes.Operator)) {
		check.OneOf(errs, path.Child("operator"), codes.Operator,
			batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	}
	if name := codes.ContainerName; name != nil && !containers.Has(*name) {
		errs.Invalid(path.Child("containerName"), *name, "the template has no such container")
	}
	path = path.Child("values")
	if len(codes.Values) == 0 || !slices.IsSorted(codes.Values) {
		errs.Invalid(path, codes.Values, "must be one or more exit codes in rising order")
	}
	checkLength(errs, path, len(codes.Values), maxExitCodes)
	seen := sets.New[int32]()
	for i, code := range codes.Values {
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			errs.Invalid(path.Index(i), code, "is not the code of a failure")
		}
		check.Unique(errs, path.Index(i), seen, code)
	}
}

func checkPatterns(errs *check.Errors, path *field.Path, patterns []batchv1.PodFailurePolicyOnPodConditionsPattern) {
	checkLength(errs, path, len(patterns), maxPatterns)
	for i, pattern := range patterns {
		errs.LabelKey(path.Index(i).Child("type"), string(pattern.Type))
		check.OneOf(errs, path.Index(i).Child("status"), pattern.Status,
			corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
	}
}

func checkSuccessPolicy(errs *check.Errors, path *field.Path, spec *batchv1.JobSpec) {
	switch policy := spec.SuccessPolicy; {
	case policy == nil:
	case !isIndexed(spec):
		errs.Invalid(path, field.OmitValueType{}, onlyIndexed)
	case len(policy.Rules) == 0:
		errs.Required(path.Child("rules"), "needs at least one rule")
	default:
		checkLength(errs, path.Child("rules"), len(policy.Rules), maxRules)
		for i, rule := range policy.Rules {
			checkSuccessRule(errs, path.Child("rules").Index(i), rule, ptr.Deref(spec.Completions, math.MaxInt32))
		}
	}
}

func checkSuccessRule(errs *check.Errors, path *field.Path, rule batchv1.SuccessPolicyRule, completions int32) {
	candidates := completions
	if list := rule.SucceededIndexes; list != nil {
		if len(*list) > maxIndexList {
			errs.Add(field.TooLong(path.Child("succeededIndexes"), "", maxIndexList))
		}
		candidates = checkIndexes(errs, path.Child("succeededIndexes"), *list, completions).count()
	} else if rule.SucceededCount == nil {
		errs.Required(path, "needs succeededIndexes or succeededCount")
	}
	check.Between(errs, path.Child("succeededCount"), rule.SucceededCount, 0, candidates)
}
