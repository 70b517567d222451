package representation

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/patch"
	"github.com/coracle/coracle/resources/internal/redact"
)

// Patch returns a new object: old, with a patch applied. It has no defaults yet.
//
// Only the top-level fields that the patch touches go through JSON. So a heartbeat skips the managedFields,
// and a new label skips the status.
func (d Decoder) Patch(old define.Object, p *patch.Patch) (define.Object, error) {
	kind := d.Kind
	touched := old
	if !kind.IsCustom() {
		touched = kind.Empty()
		kind.copyFields(touched, old, p.Touches)
	}
	text, err := patchJSON(touched, p)
	if err != nil {
		return nil, err
	}
	obj, unknown, err := d.unmarshalPatched(text, old)
	if err != nil {
		return nil, err
	}
	if err := d.applyFieldValidation(slices.Concat(p.Duplicates, unknown)); err != nil {
		return nil, invalidPatch(err.Error())
	}
	if err := d.checkKind(obj); err != nil {
		return nil, invalidPatch(err.Error())
	}
	if !kind.IsCustom() {
		kind.copyFields(obj, old.DeepCopyObject().(define.Object), func(name string) bool { return !p.Touches(name) })
	}
	return obj, nil
}

// PatchPosted is Patch for what is posted and never stored, such as an Eviction. Its unknown fields are ignored.
func (d Decoder) PatchPosted(posted runtime.Object, p *patch.Patch) (runtime.Object, error) {
	text, err := json.Marshal(posted)
	if err != nil {
		return nil, err
	}
	if text, err = p.Apply(text); err != nil {
		return nil, err
	}
	patched := reflect.New(reflect.TypeOf(posted).Elem()).Interface().(runtime.Object)
	if _, err := d.unmarshal(patched, runtime.ContentTypeJSON, text); err != nil {
		return nil, err
	}
	patched.GetObjectKind().SetGroupVersionKind(d.Kind.GroupVersionKind())
	return patched, nil
}

func patchJSON(obj define.Object, p *patch.Patch) ([]byte, error) {
	original, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	patched, err := p.Apply(original)
	if err != nil {
		return nil, err
	}
	if len(patched) > document.MaxBytes { // the libraries spell each of these in six bytes
		patched = []byte(strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(patched)))
	}
	return patched, document.CheckShape(patched)
}

func (d Decoder) unmarshalPatched(text []byte, old define.Object) (_ define.Object, unknown []error, err error) {
	obj := d.Kind.rules.New()
	d.Old = func() (runtime.Object, error) { return old, nil }
	unknown, err = d.unmarshalWithoutNewer(text, obj, func(text []byte) ([]error, error) {
		if err := document.CheckQuantities(text, obj, d.undecodablePatch); err != nil {
			return nil, err
		}
		unknown, err := kjson.UnmarshalStrict(text, obj, kjson.DisallowUnknownFields)
		if err != nil {
			return nil, d.undecodablePatch(err)
		}
		return unknown, nil
	})
	if err != nil || !d.Kind.IsCustom() {
		return obj, unknown, err
	}
	if err := d.checkCustomKind(obj); err != nil {
		return nil, nil, err
	}
	unknown, err = d.Kind.Coerce(obj)
	return obj, unknown, err
}

func (d Decoder) undecodablePatch(err error) error {
	if d.Confidential {
		return invalidPatch(document.Describe(err))
	}
	return invalidPatch(err.Error())
}

func invalidPatch(cause string) error {
	return check.InvalidError(schema.GroupKind{}, "", field.ErrorList{field.Invalid(field.NewPath("patch"), field.OmitValueType{}, cause)})
}

func (r *Representation) copyFields(to, from define.Object, wanted func(name string) bool) {
	for name, top := range r.topFields {
		if wanted(name) {
			top.Copy(to, from)
		}
	}
}

// ApplyConfiguration is the body of a server-side apply.
type ApplyConfiguration struct {
	Fields unstructured.Unstructured

	kind *Representation
	text []byte
}

// DecodeApply reads the body of a server-side apply.
func (d Decoder) DecodeApply(body []byte) (*ApplyConfiguration, error) {
	text, duplicates, err := document.FromYAML(body)
	if err != nil {
		return nil, err
	}
	if err := document.CheckQuantities(text, d.Kind.Empty(), document.Malformed); err != nil {
		return nil, err
	}
	configuration := &ApplyConfiguration{kind: d.Kind, text: text}
	repeated, err := kjson.UnmarshalStrict(text, &configuration.Fields.Object)
	if err != nil {
		return nil, document.Malformed(err)
	}
	if err := d.applyFieldValidation(slices.Concat(duplicates, repeated)); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return configuration, nil
}

// CheckNewerFields takes the object that the apply has made of old, and refuses it if the apply has set a newer field.
// An apply fails for any field that the schema lacks, whatever its fieldValidation.
func (c *ApplyConfiguration) CheckNewerFields(obj, old define.Object) error {
	if paths := append(c.kind.newer.Drop(obj, old), c.kind.newer.NullsIn(c.text)...); len(paths) > 0 {
		return redact.ApplyError(fmt.Errorf(".%s: field not declared in schema", paths[0]))
	}
	return nil
}
