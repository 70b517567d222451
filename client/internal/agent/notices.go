package agent

import (
	"slices"
	"strings"
	"unicode"
)

const maxNotices = 128

// notices is what the log has said lately, so that it does not say it again.
type notices []string

func (n *notices) isNew(text string) bool {
	if slices.Contains(*n, text) {
		return false
	}
	*n = append((*n)[max(0, len(*n)+1-maxNotices):], text)
	return true
}

// withoutNumbers makes errors equal that differ only in a port.
func withoutNumbers(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}
