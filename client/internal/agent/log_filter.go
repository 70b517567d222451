package agent

import (
	"slices"
	"strings"
	"unicode"
)

const maxRemembered = 128

// logFilter remembers the latest messages that were logged, so that they are not logged again.
type logFilter []string

func (n *logFilter) isNew(text string) bool {
	if slices.Contains(*n, text) {
		return false
	}
	*n = append((*n)[max(0, len(*n)+1-maxRemembered):], text)
	return true
}

// withoutNumbers makes errors equal that differ only in a port.
func withoutNumbers(text string) string {
	return strings.Join(strings.FieldsFunc(text, unicode.IsDigit), "")
}
