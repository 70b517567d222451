package resources

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/patch"
)

// Patch changes an object by a JSON patch, a merge patch, a strategic merge patch or a server-side apply.
func (r *Registry) Patch(ctx context.Context, req *Request, body Body) (result Result, err error) {
	defer req.beDiscreet(&err)
	patchType := types.PatchType(body.MediaType)
	if patchType == types.ApplyYAMLPatchType {
		return r.apply(ctx, req, body.Data)
	}
	if req.Resource.custom != nil && patchType != types.MergePatchType && patchType != types.JSONPatchType {
		return Result{}, document.Unsupported(body.MediaType, string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType))
	}
	parsed, err := patch.Parse(patchType, body.Data, req.Representation().empty())
	if err != nil {
		return Result{}, err
	}
	if parsed.Relocates && req.isConfidential() {
		unwarned := *req
		req, unwarned.Warn = &unwarned, nil
		defer func() { err = namingFieldsAlone(err) }()
	}
	return r.modify(ctx, req, func(current Object) (Object, error) {
		if !exists(current) {
			return nil, req.notFound()
		}
		obj, err := req.patched(current, parsed)
		if err != nil {
			return nil, err
		}
		return obj, req.track(current, obj)
	})
}

// patched takes only the top-level fields that a patch touches through JSON. So a heartbeat skips
// the managedFields, and a new label skips the status.
func (req *Request) patched(old Object, p *patch.Patch) (Object, error) {
	touched := old
	if req.Representation().custom == nil {
		touched = req.Representation().empty()
		req.Representation().copyFields(touched, old, p.Touches)
	}
	original, err := json.Marshal(touched)
	if err != nil {
		return nil, err
	}
	patched, err := p.Apply(original)
	if err != nil {
		return nil, err
	}
	if len(patched) > MaxBodyBytes { // the libraries spell each of these in six bytes
		patched = []byte(strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(patched)))
	}
	if err := document.CheckShape(patched); err != nil {
		return nil, err
	}
	obj := req.Representation().newObject()
	unknown, err := req.Representation().decodeJSON(patched, obj, knownOld(old), func(text []byte) ([]error, error) {
		if err := document.CheckQuantities(text, obj, req.undecodablePatch); err != nil {
			return nil, err
		}
		unknown, err := kjson.UnmarshalStrict(text, obj, kjson.DisallowUnknownFields)
		if err != nil {
			return nil, req.undecodablePatch(err)
		}
		return unknown, nil
	})
	if err != nil {
		return nil, err
	}
	if req.Representation().custom != nil {
		if err := req.otherKind(obj); err != nil {
			return nil, err
		}
		if unknown, err = req.Representation().coerce(obj); err != nil {
			return nil, err
		}
	}
	err = req.judgeSloppyFields(slices.Concat(p.Duplicates, unknown))
	if err == nil {
		err = req.checkKind(obj)
	}
	if err != nil {
		return nil, invalidPatch(err.Error())
	}
	if touched != old {
		req.Representation().copyFields(obj, old.DeepCopyObject().(Object), func(name string) bool { return !p.Touches(name) })
	}
	return obj, req.adopt(obj)
}

func (req *Request) undecodablePatch(err error) error {
	if req.isConfidential() {
		return invalidPatch(document.Describe(err))
	}
	return invalidPatch(err.Error())
}

func invalidPatch(cause string) error {
	return invalid(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, cause)})
}

func (f *Representation) copyFields(to, from Object, wanted func(name string) bool) {
	for name, top := range f.topFields {
		if wanted(name) {
			top.Copy(to, from)
		}
	}
}

func (r *Registry) apply(ctx context.Context, req *Request, body []byte) (Result, error) {
	text, duplicates, err := document.FromYAML(body)
	if err != nil {
		return Result{}, err
	}
	if err := document.CheckQuantities(text, req.Representation().empty(), document.Malformed); err != nil {
		return Result{}, err
	}
	var wanted unstructured.Unstructured
	repeated, err := kjson.UnmarshalStrict(text, &wanted.Object)
	if err != nil {
		return Result{}, document.Malformed(err)
	}
	if err := req.judgeSloppyFields(slices.Concat(duplicates, repeated)); err != nil {
		return Result{}, apierrors.NewBadRequest(err.Error())
	}
	manager, err := req.facet().fieldManager()
	if err != nil {
		return Result{}, err
	}
	merge := func(current Object) (Object, error) {
		merged, err := manager.Apply(current, wanted.DeepCopy(), req.FieldManager, req.Force)
		if _, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
			return nil, err
		} else if err != nil {
			return nil, unmergeable(err)
		}
		obj := merged.(Object)
		if err := req.Representation().refuseNewer(text, obj, current); err != nil {
			return nil, err
		}
		if !exists(current) && obj.GetUID() != "" {
			return nil, req.conflict("the object with uid %.64s is gone", obj.GetUID())
		}
		return obj, req.adopt(obj)
	}
	result, err := r.modify(ctx, req, merge)
	if damaged := req.damageOf(err); damaged != nil {
		obj, err := merge(req.Resource.empty())
		if err != nil {
			return Result{}, err
		}
		return r.overwrite(ctx, req, obj, damaged)
	}
	return result, err
}
