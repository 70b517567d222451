package apiextensions

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	schemavalidation "k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const approval = apiextensionsv1.KubeAPIApprovedAnnotation

// toInternal returns the version that the library validates. It leaves out the metadata that the pipeline checks itself.
func toInternal(d *definition) (*apiextensions.CustomResourceDefinition, error) {
	internal := new(apiextensions.CustomResourceDefinition)
	err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(d, internal, nil)
	internal.ObjectMeta = metav1.ObjectMeta{
		Name: d.Name, GenerateName: d.GenerateName, ResourceVersion: d.ResourceVersion,
		Annotations: map[string]string{approval: d.Annotations[approval]},
	}
	return internal, err
}

// maxVersions bounds what each version must know of all the others.
const maxVersions = 64

func tooManyVersions(d *definition) field.ErrorList {
	return field.ErrorList{field.TooMany(field.NewPath("spec", "versions"), len(d.Spec.Versions), maxVersions)}
}

func unreadable(err error) field.ErrorList {
	return field.ErrorList{field.Invalid(field.NewPath("spec", "versions"), field.OmitValueType{}, err.Error())}
}

func validateNew(isBuiltIn func(group string) bool) func(*definition) field.ErrorList {
	return func(d *definition) field.ErrorList {
		if len(d.Spec.Versions) > maxVersions {
			return tooManyVersions(d)
		}
		internal, err := toInternal(d)
		if err != nil {
			return unreadable(err)
		}
		errs := validation.ValidateCustomResourceDefinition(context.Background(), internal)
		if len(errs) == 0 && isBuiltIn(d.Spec.Group) {
			errs = append(errs, field.Invalid(field.NewPath("spec", "group"), d.Spec.Group, "is built in and takes no custom resources"))
		}
		return slices.DeleteFunc(errs, func(err *field.Error) bool { // the pipeline says so too
			return err.Field == "metadata.name" && err.Type == field.ErrorTypeRequired
		})
	}
}

func validateChange(d, old *definition) field.ErrorList {
	if len(d.Spec.Versions) > maxVersions {
		return tooManyVersions(d)
	}
	internal, err := toInternal(d)
	if err != nil {
		return unreadable(err)
	}
	// A new label or finalizer is no reason to compile every rule again.
	if d.Generation == old.Generation && d.Annotations[approval] == old.Annotations[approval] {
		path := field.NewPath("status", "storedVersions")
		return validation.ValidateCustomResourceDefinitionStoredVersions(d.Status.StoredVersions, internal.Spec.Versions, path)
	}
	oldInternal, err := toInternal(old)
	if err != nil {
		return unreadable(err)
	}
	return validation.ValidateCustomResourceDefinitionUpdate(context.Background(), internal, oldInternal)
}

func validateStatus(d, old *definition) field.ErrorList {
	names, path := apiextensions.CustomResourceDefinitionNames(d.Status.AcceptedNames), field.NewPath("status", "acceptedNames")
	errs := validation.ValidateCustomResourceDefinitionNames(&names, path)
	isNew := apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established) &&
		!apihelpers.IsCRDConditionTrue(old, apiextensionsv1.Established)
	if isNew && (names.Plural != d.Spec.Names.Plural || names.Kind != d.Spec.Names.Kind || names.ListKind == "") {
		errs = append(errs,
			field.Invalid(path, field.OmitValueType{}, "must be the names in the spec before the definition is established"))
	}
	return errs
}

func formatsWarnings(d, old *definition) (warnings []string) {
	if old != nil && d.Generation == old.Generation {
		return nil
	}
	for _, format := range sets.List(unknownFormats(d).Difference(unknownFormats(old))) {
		warnings = append(warnings, fmt.Sprintf("the format %q is unknown, so no value is checked against it", format))
	}
	return warnings
}

func unknownFormats(d *definition) sets.Set[string] {
	unknown := sets.New[string]()
	if d == nil {
		return unknown
	}
	internal, err := toInternal(d)
	if err != nil {
		return unknown
	}
	schemas := []*apiextensions.CustomResourceValidation{internal.Spec.Validation}
	for _, version := range internal.Spec.Versions {
		schemas = append(schemas, version.Schema)
	}
	for _, schema := range slices.DeleteFunc(schemas, func(s *apiextensions.CustomResourceValidation) bool { return s == nil }) {
		validation.SchemaHas(schema.OpenAPIV3Schema, func(s *apiextensions.JSONSchemaProps) bool {
			if s.Format != "" {
				alone := &spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{s.Type}, Format: s.Format}}
				unknown.Insert(schemavalidation.GetUnrecognizedFormats(alone, environment.DefaultCompatibilityVersion())...)
			}
			return false
		})
	}
	return unknown
}
