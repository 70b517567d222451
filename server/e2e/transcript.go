package e2e

import (
	"regexp"
	"strings"
	"sync"
	"testing"
)

// Transcript is the output of a command that is still running.
type Transcript struct {
	mutex sync.Mutex
	text  strings.Builder
}

// Write appends to the output. It is safe for concurrent use.
func (s *Transcript) Write(data []byte) (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.Write(data)
}

// String returns the output so far.
func (s *Transcript) String() string {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.text.String()
}

// Await waits until the output matches each regular expression.
func (s *Transcript) Await(t *testing.T, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		line := regexp.MustCompile("(?m)" + pattern)
		Eventually(t, "the output has "+pattern, func() bool { return line.MatchString(s.String()) })
	}
}
