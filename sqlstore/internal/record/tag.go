package record

import (
	"net/url"
	"slices"
	"strings"
)

// Tag is a key in a record's Fields that the store keeps an index of.
type Tag string

// A tag starts with one of these, which sort before any other field.
const (
	ExclusivePrefix = "!"
	SharedPrefix    = "#"
)

// SharedTag returns a tag that any number of records may have.
func SharedTag(name string) Tag { return Tag(SharedPrefix + url.QueryEscape(name)) }

// ExclusiveTag returns a tag that only one record may have.
func ExclusiveTag(name string) Tag { return Tag(ExclusivePrefix + url.QueryEscape(name)) }

// IsExclusive reports whether only one record may have the tag.
func (t Tag) IsExclusive() bool { return strings.HasPrefix(string(t), ExclusivePrefix) }

// Name returns what the tag was made from.
func (t Tag) Name() string {
	name, _ := url.QueryUnescape(string(t[1:])) // it was escaped here
	return name
}

// Tags returns the tags among some fields, in order. The exclusive ones come first.
func (a Attributes) Tags() (tags []Tag) {
	rest := strings.TrimPrefix(string(a), ",")
	for strings.HasPrefix(rest, ExclusivePrefix) || strings.HasPrefix(rest, SharedPrefix) {
		tag, _, _ := strings.Cut(rest, "=")
		_, rest, _ = strings.Cut(rest, ",")
		tags = append(tags, Tag(tag))
	}
	return tags
}

// TagDiff is how the tags of a key change with a write. Both lists are in order.
type TagDiff struct{ Added, Removed []Tag }

// DiffTags compares the fields of two versions.
func DiffTags(before, after Attributes) TagDiff {
	had, has := before.Tags(), after.Tags()
	return TagDiff{Added: subtract(has, had), Removed: subtract(had, has)}
}

// IsEmpty reports whether the tags stay the same.
func (d TagDiff) IsEmpty() bool { return len(d.Added)+len(d.Removed) == 0 }

// subtract returns the tags that are not in sorted.
func subtract(tags, sorted []Tag) []Tag {
	return slices.DeleteFunc(slices.Clone(tags), func(tag Tag) bool {
		_, found := slices.BinarySearch(sorted, tag)
		return found
	})
}
