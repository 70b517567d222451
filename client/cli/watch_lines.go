package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/coracle/coracle/client/internal/listwatch"
)

// appendOnly is a display that never goes back over what it has printed.
type appendOnly struct{}

func (appendOnly) tick() <-chan time.Time { return nil }

func (appendOnly) refresh() error { return nil }

// jsonLines prints each change as the API has it.
type jsonLines struct {
	appendOnly
	in *invocation
}

func (j jsonLines) show(_ *watchTarget, event listwatch.Event) error {
	if event.Item.JSON == nil {
		return nil
	}
	var object bytes.Buffer
	if err := json.Compact(&object, event.Item.JSON); err != nil {
		return err
	}
	return j.in.print(fmt.Sprintf(`{"type":%q,"object":%s}`, event.Type, escapeJSONControls(object.String())))
}

// escapeJSONControls escapes the controls that JSON allows in a string. The value stays the same.
func escapeJSONControls(compact string) string {
	var out strings.Builder
	for _, r := range compact {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// rowPrinter prints a row for each change, and each table's header when it is new.
type rowPrinter struct {
	appendOnly
	in     *invocation
	tables map[*watchTarget]*printedTable
}

type printedTable struct {
	layout layout
	// pending holds the present objects until all have come, so that their columns line up.
	pending [][]string
	// header is the last one printed.
	header []string
}

func (s *rowPrinter) show(target *watchTarget, event listwatch.Event) error {
	table := s.tables[target]
	if table == nil {
		table = new(printedTable)
		s.tables[target] = table
	}
	shown := columns{event.Columns, target.isWide}
	if event.Item.JSON != nil && event.Type != listwatch.Redrawn {
		var row tableRow
		if err := json.Unmarshal(event.Item.JSON, &row); err != nil {
			return err
		}
		table.pending = append(table.pending, slices.Insert(target.cells(shown, event.Item.Meta, row), 0, string(event.Type)))
	}
	if table.header == nil && event.Type != watch.Bookmark {
		return nil
	}
	if header := slices.Insert(target.header(shown), 0, "EVENT"); !slices.Equal(header, table.header) {
		table.header, table.layout = header, layout{len(watch.Modified)}
		table.pending = slices.Insert(table.pending, 0, header)
	}
	if len(table.pending) == 0 {
		return nil
	}
	lines := table.layout.lines(table.pending...)
	table.pending = nil
	return s.in.print(lines...)
}

func (s *watchTarget) header(shown columns) []string {
	if s.showsNamespace {
		return slices.Insert(shown.header(), 0, "NAMESPACE")
	}
	return shown.header()
}

func (s *watchTarget) cells(shown columns, meta listwatch.Meta, row tableRow) []string {
	cells := shown.cells(row)
	if name := slices.Index(shown.header(), "NAME"); name >= 0 {
		cells[name] = s.prefix + cells[name]
	}
	if s.showsNamespace {
		return slices.Insert(cells, 0, escapeControls(meta.Namespace))
	}
	return cells
}
