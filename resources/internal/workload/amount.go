package workload

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// CheckIntOrPercent validates a number of pods or a percentage of them, if there is one, and returns its figure.
func CheckIntOrPercent(errs *check.Errors, path *field.Path, amount *intstr.IntOrString) int {
	switch {
	case amount == nil:
		return 0
	case amount.Type == intstr.Int:
		check.NotNegative(errs, path, &amount.IntVal)
	case isPercentage(amount):
		figure, _ := strconv.Atoi(strings.TrimSuffix(amount.StrVal, "%")) // too many digits give the largest int
		return figure
	default:
		errs.Invalid(path, amount, "must be a whole number, or a percentage such as 25%")
	}
	return amount.IntValue()
}

// CheckIntOrPercentUpTo100 is CheckIntOrPercent for a part of the pods, which cannot be more than all of them.
func CheckIntOrPercentUpTo100(errs *check.Errors, path *field.Path, amount *intstr.IntOrString) int {
	figure := CheckIntOrPercent(errs, path, amount)
	if figure > 100 && isPercentage(amount) {
		errs.Invalid(path, amount, "must not be over 100%")
	}
	return figure
}

func isPercentage(amount *intstr.IntOrString) bool {
	return amount.Type == intstr.String && len(validation.IsValidPercent(amount.StrVal)) == 0
}
