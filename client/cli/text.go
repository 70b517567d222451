package cli

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const columnGap = 3

// escapeControls escapes the characters that a terminal would interpret instead of showing.
func escapeControls(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// runeWidth is how many cells of a terminal a graphic character takes.
func runeWidth(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}

func textWidth(text string) (cells int) {
	for _, r := range text {
		cells += runeWidth(r)
	}
	return cells
}

// layout is the width of each column of a table. It only grows.
type layout []int

func (l *layout) fit(rows ...[]string) {
	for _, row := range rows {
		for i, cell := range row {
			if i == len(*l) {
				*l = append(*l, 0)
			}
			(*l)[i] = max((*l)[i], textWidth(cell))
		}
	}
}

// lines widens the layout for the rows, and sets them in it.
func (l *layout) lines(rows ...[]string) []string {
	l.fit(rows...)
	lines := make([]string, len(rows))
	for n, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell + strings.Repeat(" ", (*l)[i]-textWidth(cell)+columnGap))
		}
		lines[n] = strings.TrimRight(line.String(), " ")
	}
	return lines
}

// tableRow is a row of the server's table.
type tableRow struct {
	Cells  []json.RawMessage `json:"cells"`
	Object struct {
		Metadata struct {
			CreationTimestamp metav1.Time `json:"creationTimestamp"`
		} `json:"metadata"`
	} `json:"object"`
}

// columns are the server's, of which those with a priority are shown only in a wide table.
type columns struct {
	all    []metav1.TableColumnDefinition
	isWide bool
}

func (c columns) pick(cell func(int) string) (cells []string) {
	for i, column := range c.all {
		if c.isWide || column.Priority == 0 {
			cells = append(cells, escapeControls(cell(i)))
		}
	}
	return cells
}

func (c columns) header() []string {
	return c.pick(func(i int) string { return strings.ToUpper(c.all[i].Name) })
}

func (c columns) cells(row tableRow) []string {
	return c.pick(func(i int) (text string) {
		if i >= len(row.Cells) || string(row.Cells[i]) == "null" {
			return "<none>"
		}
		if json.Unmarshal(row.Cells[i], &text) != nil {
			return string(row.Cells[i])
		}
		return text
	})
}

func (in *invocation) print(lines ...string) error {
	_, err := fmt.Fprintln(in.out, strings.Join(lines, "\n"))
	return err
}
