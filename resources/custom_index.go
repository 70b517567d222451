package resources

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/sqlstore"
)

// IndexObjects rewrites the objects of a definition that were stored before it had its present selectable fields.
// It does nothing if that has been done already, and gives up without an error if the definition changes meanwhile.
func (r *Registry) IndexObjects(ctx context.Context, definition string) error {
	if err := r.definitions.table.Refresh(ctx); err != nil {
		return err
	}
	resource := r.catalog.Stored(definition)
	if resource == nil || resource.mounted == nil || resource.mounted.Index() == "" {
		return nil
	}
	select {
	case <-resource.mounted.indexed:
		return nil
	default:
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(resource.Lifetime(), stop)()
	if err := r.index(ctx, resource); err != nil && resource.Lifetime().Err() == nil {
		return err
	}
	if resource.Lifetime().Err() == nil {
		resource.mounted.markIndexed()
	}
	return nil
}

// AwaitIndex keeps a selection by a custom resource's own fields from missing the objects that do not have them stored yet.
func (r *Resource) AwaitIndex(ctx context.Context, selection sqlstore.Selection) error {
	isOwn := func(term fields.Requirement) bool { return !strings.HasPrefix(term.Field, "metadata.") }
	if r.mounted == nil || selection.Fields == nil || !slices.ContainsFunc(selection.Fields.Requirements(), isOwn) {
		return nil
	}
	select {
	case <-r.mounted.indexed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.mounted.lifetime.Done():
	case <-time.After(5 * time.Second):
	}
	return apierrors.NewTooManyRequests("the definition has changed, and its objects cannot be selected by their fields yet", 1)
}

func (r *Registry) index(ctx context.Context, resource *Resource) error {
	const workers = 16
	query := sqlstore.ListQuery{Selection: resource.All(""), MaxRecords: 256, OmitBodies: true}
	query.Fields = fields.OneTermNotEqualSelector(custom.IndexField, resource.mounted.Index())
	for {
		page, err := r.store.List(ctx, query)
		if err != nil {
			return err
		}
		var rewrites errgroup.Group
		rewrites.SetLimit(workers)
		for _, record := range page.Records {
			rewrites.Go(func() error {
				return r.rewrite(ctx, &Request{Resource: resource, Namespace: record.Namespace, Name: record.Name})
			})
		}
		if err := rewrites.Wait(); err != nil || page.Next == "" {
			return err
		}
		query.From = page.Next
	}
}

// rewrite changes only the fields beside the key. What a schema prunes must come back if the schema does.
func (r *Registry) rewrite(ctx context.Context, req *Request) error {
	_, err := r.retry(ctx, req, func(current *version) (Result, error) {
		if !current.exists() || current.damage != nil {
			return Result{}, nil //nolint:nilerr // whatever replaces a damaged object gets the new fields
		}
		record, err := req.Resource.encode(current.stored)
		if err == nil && record.Fields != current.record.Fields {
			if record.Revision = current.record.Revision; !bytes.Equal(record.Body, current.record.Body) {
				record.Body = custom.Unfinished(current.record.Body)
			}
			_, err = r.commit(ctx, req, sqlstore.Write{Operation: sqlstore.Update, Record: record})
		}
		return Result{}, err
	})
	return err
}
