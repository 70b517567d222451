// Package patch applies JSON, merge and strategic merge patches to JSON, within limits. Every error is a Status.
package patch

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/document"
)

const (
	maxOperations = 10_000
	// The library copies a value once for each level above it, so size times depth is its time and its memory.
	maxBytesTimesDepth = 32 << 20
)

func tooCostly() error {
	return document.TooLarge("the patch's size times its nesting is past the limit of %d", maxBytesTimesDepth)
}

// weight is the sum over all text in a value of its length times its depth.
func weight(value any, depth int) (sum int) {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			sum += depth*len(name) + weight(inner, depth+1)
		}
	case []any:
		for _, inner := range value {
			sum += weight(inner, depth+1)
		}
	case string:
		sum = depth * len(value)
	}
	return sum + depth
}

// Patch is a parsed patch.
type Patch struct {
	// Apply may be called again on a newer original.
	Apply func(original []byte) ([]byte, error)
	// Duplicates are the fields that the patch names twice.
	Duplicates []error
	// CopiesValues is set if it copies or moves values that it does not hold itself.
	CopiesValues bool
	// IsEmpty is set for a JSON patch with no operations.
	IsEmpty bool
	fields  map[string]any // nil if it is not an object, or has a directive for the whole
}

// Touches reports whether the patch may read or change a top-level field.
func (p *Patch) Touches(field string) bool {
	_, named := p.fields[field]
	return named || p.fields == nil
}

// Parse prepares a patch for objects like example.
func Parse(patchType types.PatchType, body []byte, example runtime.Object) (*Patch, error) {
	parse := parseMerge
	switch patchType {
	case types.MergePatchType:
	case types.JSONPatchType:
		parse = parseOperations
	case types.StrategicMergePatchType:
		parse = func(text []byte) (*Patch, error) { return parseStrategic(text, example) }
	default:
		return nil, document.Unsupported(string(patchType), string(types.JSONPatchType),
			string(types.MergePatchType), string(types.StrategicMergePatchType), string(types.ApplyYAMLPatchType))
	}
	text, err := document.FromJSON(body)
	if err != nil {
		return nil, err
	}
	return parse(text)
}

func parseMerge(text []byte) (*Patch, error) {
	p := &Patch{Apply: func(original []byte) ([]byte, error) {
		patched, err := jsonpatch.MergePatch(original, text)
		if err != nil {
			return nil, document.Malformed(err)
		}
		return patched, nil
	}}
	var err error
	if p.Duplicates, err = kjson.UnmarshalStrict(text, &p.fields); err != nil {
		return nil, document.Malformed(err)
	}
	if weight(p.fields, 0) > maxBytesTimesDepth {
		return nil, tooCostly()
	}
	return p, nil
}

// limitCopies sets the library's only guard against a few copy operations that double the object each time.
// It is a variable of that package, so it is written once.
var limitCopies = sync.OnceFunc(func() { jsonpatch.AccumulatedCopySizeLimit = document.MaxBytes })

func parseOperations(text []byte) (*Patch, error) {
	var steps []struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		From  string `json:"from"`
		Value any    `json:"value"`
	}
	strictErrs, err := kjson.UnmarshalStrict(text, &steps)
	if err != nil {
		return nil, document.Malformed(fmt.Errorf("a JSON patch is a list of operations: %w", err))
	}
	if len(steps) > maxOperations {
		return nil, document.TooLarge("the patch has more than the limit of %d operations", maxOperations)
	}
	// Moves and copies could nest shallow values into a deep one, which is slow to encode.
	stacked, deepest, copiesValues := 0, 0, false
	for _, step := range steps {
		depth := strings.Count(step.Path, "/")
		if step.Op == "move" || step.Op == "copy" {
			copiesValues = true
			stacked += max(depth-strings.Count(step.From, "/"), 0)
		}
		deepest = max(deepest, depth, stacked)
		if deepest > document.MaxDepth {
			return nil, document.TooDeep()
		}
	}
	operations, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, document.Malformed(err)
	}
	limitCopies()
	p := &Patch{Duplicates: strictErrs, CopiesValues: copiesValues, IsEmpty: len(steps) == 0}
	p.Apply = func(original []byte) (patched []byte, err error) {
		defer refusePanic(&err)
		if deepest*(len(text)+len(original)) > maxBytesTimesDepth {
			return nil, tooCostly()
		}
		patched, err = operations.Apply(original)
		if _, ok := errors.AsType[*jsonpatch.AccumulatedCopySizeError](err); ok {
			return nil, document.TooLarge("the patch copies more than the limit of %d bytes", document.MaxBytes)
		} else if err != nil {
			return nil, inapplicable(err)
		}
		return patched, nil
	}
	return p, nil
}

func inapplicable(cause error) error {
	const prefix = "the patch does not apply: "
	redacted := "an operation, a directive or a list in it does not fit the object"
	if errors.Is(cause, jsonpatch.ErrTestFailed) || errors.Is(cause, jsonpatch.ErrMissing) || errors.Is(cause, jsonpatch.ErrInvalidIndex) {
		redacted = cause.Error() // these name only a path
	}
	return &document.QuotingError{Redacted: prefix + redacted, StatusError: &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
		Message: prefix + cause.Error(), Details: &metav1.StatusDetails{},
	}}}
}

// refusePanic is for the patch libraries, which panic on some ill-typed patches, such as a map for a merge key.
func refusePanic(err *error) {
	if cause := recover(); cause != nil {
		*err = inapplicable(fmt.Errorf("%v", cause))
	}
}
