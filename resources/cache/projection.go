package cache

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/sqlstore"
)

// Projection says what a table holds of each object.
//
// Make T a small struct of its own, and never a trimmed API object: one of those that reached an update would erase fields.
// Subscribers hear only of the changes that alter T, as reflect.DeepEqual sees it.
type Projection[T any] struct {
	// Selection names the resource, and may narrow it.
	Selection sqlstore.Selection
	// OmitBodies makes loading cheaper. Project may then use only a record's key, revision, labels and fields.
	OmitBodies bool
	// Project returns nil to leave an object out. An error is logged, and the object then counts as damaged.
	Project func(*Record) (*T, error)
	// Damaged, if set, returns a stand-in for an object that cannot be read. The record has whichever labels
	// and fields are intact. Set it for objects that take rights away, since leaving one out would grant them.
	Damaged func(*sqlstore.Record) *T
}

// Record is a stored object on its way into tables. A projection must not keep it.
type Record struct {
	sqlstore.Record
	decoded runtime.Object
}

// Decode calls decode once for all the tables of a resource. They share the object, and must not change it.
func (r *Record) Decode(decode func(*sqlstore.Record) (runtime.Object, error)) (runtime.Object, error) {
	if r.decoded == nil {
		obj, err := decode(&r.Record)
		if err != nil {
			return nil, err
		}
		r.decoded = obj
	}
	return r.decoded, nil
}

// Existence projects an object to nothing, so that subscribers hear only of objects that enter or leave the selection.
func Existence(selection sqlstore.Selection) Projection[struct{}] {
	project := func(*Record) (*struct{}, error) { return &struct{}{}, nil }
	return Projection[struct{}]{Selection: selection, OmitBodies: true, Project: project}
}

// Revisions projects an object to its revision, so that subscribers hear of every change.
func Revisions(selection sqlstore.Selection) Projection[int64] {
	project := func(r *Record) (*int64, error) { return new(r.Revision), nil }
	return Projection[int64]{Selection: selection, OmitBodies: true, Project: project}
}
