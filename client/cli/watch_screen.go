package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/follow"
)

const (
	// A burst of changes makes one frame. With none, frames only keep up with ages and the window's size.
	afterChange, whenQuiet = 50 * time.Millisecond, time.Second

	clearScreen, cursorHome, clearLine, clearBelow = "\x1b[2J", "\x1b[H", "\x1b[K", "\x1b[J"
)

// screen draws the present state on a terminal, over the last frame.
type screen struct {
	out      io.Writer
	size     func() (width, height int, err error)
	subjects []*subject
	tables   map[*subject]*liveTable
	timer    *time.Timer
	isDue    bool
	frame    string
}

type liveTable struct {
	columns columns
	rows    map[follow.Meta]tableRow // by namespace and name alone
	isStale bool
}

func newScreen(out io.Writer, subjects []*subject, size func() (int, int, error)) *screen {
	s := &screen{out: out, size: size, subjects: subjects, tables: map[*subject]*liveTable{}, timer: time.NewTimer(whenQuiet)}
	for _, of := range subjects {
		s.tables[of] = &liveTable{rows: map[follow.Meta]tableRow{}}
	}
	return s
}

func (s *screen) tick() <-chan time.Time { return s.timer.C }

func (s *screen) show(of *subject, event follow.Event) error {
	table, key := s.tables[of], follow.Meta{Namespace: event.Item.Namespace, Name: event.Item.Name}
	table.columns = columns{event.Columns, of.isWide}
	switch event.Type {
	case watch.Added, watch.Modified, follow.Redrawn:
		var row tableRow
		if err := json.Unmarshal(event.Item.JSON, &row); err != nil {
			return err
		}
		table.rows[key] = row
	case watch.Deleted:
		delete(table.rows, key)
	case follow.Connected, follow.Disconnected:
		table.isStale = event.Type == follow.Disconnected
	}
	if !s.isDue {
		s.isDue = true
		s.timer.Reset(afterChange)
	}
	return nil
}

func (s *screen) refresh() error {
	s.isDue = false
	s.timer.Reset(whenQuiet)
	width, height, err := s.size()
	if err != nil {
		return err
	}
	if width == 0 || height == 0 { // a serial console
		width, height = 80, 24
	}
	var frame strings.Builder
	for _, line := range s.lines(height - 1) { // the cursor rests on the last line
		// A line that reached the edge would lose its last character to clearLine.
		frame.WriteString(clip(line, width-1) + clearLine + "\n")
	}
	if frame.String() == s.frame {
		return nil
	}
	start := cursorHome
	if s.frame == "" {
		start += clearScreen
	}
	s.frame = frame.String()
	_, err = io.WriteString(s.out, start+s.frame+clearBelow)
	return err
}

// lines shares the height among the tables, so that a long one does not push the others off the screen.
func (s *screen) lines(height int) (lines []string) {
	if slices.ContainsFunc(s.subjects, func(of *subject) bool { return s.tables[of].isStale }) {
		lines = append(lines, "Disconnected: this is the last known state.")
	}
	const headerAndGap = 2
	spare := height + 1 - len(lines) - headerAndGap*len(s.subjects)
	shares := map[*subject]int{}
	for i, of := range slices.SortedStableFunc(slices.Values(s.subjects), func(a, b *subject) int { return len(s.tables[a].rows) - len(s.tables[b].rows) }) {
		shares[of] = min(len(s.tables[of].rows), max(spare/(len(s.subjects)-i), 1))
		spare -= shares[of]
	}
	for i, of := range s.subjects {
		if i > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, s.tables[of].lines(of, shares[of])...)
	}
	return lines[:min(len(lines), max(height, 0))]
}

func (t *liveTable) lines(of *subject, room int) []string {
	keys := slices.SortedFunc(maps.Keys(t.rows), follow.Meta.Compare)
	var rest []string
	if len(keys) > room {
		keys, rest = keys[:room-1], []string{fmt.Sprintf("(%d more)", len(keys)-room+1)}
	}
	rows := [][]string{of.header(t.columns)}
	age := slices.Index(rows[0], "AGE")
	for _, key := range keys {
		cells := of.cells(t.columns, key, t.rows[key])
		// The server's figure is as old as the row. It stays if this machine's clock is behind.
		if created := t.rows[key].Object.Metadata.CreationTimestamp; age >= 0 && !created.IsZero() && time.Since(created.Time) >= 0 {
			cells[age] = duration.HumanDuration(time.Since(created.Time))
		}
		rows = append(rows, cells)
	}
	return append(new(layout).lines(rows...), rest...)
}

func clip(line string, width int) string {
	for i, r := range line {
		if width -= runeWidth(r); width < 0 {
			return line[:i]
		}
	}
	return line
}
