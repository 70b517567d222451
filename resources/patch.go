package resources

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/patch"
	"github.com/coracle/coracle/resources/internal/redact"
)

// Patch changes an object by a JSON patch, a merge patch, a strategic merge patch or a server-side apply.
func (r *Registry) Patch(ctx context.Context, req *Request, body Body) (_ Result, err error) {
	w := r.newWrite(ctx, req)
	isConfidential := w.Resource.rules.Confidential
	if isConfidential {
		defer redact.Errors(w.Resource.Kind, &err)
	}
	patchType := types.PatchType(body.MediaType)
	if patchType == types.ApplyYAMLPatchType {
		return w.apply(ctx, body.Data)
	}
	if w.Resource.IsCustom() && patchType != types.MergePatchType && patchType != types.JSONPatchType {
		return Result{}, document.Unsupported(body.MediaType,
			string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType))
	}
	parsed, err := patch.Parse(patchType, body.Data, w.Representation().Empty())
	if err != nil {
		return Result{}, err
	}
	if parsed.CopiesValues && isConfidential { // a warning or a refusal could quote the field that a value has gone to
		w.Warn = nil
		defer func() { err = redact.FieldNamesOnly(err) }()
	}
	return w.update(ctx, func(current Object) (Object, error) {
		if !exists(current) {
			return nil, w.notFound()
		}
		obj, err := w.applyPatch(current, parsed)
		if err != nil {
			return nil, err
		}
		return obj, w.trackFields(current, obj)
	})
}

// applyPatch returns a new object with its defaults.
func (req *Request) applyPatch(old Object, p *patch.Patch) (Object, error) {
	obj, err := req.decoder().Patch(old, p)
	if err != nil {
		return nil, err
	}
	return obj, req.applyDefaults(obj)
}

// apply is a server-side apply.
func (w *write) apply(ctx context.Context, body []byte) (Result, error) {
	configuration, err := w.decoder().DecodeApply(body)
	if err != nil {
		return Result{}, err
	}
	manager, err := w.endpoint().fieldManager()
	if err != nil {
		return Result{}, err
	}
	merge := func(current Object) (Object, error) {
		obj, err := manager.Apply(current, configuration, w.fieldWriter())
		if err != nil {
			return nil, err
		}
		if !exists(current) && obj.GetUID() != "" {
			return nil, w.conflict("the object with uid %.64s is gone", obj.GetUID())
		}
		return obj, w.applyDefaults(obj)
	}
	result, err := w.update(ctx, merge)
	damaged := w.ownDamage(err)
	if damaged == nil {
		return result, err
	}
	obj, err := merge(w.Resource.Empty())
	if err != nil {
		return Result{}, err
	}
	return w.replaceDamaged(ctx, obj, damaged)
}
