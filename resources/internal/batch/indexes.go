package batch

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// span is the indexes from first to last, both included.
type span struct{ first, last int32 }

// indexes is a set of a job's indexes, as spans in rising order.
type indexes []span

// parseIndexes reads a list such as "1,3-5,7".
func parseIndexes(list string) (found indexes, ok bool) {
	if list == "" {
		return nil, true
	}
	previous := int64(-1)
	for item := range strings.SplitSeq(list, ",") {
		var bounds []int32
		for _, text := range strings.SplitN(item, "-", 2) {
			index, err := strconv.ParseInt(text, 10, 32)
			if err != nil || index <= previous {
				return nil, false
			}
			bounds = append(bounds, int32(index))
			previous = index
		}
		found = append(found, span{bounds[0], bounds[len(bounds)-1]})
	}
	return found, true
}

// checkIndexes validates a list, and returns its indexes if it is valid.
func checkIndexes(errs *check.Errors, path *field.Path, list string, completions int32) indexes {
	switch found, ok := parseIndexes(list); {
	case !ok:
		errs.Invalid(path, list, "must be indexes and ranges in rising order, such as 1,3-5")
	case len(found) > 0 && found[len(found)-1].last >= completions:
		errs.Invalid(path, list, fmt.Sprintf("every index must be below the %d completions", completions))
	default:
		return found
	}
	return nil
}

func (x indexes) count() (count int32) {
	for _, s := range x {
		count += s.last - s.first + 1
	}
	return count
}

func (x indexes) overlaps(y indexes) bool {
	for len(x) > 0 && len(y) > 0 {
		switch {
		case x[0].last < y[0].first:
			x = x[1:]
		case y[0].last < x[0].first:
			y = y[1:]
		default:
			return true
		}
	}
	return false
}
