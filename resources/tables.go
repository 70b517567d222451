package resources

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/cache"
	"github.com/coracle/coracle/sqlstore"
)

// Cache returns the server's one cache.
func (r *Registry) Cache() *cache.Cache { return r.cache }

// NewTable returns a cache table with what project returns for each object of a client's resource.
// It may return nil to leave an object out. It must not change the object, which other tables share.
func NewTable[O Object, T any](client Client[O], project func(O) *T) *cache.Table[T] {
	return cache.NewTable(client.registry.cache, Project(client, project))
}

// Project returns the projection that NewTable uses, for a caller that narrows its selection or adds a stand-in.
func Project[O Object, T any](client Client[O], project func(O) *T) cache.Projection[T] {
	decode := func(record *sqlstore.Record) (runtime.Object, error) { return client.resource.Decode(record) }
	return cache.Projection[T]{Selection: client.All(""), Project: func(record *cache.Record) (*T, error) {
		obj, err := record.Decode(decode)
		if err != nil {
			return nil, err
		}
		return project(obj.(O)), nil
	}}
}
