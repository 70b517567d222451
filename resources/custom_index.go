package resources

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/sqlstore"
)

// IndexObjects rewrites the objects of a definition that were stored before it had its present selectable fields.
// It does nothing if that has been done already, and gives up without an error if the definition changes meanwhile.
func (r *Registry) IndexObjects(ctx context.Context, definition string) error {
	if err := r.definitions.Refresh(ctx); err != nil {
		return err
	}
	resource := r.catalog.Stored(definition)
	if resource == nil || resource.definition == nil || resource.definition.Index() == "" || resource.definition.IsIndexed() {
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(resource.Lifetime(), stop)()
	err := r.rewriteOutdated(ctx, resource)
	if hasChanged := resource.Lifetime().Err() != nil; hasChanged {
		return nil
	}
	if err == nil {
		resource.definition.MarkIndexed()
	}
	return err
}

// AwaitIndex keeps a selection by a custom resource's own fields from missing the objects that do not have them stored yet.
func (r *Resource) AwaitIndex(ctx context.Context, selection sqlstore.Selection) error {
	isCustomField := func(term fields.Requirement) bool { return !strings.HasPrefix(term.Field, "metadata.") }
	if r.definition == nil || selection.Fields == nil || !slices.ContainsFunc(selection.Fields.Requirements(), isCustomField) {
		return nil
	}
	return r.definition.AwaitIndexed(ctx)
}

func (r *Registry) rewriteOutdated(ctx context.Context, resource *Resource) error {
	const workers = 16
	query := sqlstore.ListQuery{Selection: resource.All(""), MaxRecords: 256, OmitBodies: true}
	query.Fields = fields.OneTermNotEqualSelector(custom.IndexField, resource.definition.Index())
	for {
		page, err := r.store.List(ctx, query)
		if err != nil {
			return err
		}
		var rewrites errgroup.Group
		rewrites.SetLimit(workers)
		for _, record := range page.Records {
			rewrites.Go(func() error {
				return r.newWrite(ctx, &Request{Resource: resource, Namespace: record.Namespace, Name: record.Name}).rewriteFields(ctx)
			})
		}
		if err := rewrites.Wait(); err != nil || page.Next == "" {
			return err
		}
		query.From = page.Next
	}
}

// rewriteFields changes an object's selectable fields and not its content. What a schema prunes must come back if the schema does.
func (w *write) rewriteFields(ctx context.Context) error {
	_, err := w.retryOnConflict(ctx, func(current *currentVersion) (Result, error) {
		if !current.exists() || current.damage != nil {
			return Result{}, nil //nolint:nilerr // whatever replaces a damaged object gets the new fields
		}
		record, err := w.Resource.encoder.Encode(current.object)
		if err != nil || record.Fields == current.record.Fields {
			return Result{}, err
		}
		record.Revision = current.record.Revision
		if !bytes.Equal(record.Body, current.record.Body) {
			record.Body = custom.ForceDecoding(current.record.Body)
		}
		_, err = w.commit(ctx, sqlstore.Write{Operation: sqlstore.Update, Record: record})
		return Result{}, err
	})
	return err
}
