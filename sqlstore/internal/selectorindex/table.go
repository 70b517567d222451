package selectorindex

import (
	"bytes"
	"slices"
)

// table holds the paths and attributes of many keys as one text, in the order of the paths.
// A substring search through that is twenty times faster than a scan in SQL.
type table struct {
	text   []byte  // path, NUL, attributes, NUL, and so on
	starts []int32 // where each row begins
}

func (t *table) rows() int { return len(t.starts) }

func (t *table) size() int { return cap(t.text) + 4*cap(t.starts) }

func (t *table) append(v version) {
	t.starts = append(t.starts, int32(len(t.text)))
	t.text = append(append(t.text, v.path...), 0)
	t.text = append(append(t.text, v.attributes...), 0)
}

func (t *table) rowAt(start int32) (path, attributes []byte) {
	path, rest, _ := bytes.Cut(t.text[start:], []byte{0})
	attributes, _, _ = bytes.Cut(rest, []byte{0})
	return path, attributes
}

// seek returns the first row whose path is not before the given one.
func (t *table) seek(path string) (row int, isExact bool) {
	return slices.BinarySearchFunc(t.starts, []byte(path), func(start int32, wanted []byte) int {
		path, _ := t.rowAt(start)
		return bytes.Compare(path, wanted)
	})
}

func (t *table) has(v version) bool {
	row, isExact := t.seek(v.path)
	if !isExact {
		return false
	}
	_, attributes := t.rowAt(t.starts[row])
	return string(attributes) == v.attributes
}

// search finds up to MaxCandidates rows that have all the hints, from a path on.
func (t *table) search(hints []string, from string) (found *Candidates, rowsSearched int) {
	found = &Candidates{Paths: []string{}}
	firstHint := []byte(hints[0])
	first, _ := t.seek(from)
	for row := first; row < t.rows(); {
		offset := bytes.Index(t.text[t.starts[row]:], firstHint)
		if offset < 0 {
			break
		}
		row, _ = slices.BinarySearch(t.starts, t.starts[row]+int32(offset)+1) // the one after the match
		path, attributes := t.rowAt(t.starts[row-1])
		if slices.ContainsFunc(hints[1:], func(hint string) bool { return !bytes.Contains(attributes, []byte(hint)) }) {
			continue
		}
		if len(found.Paths) == MaxCandidates {
			found.Next = string(path)
			return found, row - first
		}
		found.Paths = append(found.Paths, string(path))
	}
	return found, t.rows() - first
}
