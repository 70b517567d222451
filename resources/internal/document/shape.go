package document

import (
	"bytes"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// The limits on a document. Bytes alone do not bound the work: three of them can become
// a struct of hundreds, and field tracking takes time quadratic in the size of one map.
const (
	MaxBytes   = 3 << 20
	MaxDepth   = 100
	maxEntries = 10_000
	maxValues  = 200_000
)

// TooLarge is the error for input past a limit.
func TooLarge(format string, args ...any) error {
	return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(format, args...))
}

// TooDeep is the error for nesting past MaxDepth.
func TooDeep() error {
	return apierrors.NewBadRequest(fmt.Sprintf("the nesting is deeper than the limit of %d levels", MaxDepth))
}

func tooManyEntries() error {
	return TooLarge("a list or map has more than the limit of %d entries", maxEntries)
}

func tooManyValues() error {
	return TooLarge("the object has more than the limit of %d values", maxValues)
}

// CheckShape holds JSON to the limits in one pass, without allocating.
func CheckShape(text []byte) error {
	if len(text) > MaxBytes {
		return TooLarge("the object is larger than the limit of %d bytes", MaxBytes)
	}
	var commas [MaxDepth + 1]int32
	depth, values := 0, 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			if bytes.HasPrefix(text[i:], []byte(`".":`)) {
				commas[depth]-- // managedFields repeats each map with this one key more
			}
			i = endOfString(text, i)
			continue
		case '{', '[':
			depth++
			if depth > MaxDepth {
				return TooDeep()
			}
			commas[depth] = 0
		case '}', ']':
			depth = max(depth-1, 0)
			continue
		case ',':
			commas[depth]++
			if commas[depth] >= maxEntries {
				return tooManyEntries()
			}
		default:
			continue
		}
		values++
		if values > maxValues {
			return tooManyValues()
		}
	}
	return nil
}

// endOfString returns the index of the quote that closes the one at start.
func endOfString(text []byte, start int) int {
	for i := start + 1; ; i++ {
		next := bytes.IndexByte(text[i:], '"')
		if next < 0 {
			return len(text)
		}
		i += next
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i
		}
	}
}
