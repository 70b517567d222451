package document

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kjson "sigs.k8s.io/json"
)

// QuotingError is a Status with a library's message, which may quote a body or a stored object.
type QuotingError struct {
	*apierrors.StatusError
	// Redacted is a message for the same fault that quotes no value.
	Redacted string
}

func (q *QuotingError) Unwrap() error { return q.StatusError }

const undecodable = "the body cannot be decoded: "

// Malformed is the error for a body that a library cannot read.
func Malformed(cause error) error {
	var position string
	if isSyntax, offset := kjson.SyntaxErrorOffset(cause); isSyntax {
		position = fmt.Sprintf(" (at byte %d)", offset)
	}
	return &QuotingError{apierrors.NewBadRequest(undecodable + cause.Error() + position), undecodable + Describe(cause) + position}
}

// malformed is for a reason that is known to quote nothing.
func malformed(reason string) error { return apierrors.NewBadRequest(undecodable + reason) }

// Describe gives a decoder's error without the values in it. Of an error that it does not know, it repeats nothing.
func Describe(cause error) string {
	if isSyntax, _ := kjson.SyntaxErrorOffset(cause); isSyntax {
		return "the JSON is malformed or cut short"
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		found, _, _ := strings.Cut(mismatch.Value, " ")
		return fmt.Sprintf("field %q has a JSON %s that is no %s", mismatch.Field, found, mismatch.Type)
	}
	if offset, ok := errors.AsType[base64.CorruptInputError](cause); ok {
		return fmt.Sprintf("a value under data is not base64, from its byte %d; plain text goes under stringData", offset)
	}
	if errors.As(cause, new(*time.ParseError)) {
		return "a time is not in the form of RFC 3339"
	}
	if text, ok := strings.CutPrefix(cause.Error(), "yaml: "); ok {
		// With a line number, the parser has fixed wording. Without, a value follows the first of these marks.
		if mark := strings.IndexAny(text, "'`\":!"); mark >= 0 && !strings.HasPrefix(text, "line ") {
			return "the YAML has a value that may need quotes: " + strings.TrimSpace(text[:mark])
		}
		return cause.Error()
	}
	return "a value or a directive does not fit the kind"
}
