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

	"github.com/coracle/coracle/client/internal/listwatch"
)

const (
	// A burst of changes makes one frame. With none, frames only keep up with ages and the window's size.
	afterChange, whenQuiet = 50 * time.Millisecond, time.Second

	clearScreen, cursorHome, clearLine, clearBelow = "\x1b[2J", "\x1b[H", "\x1b[K", "\x1b[J"
)

// screen draws the present state on a terminal, over the last frame.
type screen struct {
	out     io.Writer
	size    func() (width, height int, err error)
	targets []*watchTarget
	tables  map[*watchTarget]*liveTable
	timer   *time.Timer
	isDue   bool
	frame   string
}

type liveTable struct {
	columns columns
	rows    map[listwatch.Meta]tableRow // by namespace and name alone
	isStale bool
}

func newScreen(out io.Writer, targets []*watchTarget, size func() (int, int, error)) *screen {
	s := &screen{out: out, size: size, targets: targets, tables: map[*watchTarget]*liveTable{}, timer: time.NewTimer(whenQuiet)}
	for _, target := range targets {
		s.tables[target] = &liveTable{rows: map[listwatch.Meta]tableRow{}}
	}
	return s
}

func (s *screen) tick() <-chan time.Time { return s.timer.C }

func (s *screen) show(target *watchTarget, event listwatch.Event) error {
	table, key := s.tables[target], listwatch.Meta{Namespace: event.Item.Namespace, Name: event.Item.Name}
	table.columns = columns{event.Columns, target.isWide}
	switch event.Type {
	case watch.Added, watch.Modified, listwatch.Redrawn:
		var row tableRow
		if err := json.Unmarshal(event.Item.JSON, &row); err != nil {
			return err
		}
		table.rows[key] = row
	case watch.Deleted:
		delete(table.rows, key)
	case listwatch.Connected, listwatch.Disconnected:
		table.isStale = event.Type == listwatch.Disconnected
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
	if slices.ContainsFunc(s.targets, func(target *watchTarget) bool { return s.tables[target].isStale }) {
		lines = append(lines, "Disconnected: this is the last known state.")
	}
	const headerAndGap = 2
	spare := height + 1 - len(lines) - headerAndGap*len(s.targets)
	shares := map[*watchTarget]int{}
	byRowCount := func(a, b *watchTarget) int { return len(s.tables[a].rows) - len(s.tables[b].rows) }
	for i, target := range slices.SortedStableFunc(slices.Values(s.targets), byRowCount) {
		shares[target] = min(len(s.tables[target].rows), max(spare/(len(s.targets)-i), 1))
		spare -= shares[target]
	}
	for i, target := range s.targets {
		if i > 0 {
			lines = append(lines, "")
		}
		lines = append(lines, s.tables[target].lines(target, shares[target])...)
	}
	return lines[:min(len(lines), max(height, 0))]
}

func (t *liveTable) lines(target *watchTarget, room int) []string {
	keys := slices.SortedFunc(maps.Keys(t.rows), listwatch.Meta.Compare)
	var rest []string
	if len(keys) > room {
		keys, rest = keys[:room-1], []string{fmt.Sprintf("(%d more)", len(keys)-room+1)}
	}
	rows := [][]string{target.header(t.columns)}
	age := slices.Index(rows[0], "AGE")
	for _, key := range keys {
		cells := target.cells(t.columns, key, t.rows[key])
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
		width -= runeWidth(r)
		if width < 0 {
			return line[:i]
		}
	}
	return line
}
