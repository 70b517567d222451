// Package purge has what the controllers share that remove objects in bulk: those of a namespace or of a definition,
// and those that a definition has left behind.
package purge

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// StoredDefinitions is the store's name for CustomResourceDefinitions.
const StoredDefinitions = "customresourcedefinitions.apiextensions.k8s.io"

// EachPage visits the keys and revisions in a selection. Each page is as it is when it is read.
func EachPage(ctx context.Context, store *sqlstore.Store, selection sqlstore.Selection, visit func([]sqlstore.Record) error) error {
	query := sqlstore.ListQuery{Selection: selection, MaxRecords: 512, OmitBodies: true}
	for {
		page, err := store.List(ctx, query)
		if err != nil {
			return err
		}
		if err := visit(page.Records); err != nil || page.Next == "" {
			return err
		}
		query.From = page.Next
	}
}

// Count counts the objects in a selection, damaged ones too.
func Count(ctx context.Context, store *sqlstore.Store, selection sqlstore.Selection) (count int, err error) {
	err = EachPage(ctx, store, selection, func(records []sqlstore.Record) error {
		count += len(records)
		return nil
	})
	return count, err
}

// Discard removes the listed versions from the store, past admission and finalizers.
// It is for objects that are not served, which no client could finalize. One that has changed since is left.
func Discard(ctx context.Context, store *sqlstore.Store, records []sqlstore.Record) error {
	var deletes errgroup.Group
	deletes.SetLimit(64) // they share commits
	for _, record := range records {
		deletes.Go(func() error {
			_, err := store.Commit(ctx, sqlstore.Write{Operation: sqlstore.Delete, Record: record})
			if errors.Is(err, sqlstore.ErrConflict) {
				return nil
			}
			return err
		})
	}
	return deletes.Wait()
}

// IsDefinitionUnreadable reports whether a definition is stored but is not among the readable ones, as when its
// summary is damaged. Its objects must then be kept.
func IsDefinitionUnreadable(
	ctx context.Context, store *sqlstore.Store, readable []*apiextensionsv1.CustomResourceDefinition, name string,
) (bool, error) {
	if slices.ContainsFunc(readable, func(d *apiextensionsv1.CustomResourceDefinition) bool { return d.Name == name }) {
		return false, nil
	}
	key := sqlstore.Key{Resource: StoredDefinitions, Name: name}
	_, err := store.Get(ctx, key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		err = store.Integrity().ConfirmAbsent(ctx, key)
		return err != nil, err
	}
	return true, err
}

// IsServed reports whether the objects that the store has under a name are served.
func IsServed(catalog *resources.Catalog, storedAs string) bool {
	resource := catalog.Stored(storedAs)
	return resource != nil && catalog.Serves(resource)
}
