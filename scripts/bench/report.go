package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// figures are the samples of each measurement, in the order first taken.
type figures struct {
	names   []string
	samples map[string][]float64
}

// add records a sample. A name that ends in "/s" is a rate, and any other is a cost.
func (f *figures) add(name string, value float64) {
	if f.samples == nil {
		f.samples = map[string][]float64{}
	}
	if f.samples[name] == nil {
		f.names = append(f.names, name)
	}
	f.samples[name] = append(f.samples[name], value)
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// report prints a Markdown table. If the last column is a baseline, as the second of two always is,
// it adds how many times better each other column is.
func report(out io.Writer, columns []column) error {
	heading := []string{""}
	for _, c := range columns {
		heading = append(heading, c.name)
	}
	var compared []column
	switch last := len(columns) - 1; {
	case last == 1:
		compared = columns[:1]
		heading = append(heading, "ratio")
	case columns[last].isBaseline:
		compared = columns[:last]
		for _, c := range compared {
			heading = append(heading, "ratio, "+c.name)
		}
	}
	rows := [][]string{heading, append([]string{"---"}, slices.Repeat([]string{"--:"}, len(heading)-1)...)}
	for _, name := range columns[0].figures.names {
		row := []string{name}
		var values []float64
		for _, c := range columns {
			values = append(values, median(c.figures.samples[name]))
			row = append(row, fmt.Sprintf("%.1f", values[len(values)-1]))
		}
		for i := range compared {
			if baseline := values[len(values)-1]; strings.HasSuffix(name, "/s") {
				row = append(row, ratio(values[i], baseline))
			} else {
				row = append(row, ratio(baseline, values[i]))
			}
		}
		rows = append(rows, row)
	}
	for _, row := range rows {
		line := fmt.Sprintf("| %-48s |", row[0])
		for i, cell := range row[1:] {
			line += fmt.Sprintf(" %*s |", max(len(heading[i+1]), 8), cell)
		}
		if _, err := fmt.Fprintln(out, line); err != nil {
			return err
		}
	}
	return nil
}

func ratio(a, b float64) string {
	if b == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1fx", a/b)
}
