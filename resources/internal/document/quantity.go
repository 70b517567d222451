package document

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"
)

// A quantity is expanded while it is decoded, so "1e-999999999" would take hours and gigabytes.
const (
	maxQuantityDigits = 64
	maxExponentDigits = 3
)

func costlyQuantity() error {
	return apierrors.NewBadRequest(fmt.Sprintf(
		"a quantity is malformed, or past the limit of %d digits and %d in its exponent", maxQuantityDigits, maxExponentDigits))
}

// CheckQuantities refuses JSON that has a costly number where objects like example have a quantity.
// Elsewhere such text is harmless. To tell which, it makes each such number invalid in a copy and decodes that.
// If something else stops the decoding, the JSON is refused with what undecodable makes of the error.
func CheckQuantities(text []byte, example runtime.Object, undecodable func(error) error) error {
	positions := costlyNumbers(text)
	if len(positions) == 0 || !json.Valid(text) {
		return nil
	}
	masked := bytes.Clone(text)
	for _, i := range positions {
		masked[i] = 'a' // still valid in base64 and in a \u escape
	}
	err := kjson.UnmarshalCaseSensitivePreserveInts(masked, reflect.New(reflect.TypeOf(example).Elem()).Interface())
	wasBare, _ := kjson.SyntaxErrorOffset(err)
	if wasBare || errors.Is(err, resource.ErrFormatWrong) || errors.Is(err, resource.ErrSuffix) {
		return costlyQuantity()
	} else if err != nil {
		return undecodable(err)
	}
	return nil
}

// costlyNumbers returns a position inside each run of characters that would be costly as a quantity.
func costlyNumbers(text []byte) (positions []int) {
	isDigit := func(i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }
	run := 0
	for i, c := range text {
		if isDigit(i) || c == '.' {
			run++
			if run == maxQuantityDigits+1 {
				positions = append(positions, i)
			}
			continue
		}
		run = 0
		if c != 'e' && c != 'E' {
			continue
		}
		start := i + 1
		if start < len(text) && (text[start] == '-' || text[start] == '+') {
			start++
		}
		end := start
		for isDigit(end) {
			end++
		}
		// Hashes and UIDs go on after such digits, and no quantity does.
		goesOn := end < len(text) && (text[end] == '-' || 'a' <= text[end] && text[end] <= 'f')
		if end-start > maxExponentDigits && !goesOn {
			positions = append(positions, end-1)
		}
	}
	return positions
}
