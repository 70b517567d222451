package custom

import (
	"context"
	"math"
	"slices"
	"strings"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"k8s.io/apiserver/pkg/warning"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// validator is a schema made ready to validate.
type validator struct {
	structure     *structuralschema.Structural
	whole, status validation.SchemaValidator // the second is nil if the schema has no status
	rules         *cel.Validator             // nil if it has none
}

func (v *Version) validator() (*validator, error) {
	return Cached(v.Definition, "checker/"+v.schemaHash(), func() (*validator, error) {
		s, err := v.structure()
		if err != nil {
			return nil, err
		}
		rules := s.ToKubeOpenAPI()
		eachSchema(rules, prepareForValidator)
		c := &validator{
			structure: s, whole: validation.NewSchemaValidatorFromOpenAPI(rules), rules: cel.NewValidator(s, true, celconfig.PerCallLimit),
		}
		if status, has := rules.Properties["status"]; has {
			c.status = validation.NewSchemaValidatorFromOpenAPI(&status)
		}
		return c, nil
	})
}

func prepareForValidator(s *spec.Schema) {
	if isEither, _ := s.Extensions.GetBool("x-kubernetes-int-or-string"); isEither {
		s.Type = spec.StringOrArray{"integer", "string"}
	}
	_ = validation.StripUnsupportedFormatsPostProcess(s) // it never fails
}

// eachSchema visits the inner schemas first.
func eachSchema(s *spec.Schema, visit func(*spec.Schema)) {
	if s == nil {
		return
	}
	for name, inner := range s.Properties {
		eachSchema(&inner, visit)
		s.Properties[name] = inner
	}
	for _, choices := range [][]spec.Schema{s.AllOf, s.AnyOf, s.OneOf} {
		for i := range choices {
			eachSchema(&choices[i], visit)
		}
	}
	if s.Items != nil {
		eachSchema(s.Items.Schema, visit)
	}
	if s.AdditionalProperties != nil {
		eachSchema(s.AdditionalProperties.Schema, visit)
	}
	eachSchema(s.Not, visit)
	visit(s)
}

// Write is an object on its way to the store.
type Write struct {
	// Old is nil on a create.
	Object, Old *Object
	OnlyStatus  bool
	Warn        func(texts ...string)
	// Found are the faults that are known already.
	Found field.ErrorList
}

// AddWarning passes on what the library says of the rules that an unchanged value breaks.
func (w *Write) AddWarning(_, text string) { w.Warn(text) }

// Validate holds an object to its schema. On an update, what has not changed may stay as it was.
func (v *Version) Validate(ctx context.Context, w *Write) (errs field.ErrorList, err error) {
	c, err := v.validator()
	if err != nil {
		return nil, err
	}
	fields := w.Object.validatedFields()
	var old any
	var ratchet []cel.Option
	repeats := listtype.ValidateListSetsAndMaps(nil, c.structure, fields)
	if w.Old == nil {
		errs = validation.ValidateCustomResource(nil, fields, c.whole)
	} else {
		before := w.Old.validatedFields()
		pairs := common.NewCorrelatedObject(fields, before, &model.Structural{Structural: c.structure})
		old = before
		ratchet = []cel.Option{cel.WithRatcheting(pairs)}
		errs = c.validateUpdate(w, fields, before, pairs)
		if len(repeats) > 0 && len(listtype.ValidateListSetsAndMaps(nil, c.structure, before)) > 0 {
			repeats = nil
		}
	}
	errs = append(slices.DeleteFunc(errs, isAboutFormatRange), v.validateScale(w)...)
	if !w.OnlyStatus {
		errs = append(errs, objectmeta.Validate(ctx, nil, fields, c.structure, false)...)
	}
	errs = append(errs, repeats...)
	switch {
	case c.rules == nil:
		return errs, nil
	case slices.ContainsFunc(errs, blocksRules) || slices.ContainsFunc(w.Found, blocksRules):
		return append(errs, field.Invalid(nil, nil, "the schema's rules will be checked once the other faults are mended")), nil
	}
	broken, _ := c.rules.Validate(warning.WithWarningRecorder(ctx, w), nil,
		c.structure, fields, old, celconfig.RuntimeCELCostBudget, ratchet...)
	return append(errs, broken...), ctx.Err()
}

func (c *validator) validateUpdate(w *Write, fields, before map[string]any, pairs *common.CorrelatedObject) field.ErrorList {
	if !w.OnlyStatus {
		return validation.ValidateCustomResourceUpdate(nil, fields, before, c.whole, validation.WithRatcheting(pairs))
	}
	if status, has := fields["status"]; has && c.status != nil {
		return validation.ValidateCustomResourceUpdate(field.NewPath("status"), status,
			before["status"], c.status, validation.WithRatcheting(pairs.Key("status")))
	}
	return nil
}

// isAboutFormatRange finds a check that the library has gained since the kube-apiserver that Coracle answers like.
// It has no field and no type of its own to be known by.
func isAboutFormatRange(err *field.Error) bool {
	return strings.HasPrefix(err.Detail, "Checked value must be of type ")
}

// blocksRules is true of a fault in the types and sizes that the rules were compiled and costed for.
func blocksRules(err *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeRequired, field.ErrorTypeTypeInvalid, field.ErrorTypeNotSupported, field.ErrorTypeTooLong, field.ErrorTypeTooMany,
	}, err.Type)
}

func (v *Version) validateScale(w *Write) (errs field.ErrorList) {
	if v.Subresources == nil || v.Subresources.Scale == nil {
		return nil
	}
	scale := v.Subresources.Scale
	counts := []string{scale.SpecReplicasPath, scale.StatusReplicasPath}
	if w.OnlyStatus {
		counts = counts[1:]
	}
	for _, path := range counts {
		value, has := w.Object.at(path)
		if count, isWhole := value.(int64); has && (!isWhole || count < 0 || count > math.MaxInt32) {
			errs = append(errs, field.Invalid(field.NewPath(path), value, "must be a whole number from 0 to 2147483647"))
		}
	}
	if path := scale.LabelSelectorPath; path != nil {
		value, has := w.Object.at(*path)
		if _, isText := value.(string); has && !isText {
			errs = append(errs, field.Invalid(field.NewPath(*path), value, "must be a string"))
		}
	}
	return errs
}
