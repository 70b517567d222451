package resources

import (
	"cmp"
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/sqlstore"
)

// Create stores a new object, which it may change.
func (r *Registry) Create(ctx context.Context, req *Request, obj Object) (Result, error) {
	if err := req.adopt(obj); err != nil {
		return Result{}, err
	}
	if version := obj.GetResourceVersion(); version != "" && version != "0" {
		return Result{}, apierrors.NewBadRequest("an object to be created must not have a resourceVersion")
	}
	clearServerMetadata(obj)
	if err := req.track(req.Resource.empty(), obj); err != nil {
		return Result{}, err
	}
	return r.create(ctx, req, obj)
}

// create takes an object with its defaults set and its fields tracked.
func (r *Registry) create(ctx context.Context, req *Request, obj Object) (Result, error) {
	req, err := r.withWebhooks(ctx, req)
	if err == nil {
		obj, err = req.admission.mutate(ctx, obj, nil)
	}
	if err == nil {
		obj, err = req.facet().merge(obj, nil)
	}
	if err != nil {
		return Result{}, err
	}
	if obj.GetName() == "" && obj.GetGenerateName() != "" {
		return r.insertWithGeneratedName(ctx, req, obj)
	}
	result, err := r.insert(ctx, req, obj)
	if errors.Is(err, sqlstore.ErrConflict) {
		err = apierrors.NewAlreadyExists(req.Resource.groupResource(), obj.GetName())
	}
	return result, err
}

func (r *Registry) insertWithGeneratedName(ctx context.Context, req *Request, template Object) (Result, error) {
	const attempts, suffixLength, longestPrefix = 8, 5, 58
	prefix := template.GetGenerateName()
	prefix = strings.ToValidUTF8(prefix[:min(len(prefix), longestPrefix)], "")
	for range attempts {
		obj := template.DeepCopyObject().(Object)
		obj.SetName(prefix + rand.String(suffixLength))
		if result, err := r.insert(ctx, req, obj); !errors.Is(err, sqlstore.ErrConflict) {
			return result, err
		}
	}
	return Result{}, apierrors.NewGenerateNameConflict(req.Resource.groupResource(), prefix, 1)
}

// insert takes an object in its stored form, with its fields tracked, through the rest of the pipeline.
// It fails with sqlstore.ErrConflict if the name is taken.
func (r *Registry) insert(ctx context.Context, req *Request, obj Object) (Result, error) {
	if req.Resource.definition.Claims == nil {
		return r.insertOnce(ctx, req, obj)
	}
	for { // admission picks again, or refuses, what another object has just claimed
		if result, err := r.insertOnce(ctx, req, obj.DeepCopyObject().(Object)); !errors.Is(err, sqlstore.ErrTaken) {
			return result, err
		}
	}
}

func (r *Registry) insertOnce(ctx context.Context, req *Request, obj Object) (Result, error) {
	d := req.Resource.definition
	guard, err := r.admitToNamespace(ctx, req, obj.GetName())
	if err != nil {
		return Result{}, err
	}
	clearServerMetadata(obj)
	req.Resource.stored.newer.Drop(obj, nil)
	write := sqlstore.Write{Operation: sqlstore.Create, AllowWhenFull: d.Revokes}
	old := ptr.Deref(req.overwrites, overwritten{})
	obj.SetUID(cmp.Or(old.uid, uuid.NewUUID()))
	obj.SetCreationTimestamp(metav1.NewTime(r.now()))
	if err := r.admit(ctx, req, d.Admit, obj, nil); err != nil {
		return Result{}, err
	}
	if d.CountsGenerations {
		obj.SetGeneration(1)
	}
	d.PrepareCreate(obj)
	if err := r.validate(ctx, req, obj, nil, append(old.keepEstablished(obj), d.ValidateCreate(obj)...)); err != nil {
		return Result{}, err
	}
	record, err := req.encodeWithinLimits(obj, 0)
	if err != nil {
		return Result{}, err
	}
	if record.Revision = old.revision; req.overwrites != nil {
		write.Operation = sqlstore.Update
	} else if req.DryRun {
		if _, err := r.store.Get(ctx, record.Key); err == nil || errors.As(err, new(*sqlstore.DamagedError)) {
			return Result{}, sqlstore.ErrConflict
		} else if !errors.Is(err, sqlstore.ErrNotFound) {
			return Result{}, err
		}
	}
	for {
		write.Record, write.Guard = record, guard
		stored, err := r.commit(ctx, req, write)
		if !errors.Is(err, sqlstore.ErrGuard) {
			return Result{Record: stored, Created: true}, err
		}
		r.namespaces.forget(req.Namespace)
		if guard, err = r.admitToNamespace(ctx, req, obj.GetName()); err != nil {
			return Result{}, err
		}
	}
}

// clearServerMetadata drops what only the server may set, as in a manifest exported from another cluster.
func clearServerMetadata(obj Object) {
	obj.SetUID("")
	obj.SetSelfLink("")
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
}
