// Package record defines one version of an object as the store keeps it: its key, attributes and tags, its checksum,
// and the encryption of its body. It does no I/O. Its values are not safe for concurrent change; a Cipher is safe for concurrent use.
package record

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Key names an object. Namespace is empty for one that has none. Neither it nor Name holds a slash.
type Key struct{ Resource, Namespace, Name string }

// Path returns "namespace/name". It is the value of the key column, and so the order of lists.
func (k Key) Path() string { return k.Namespace + "/" + k.Name }

// KeyAt is the inverse of Path.
func KeyAt(resource, path string) Key {
	namespace, name, _ := strings.Cut(path, "/")
	return Key{Resource: resource, Namespace: namespace, Name: name}
}

// Compare orders keys as the database does: by resource, and then by path.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Resource, other.Resource), cmp.Compare(k.Path(), other.Path()))
}

// Describe names an object for a message. A damaged name may hold any bytes, so it is quoted.
func (k Key) Describe() string {
	return fmt.Sprintf("%q", k.Resource+" "+strings.TrimPrefix(k.Path(), "/"))
}

// Operation is what a change does to its key. The values are stored, and queries spell them out.
type Operation int

// The operations.
const (
	Create Operation = 1
	Update Operation = 2
	Delete Operation = 3
)

// Record is one version of an object. The store does not look inside Body.
type Record struct {
	Key
	Revision       int64
	Labels, Fields Attributes
	Body           []byte
}

// Overhead is what Size counts for a record beyond its text.
const Overhead = 64

// Size is roughly the memory that the record holds.
func (r *Record) Size() int {
	return Overhead + len(r.Namespace) + len(r.Name) + len(r.Labels) + len(r.Fields) + len(r.Body)
}

// Stored is a record with all else that the database knows of it.
type Stored struct {
	Record
	// WrittenAt is the uptime at its commit.
	WrittenAt time.Duration
	// Encoding says what Body is. Zero is plain JSON, and one is JSON encrypted as the database's Seal says.
	Encoding int64
}

// NameList joins resource names with a space on both sides of each, so that SQL can find one by a substring.
func NameList(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return " " + strings.Join(names, " ") + " "
}
