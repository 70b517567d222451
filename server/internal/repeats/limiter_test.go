package repeats

import (
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type lines struct {
	mu  sync.Mutex
	all []string
}

func (l *lines) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, string(line))
	return len(line), nil
}

// count returns how many lines hold a text, and how many records they stand for.
func (l *lines) count(text string) (written, records int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, line := range l.all {
		if !strings.Contains(line, text) {
			continue
		}
		repeats := 1
		if match := regexp.MustCompile(`repeats=(\d+)`).FindStringSubmatch(line); match != nil {
			repeats, _ = strconv.Atoi(match[1])
		}
		written, records = written+1, records+repeats
	}
	return written, records
}

func TestRepeatsAreLimitedAndAllCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out, limiter := new(lines), NewLimiter("audit")
		logger := limiter.Wrap(slog.New(slog.NewTextHandler(out, nil))).With("part", "x")
		expect := func(text string, mostLines, records int) {
			t.Helper()
			if written, counted := out.count(text); written > mostLines || counted != records {
				t.Errorf("%s: got %d lines for %d records, want at most %d for %d", text, written, counted, mostLines, records)
			}
		}
		for i := range 1000 {
			logger.Error("varied", "n", i)
			logger.Info("audit", "finding", "the same")
			logger.Warn("few", "file", i%50)
		}
		expect("varied", maxLines, maxLines)
		expect("audit", 1000, 1000)
		if written, _ := out.count("msg=few part=x file=49"); written == 0 {
			t.Error("the fiftieth file was not named")
		}
		time.Sleep(minPeriod + time.Second)
		expect("varied", maxLines+1, 1000)

		const day = 24 * 60 * 6
		for range day {
			logger.Error("steady", "error", "the same")
			time.Sleep(10 * time.Second)
		}
		limiter.Flush()
		expect("steady", 30*(maxIdentical+1), day)

		for i := range 1000 {
			logger.Error(fmt.Sprint("unique ", i))
		}
		limiter.Flush()
		expect("unique", maxMessages+maxIdentical+1, 1000)
	})
}
