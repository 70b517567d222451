package resources

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilrand "k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/objectmeta"
	"github.com/coracle/coracle/sqlstore"
)

// Create stores a new object, which it may change.
func (r *Registry) Create(ctx context.Context, req *Request, obj Object) (Result, error) {
	w := r.newWrite(ctx, req)
	if err := w.applyDefaults(obj); err != nil {
		return Result{}, err
	}
	if version := obj.GetResourceVersion(); version != "" && version != "0" {
		return Result{}, apierrors.NewBadRequest("an object to be created must not have a resourceVersion")
	}
	objectmeta.ClearServerFields(obj)
	if err := w.trackFields(w.Resource.Empty(), obj); err != nil {
		return Result{}, err
	}
	result, err := w.create(ctx, obj)
	if errors.Is(err, sqlstore.ErrConflict) {
		// The name is taken from the result, because a webhook may have chosen it.
		return Result{}, apierrors.NewAlreadyExists(w.Resource.groupResource(), result.Record.Name)
	}
	return result, err
}

// create takes a defaulted and tracked object through the rest of the pipeline. An update or an apply that finds no object ends here too.
// If the name is taken, it fails with sqlstore.ErrConflict, and the result has the key.
func (w *write) create(ctx context.Context, obj Object) (Result, error) {
	rules := w.Resource.rules
	obj, err := w.runMutatingAdmission(ctx, plugin.Create, w.Resource.toStoredWithDefaults(obj), nil)
	if err != nil {
		return Result{}, err
	}
	return w.retryWhileTaken(obj, func(obj Object) (Result, error) {
		w.setNewMetadata(obj)
		w.Resource.stored.DropNewerFields(obj, nil)
		if err := w.beginWrite(obj, nil); err != nil {
			return Result{}, err
		}
		rules.PrepareCreate(obj)

		errs := w.replaces.keepEstablished(obj)
		if err := w.validate(ctx, obj, nil, append(errs, rules.ValidateCreate(obj)...)); err != nil {
			return Result{}, err
		}
		if err := w.authorizeWrite(ctx, obj, nil); err != nil {
			return Result{}, err
		}
		w.sendWarnings(obj, nil)
		if err := w.runValidatingAdmission(ctx, obj, nil); err != nil {
			return Result{}, err
		}

		record, err := w.Resource.encoder.EncodeWithinLimits(obj, 0)
		if err != nil {
			return Result{}, err
		}
		record, err = w.commitNew(ctx, record)
		return Result{Record: record, Created: true}, err
	})
}

// retryWhileTaken generates the object's name if it asks for that, and calls attempt.
// It starts again from the same object if the commit finds a generated name or a unique key taken.
func (w *write) retryWhileTaken(obj Object, attempt func(Object) (Result, error)) (Result, error) {
	const maxNames, maxPrefixLength, suffixLength = 8, 58, 5
	prefix := obj.GetGenerateName()
	generatesName := obj.GetName() == "" && prefix != ""
	if !generatesName && w.Resource.rules.UniqueKeys == nil {
		return attempt(obj)
	}
	prefix = strings.ToValidUTF8(prefix[:min(len(prefix), maxPrefixLength)], "")
	for takenNames := 0; takenNames < maxNames; {
		next := obj.DeepCopyObject().(Object)
		if generatesName {
			next.SetName(prefix + utilrand.String(suffixLength))
		}
		switch result, err := attempt(next); {
		case errors.Is(err, sqlstore.ErrTaken): // the kind's BeginWrite picks another key, or refuses
		case errors.Is(err, sqlstore.ErrConflict) && generatesName:
			takenNames++
		default:
			return result, err
		}
	}
	return Result{}, apierrors.NewGenerateNameConflict(w.Resource.groupResource(), prefix, 1)
}

func (w *write) setNewMetadata(obj Object) {
	objectmeta.ClearServerFields(obj)
	obj.SetUID(uuid.NewUUID())
	if w.replaces != nil && w.replaces.uid != "" {
		obj.SetUID(w.replaces.uid)
	}
	obj.SetCreationTimestamp(metav1.NewTime(w.registry.now()))
	if w.Resource.rules.CountsGenerations {
		obj.SetGeneration(1)
	}
}

// commitNew stores a new object under the precondition that admission has set, such as that its namespace is still active.
func (w *write) commitNew(ctx context.Context, record sqlstore.Record) (sqlstore.Record, error) {
	change := sqlstore.Write{Operation: sqlstore.Create, Record: record, AllowWhenFull: w.Resource.rules.RevokesAccess}
	if w.replaces != nil {
		change.Operation = sqlstore.Update
		change.Record.Revision = w.replaces.revision
	} else if w.DryRun {
		if err := w.checkNameIsFree(ctx, record.Key); err != nil {
			return record, err
		}
	}
	for {
		change.Guard = w.attributes.Precondition.Guard
		committed, err := w.commit(ctx, change)
		if !errors.Is(err, sqlstore.ErrGuard) {
			return committed, err
		}
		if err := w.attributes.Precondition.Renew(ctx, &w.attributes); err != nil {
			return record, err
		}
	}
}

// checkNameIsFree is for a dry run, which has no commit to find that out.
func (w *write) checkNameIsFree(ctx context.Context, key sqlstore.Key) error {
	switch _, err := w.registry.store.Get(ctx, key); {
	case errors.Is(err, sqlstore.ErrNotFound):
		return nil
	case err == nil, errors.As(err, new(*sqlstore.DamagedError)):
		return sqlstore.ErrConflict
	default:
		return err
	}
}
