package policy

import (
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// PodDisruptionBudgets defines PodDisruptionBudget.
func PodDisruptionBudgets() *define.Erased {
	type T = *policyv1.PodDisruptionBudget
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: policyv1.SchemeGroupVersion, Kind: "PodDisruptionBudget",
			Plural: "poddisruptionbudgets", ShortNames: []string{"pdb"},
			Namespaced: true, ValidName: define.AnyPathSegment, AllowsUnqualifiedFinalizers: true,
			CountsGenerations: true, UpdateNeedsVersion: true,
		},
		PrepareCreate: func(b T) { b.Status = policyv1.PodDisruptionBudgetStatus{} },
		Validate:      validateBudget,
		Update:        define.Update[T]{ResetFields: []string{"status"}},
		Subresources:  workload.Status(define.Update[T]{Validate: validateBudgetStatus}),
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Min Available", "The pods that must stay.", func(b T) string { return amountCell(b.Spec.MinAvailable) }),
			define.NewColumn("Max Unavailable", "The pods that may be missing.", func(b T) string {
				return amountCell(b.Spec.MaxUnavailable)
			}),
			workload.CountColumn("Allowed Disruptions", "The pods that may be evicted now.", func(b T) int32 {
				return b.Status.DisruptionsAllowed
			}),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func validateBudget(b *policyv1.PodDisruptionBudget) field.ErrorList {
	var errs check.Errors
	spec, path := &b.Spec, field.NewPath("spec")
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		errs.Invalid(path, field.OmitValueType{}, "give minAvailable or maxUnavailable, not both")
	}
	workload.CheckIntOrPercentUpTo100(&errs, path.Child("minAvailable"), spec.MinAvailable)
	workload.CheckIntOrPercentUpTo100(&errs, path.Child("maxUnavailable"), spec.MaxUnavailable)
	errs.LabelSelector(path.Child("selector"), spec.Selector)
	if policy := spec.UnhealthyPodEvictionPolicy; policy != nil {
		check.OneOf(&errs, path.Child("unhealthyPodEvictionPolicy"), *policy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
	}
	return errs.List()
}

func validateBudgetStatus(b, _ *policyv1.PodDisruptionBudget) field.ErrorList {
	s, path := &b.Status, field.NewPath("status")
	var errs check.Errors
	errs.Conditions(path.Child("conditions"), s.Conditions)
	workload.Counts{
		"disruptionsAllowed": s.DisruptionsAllowed, "currentHealthy": s.CurrentHealthy,
		"desiredHealthy": s.DesiredHealthy, "expectedPods": s.ExpectedPods,
	}.Check(&errs, path)
	return errs.List()
}

func amountCell(amount *intstr.IntOrString) string {
	if amount == nil {
		return "N/A"
	}
	return amount.String()
}
