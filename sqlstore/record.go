package sqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// Key names an object. Namespace is empty for one that has none. Neither it nor Name holds a slash.
type Key struct{ Resource, Namespace, Name string }

// path is the key column, which also orders lists.
func (k Key) path() string { return k.Namespace + "/" + k.Name }

func keyAt(resource, path string) Key {
	namespace, name, _ := strings.Cut(path, "/")
	return Key{Resource: resource, Namespace: namespace, Name: name}
}

// Record is one version of an object. The store does not look inside Body.
type Record struct {
	Key
	Revision       int64
	Labels, Fields Attributes
	Body           []byte
}

const recordOverhead = 64

func (r *Record) size() int {
	return recordOverhead + len(r.Namespace) + len(r.Name) + len(r.Labels) + len(r.Fields) + len(r.Body)
}

// Attributes are the labels or the selectable fields of a record, as ",key=value,key=value,".
// In that form a selector is matched without parsing, and SQL can skip most rows by a substring.
type Attributes string

// NewAttributes encodes a set. Its keys must hold no comma and no equals sign.
func NewAttributes(set map[string]string) Attributes {
	if len(set) == 0 {
		return ""
	}
	text := []byte{','}
	for _, key := range slices.Sorted(maps.Keys(set)) {
		text = append(append(text, key...), '=')
		text = append(append(text, url.QueryEscape(set[key])...), ',')
	}
	return Attributes(text)
}

// Lookup returns the value under key, and whether there is one. It halves the text, which is sorted by key.
func (a Attributes) Lookup(key string) (string, bool) {
	for rest := string(a); len(rest) > 1; { // always from a comma to a comma
		start := strings.LastIndexByte(rest[:len(rest)/2], ',')
		entry, _, _ := strings.Cut(rest[start+1:], ",")
		switch name, escaped, _ := strings.Cut(entry, "="); {
		case key < name:
			rest = rest[:start+1]
		case key > name:
			rest = rest[start+1+len(entry):]
		default:
			value, err := url.QueryUnescape(escaped)
			return value, err == nil
		}
	}
	return "", false
}

// Get returns the value under key, or "".
func (a Attributes) Get(key string) string {
	value, _ := a.Lookup(key)
	return value
}

// All yields each key with its value, in the order of the keys.
func (a Attributes) All() iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for entry := range strings.SplitSeq(strings.Trim(string(a), ","), ",") {
			key, escaped, isEntry := strings.Cut(entry, "=")
			value, _ := url.QueryUnescape(escaped) // NewAttributes escaped it
			if isEntry && !yield(key, value) {
				return
			}
		}
	}
}

// Map decodes the whole set.
func (a Attributes) Map() map[string]string { return maps.Collect(a.All()) }

// Has reports whether there is a value under key.
func (a Attributes) Has(key string) bool {
	_, found := a.Lookup(key)
	return found
}

// Get returns the current version of an object. It fails with ErrNotFound or a *DamagedError.
func (s *Store) Get(ctx context.Context, key Key) (Record, error) {
	return s.For(key.Resource).get(ctx, key)
}

func (s *Store) get(ctx context.Context, key Key) (Record, error) {
	// The log's copy of the checksum lies behind the body, and would cost another read.
	const query = `
		SELECT latest.revision, latest.checksum, ifnull(log.labels, ''), ifnull(log.fields, ''), body
		FROM latest LEFT JOIN log ON log.revision = latest.revision WHERE latest.resource = ? AND latest.key = ? AND live`
	if err := s.integrity.refusal(); err != nil {
		return Record{}, err
	}
	record, isIndexInDoubt := Record{Key: key}, s.files != nil && !s.integrity.hasPassed.Load()
	var sum checksum
	err := s.readers.use(ctx, func(db session) error {
		row := db.row(query, key.Resource, key.path())
		return row.Scan(&record.Revision, &sum, (*string)(&record.Labels), (*string)(&record.Fields), &record.Body)
	})
	switch {
	case errors.Is(err, sql.ErrNoRows) && isIndexInDoubt:
		if err = s.confirmAbsent(ctx, key); errors.Is(err, ErrConflict) {
			return s.get(ctx, key)
		}
		return Record{}, cmp.Or(err, ErrNotFound)
	case errors.Is(err, sql.ErrNoRows):
		return Record{}, ErrNotFound
	case err != nil:
		return Record{}, err
	case s.openRecord(&record, sum):
		return record, s.notice(ctx, record.Revision)
	case !sum.matchesAttributes(&record, true):
		record.Labels, record.Fields = "", ""
	}
	return Record{}, s.noteDamaged(record)
}
