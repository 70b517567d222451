package representation

import (
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/redact"
)

// Decoder reads the body of one request.
type Decoder struct {
	Kind *Representation
	// FieldValidation says what to do about unknown and repeated fields: Ignore, Warn or Strict. The default is Warn.
	FieldValidation string
	// Warn, if set, receives the warnings.
	Warn func(text string)
	// Confidential keeps the object's values out of errors.
	Confidential bool
	// OtherVersions are the apiVersions that a body may have, beside that of Kind.
	OtherVersions []schema.GroupVersion
	// Old returns the object that the body replaces, or nil. It is called only if the body has a newer field.
	// It is nil for a create.
	Old func() (runtime.Object, error)
}

// Decode returns the object in a body.
func (d Decoder) Decode(mediaType string, body []byte) (define.Object, error) {
	obj := d.Kind.rules.New()
	return obj, d.DecodeInto(obj, mediaType, body)
}

// DecodeInto fills an empty object from a body.
func (d Decoder) DecodeInto(obj runtime.Object, mediaType string, body []byte) (err error) {
	if d.Confidential {
		defer redact.Errors(d.Kind.Kind, &err)
	}
	strictErrs, err := d.unmarshal(obj, mediaType, body)
	if err != nil {
		return err
	}
	if err := d.checkKind(obj); err != nil {
		return err
	}
	pruned, err := d.Kind.Coerce(obj)
	if err != nil {
		return err
	}
	if err := d.applyFieldValidation(append(strictErrs, pruned...)); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

// unmarshal fills obj, and returns the unknown and repeated fields.
func (d Decoder) unmarshal(obj runtime.Object, mediaType string, body []byte) (strictErrs []error, err error) {
	if mediaType == runtime.ContentTypeProtobuf {
		if _, err := document.Decode(mediaType, body, obj); err != nil {
			return nil, err
		}
		_, err := d.dropNewer(obj) // Kubernetes reports no unknown field in protobuf
		return nil, err
	}
	text, duplicates, err := document.ToJSON(mediaType, body)
	if err != nil {
		return nil, err
	}
	strictErrs, err = d.unmarshalWithoutNewer(text, obj, func(text []byte) ([]error, error) { return document.DecodeJSON(text, obj) })
	return append(duplicates, strictErrs...), err
}

// checkKind lets a built-in object leave out its kind or apiVersion, but not have others.
func (d Decoder) checkKind(obj runtime.Object) error {
	want, got := d.Kind, obj.GetObjectKind().(*metav1.TypeMeta)
	isGiven := func(version schema.GroupVersion) bool { return version.String() == got.APIVersion }
	if err := d.checkCustomKind(obj); err != nil && isGiven(want.GroupVersion) {
		return err
	}
	mayOmit := !want.IsCustom()
	kindFits := got.Kind == want.Kind || mayOmit && got.Kind == ""
	versionFits := isGiven(want.GroupVersion) || slices.ContainsFunc(d.OtherVersions, isGiven) || mayOmit && got.APIVersion == ""
	if kindFits && versionFits {
		return nil
	}
	return apierrors.NewBadRequest(fmt.Sprintf(
		"this path takes kind %q of apiVersion %q, but the object is kind %.100q of apiVersion %.100q",
		want.Kind, want.GroupVersion, got.Kind, got.APIVersion))
}

// checkCustomKind refuses a custom object that says it is of another kind. Kubernetes calls that invalid, not a bad request.
func (d Decoder) checkCustomKind(obj runtime.Object) error {
	got, isCustom := obj.(*custom.Object)
	if !isCustom || got.Kind == "" || got.APIVersion == "" {
		return nil
	}
	var errs check.Errors
	if want := d.Kind.Kind; got.Kind != want {
		errs.Invalid(field.NewPath("kind"), got.Kind, "must be "+want)
	}
	if want := d.Kind.GroupVersion.String(); got.APIVersion != want {
		errs.Invalid(field.NewPath("apiVersion"), got.APIVersion, "must be "+want)
	}
	if len(errs) == 0 {
		return nil
	}
	kind := schema.GroupKind{Group: d.Kind.GroupVersion.Group, Kind: fmt.Sprintf("%.100s", got.Kind)}
	return check.InvalidError(kind, got.Name, errs.List())
}

func (d Decoder) applyFieldValidation(strictErrs []error) error {
	switch {
	case len(strictErrs) == 0 || d.FieldValidation == metav1.FieldValidationIgnore:
	case d.FieldValidation == metav1.FieldValidationStrict:
		return runtime.NewStrictDecodingError(strictErrs)
	case d.Warn != nil:
		for _, err := range strictErrs {
			d.Warn(strings.Join(strings.Fields(err.Error()), " "))
		}
	}
	return nil
}
