package workload

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// Counts holds the numbers of a spec or a status by their JSON names.
type Counts map[string]int32

// Check requires that none is negative.
func (c Counts) Check(errs *check.Errors, parent *field.Path) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		check.NotNegative(errs, parent.Child(name), new(c[name]))
	}
}

// CheckWithin requires that none of the named parts is more than the named whole.
func (c Counts) CheckWithin(errs *check.Errors, parent *field.Path, whole string, parts ...string) {
	for _, part := range parts {
		if c[part] > c[whole] {
			errs.Invalid(parent.Child(part), c[part], "must not be more than "+parent.Child(whole).String())
		}
	}
}

// CheckNotDecreasing refuses a count of a status that has gone down.
func CheckNotDecreasing(errs *check.Errors, name string, count, old int32) {
	if count < old {
		errs.Invalid(field.NewPath("status", name), count, fmt.Sprintf("must not go down from %d", old))
	}
}
