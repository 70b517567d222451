package resources

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/fieldtracking"
	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/resources/internal/redact"
	"github.com/coracle/coracle/resources/internal/writelock"
	"github.com/coracle/coracle/sqlstore"
)

// write is one request on its way through the pipeline. One goroutine uses it.
// This file has the steps that creates, updates and deletes share.
type write struct {
	Request
	registry *Registry
	// others reads other objects for the kind's rules and for admission.
	others     requestClient
	attributes plugin.Attributes
	held       writelock.Held

	// replaces is set for a create that takes the place of a damaged object.
	replaces *damagedVersion
	// names are the resources that webhooks know the request by. They are looked up on first use.
	names []*Resource
	// valuesCopied is set once a webhook has copied or moved values within a confidential object.
	valuesCopied bool
}

func (r *Registry) newWrite(ctx context.Context, req *Request) *write {
	w := &write{Request: *req, registry: r}
	w.others = requestClient{ctx: ctx, registry: r, cause: &w.Request}
	w.attributes = w.newAttributes()
	return w
}

func (w *write) fieldWriter() fieldtracking.Writer {
	return fieldtracking.Writer{Manager: w.FieldManager, Time: w.registry.now(), Force: w.Force}
}

// trackFields records in managedFields that the request's field manager owns the fields in which obj differs from old.
func (w *write) trackFields(old, obj Object) error {
	if w.skipsFieldTracking {
		return nil
	}
	manager, err := w.endpoint().fieldManager()
	if err != nil {
		return err
	}
	manager.Update(old, obj, w.fieldWriter())
	return nil
}

// beginWrite lets the kind fill in what depends on other objects, such as a free address. Subresources skip it.
func (w *write) beginWrite(obj, old Object) error {
	if w.Subresource != "" {
		return nil
	}
	return w.Resource.rules.BeginWrite(&w.others, obj, old)
}

// validate checks what holds for every version of an object, and refuses it for those errors and the ones found before.
func (w *write) validate(ctx context.Context, obj, old Object, found field.ErrorList) error {
	rules, equivalent := w.Resource.rules, w.Resource.equivalent
	errs := slices.Concat(found, objectmeta.Validate(rules, obj), rules.Validate(obj))
	if equivalent != nil {
		errs = append(errs, equivalent.Validate(obj, old)...)
		for _, err := range errs {
			err.Field = cmp.Or(equivalent.ErrorFieldNames[err.Field], err.Field)
		}
	}
	if version := w.Resource.CustomVersion(); version != nil {
		checked := custom.Write{Object: obj.(*custom.Object), OnlyStatus: w.Subresource == "status", Warn: w.warn, Found: errs}
		checked.Old, _ = old.(*custom.Object)
		schemaErrs, err := version.Validate(ctx, &checked)
		if err != nil {
			return err
		}
		errs = append(errs, schemaErrs...)
	}
	if len(errs) == 0 {
		return nil
	}
	return w.redactIfCopied(check.InvalidError(w.Resource.stored.GroupVersionKind().GroupKind(), obj.GetName(), errs))
}

// redactIfCopied takes an error that may quote the field that a webhook has copied a Secret's value to.
func (w *write) redactIfCopied(err error) error {
	if w.valuesCopied {
		return redact.FieldNamesOnly(err)
	}
	return err
}

func (w *write) authorizeCreate(ctx context.Context) error {
	if w.WriteAuthorizer == nil {
		return nil
	}
	return w.WriteAuthorizer.AuthorizeCreate(ctx)
}

// authorizeWrite makes the checks of the user's rights that need the valid object: those of plugins, and then the request's own.
func (w *write) authorizeWrite(ctx context.Context, obj, old Object) error {
	if err := w.registry.admission.Authorize(ctx, w.finalAttributes(obj, old)); err != nil {
		return err
	}
	if w.WriteAuthorizer == nil {
		return nil
	}
	return w.WriteAuthorizer.AuthorizeWrite(ctx, obj, old)
}

// sendWarnings sends the kind's warnings about a valid object.
func (w *write) sendWarnings(obj, old Object) {
	if w.Subresource == "" {
		w.warn(w.Resource.rules.Warn(obj, old)...)
	} else {
		w.warn(w.endpoint().update.Warn(obj, old)...)
	}
}

// commit stores a change, unless the request is a dry run, and returns its record with the new revision.
func (w *write) commit(ctx context.Context, change sqlstore.Write) (record sqlstore.Record, err error) {
	record = change.Record
	definition := w.Resource.definition
	needsDefinition := definition != nil && change.Operation != sqlstore.Delete
	switch {
	case needsDefinition && w.DryRun:
		err = definition.Check(&change)
	case needsDefinition:
		record.Revision, err = definition.Commit(ctx, change)
	case !w.DryRun:
		record.Revision, err = w.registry.store.Commit(ctx, change)
	}
	return record, err
}
