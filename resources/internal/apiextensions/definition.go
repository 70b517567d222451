// Package apiextensions defines the CustomResourceDefinition itself. Package custom has the rules for the objects that it defines.
package apiextensions

import (
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

type definition = apiextensionsv1.CustomResourceDefinition

// CustomResourceDefinitions defines CustomResourceDefinition. A built-in group takes none,
// because their objects would share storage with the built-in ones.
func CustomResourceDefinitions(isBuiltIn func(group string) bool) *define.Erased {
	type T = *definition
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: apiextensionsv1.SchemeGroupVersion, Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions",
			ShortNames: []string{"crd", "crds"}, Categories: []string{"api-extensions"},
			ValidName:                   func(string, bool) []string { return nil }, // validateNew checks it against the spec
			AllowsUnqualifiedFinalizers: true, CountsGenerations: true, UpdateNeedsVersion: true, IgnoresPropagation: true,
		},
		Default: apiextensionsv1.SetObjectDefaults_CustomResourceDefinition,
		PrepareCreate: func(d T) {
			d.Status = apiextensionsv1.CustomResourceDefinitionStatus{}
			prepare(d)
		},
		ValidateCreate: validateNew(isBuiltIn),
		Warn:           formatsWarnings,
		Update:         define.Update[T]{ResetFields: []string{"status"}, Prepare: func(d, _ T) { prepare(d) }, Validate: validateChange},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}, Prepare: stayEstablished, Validate: validateStatus}},
		},
		BeginDelete: terminate,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Created At", "When the definition was created.", func(d T) string {
				return d.CreationTimestamp.UTC().Format(time.RFC3339)
			}).Typed("date"),
		},
	}.Erase()
}

func prepare(d *definition) {
	// Defaults, enums and examples are raw JSON. Converting them to the internal version and back gives them one spelling,
	// so that a change of spaces or key order starts no generation.
	if internal, err := toInternal(d); err == nil { // validation reports the error
		var spec apiextensionsv1.CustomResourceDefinitionSpec
		toV1 := apiextensionsv1.Convert_apiextensions_CustomResourceDefinitionSpec_To_v1_CustomResourceDefinitionSpec
		if toV1(&internal.Spec, &spec, nil) == nil {
			d.Spec = spec
		}
	}
	if version, err := apihelpers.GetCRDStorageVersion(d); err == nil && !slices.Contains(d.Status.StoredVersions, version) {
		d.Status.StoredVersions = append(slices.Clip(d.Status.StoredVersions), version)
	}
}

// stayEstablished keeps a write to the status from taking a resource out of service.
// Its objects would then pass for those of an earlier definition, and be discarded.
func stayEstablished(d, old *definition) {
	if !apihelpers.IsCRDConditionTrue(old, apiextensionsv1.Established) {
		return
	}
	if !apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established) {
		apihelpers.RemoveCRDCondition(d, apiextensionsv1.Established)
		d.Status.Conditions = append(d.Status.Conditions, *apihelpers.FindCRDCondition(old, apiextensionsv1.Established))
	}
	if names := d.Status.AcceptedNames; names.Plural != old.Status.AcceptedNames.Plural || names.Kind != old.Status.AcceptedNames.Kind {
		d.Status.AcceptedNames = old.Status.AcceptedNames
	}
}

// terminate holds the definition until its controller has deleted the objects.
func terminate(d *definition) {
	// Unlike other kinds, a definition gets no grace period and no new generation for being deleted.
	d.DeletionGracePeriodSeconds = nil
	d.Generation--
	if !slices.Contains(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer) {
		d.Finalizers = append(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
	}
	// The library's SetCRDCondition would take the time from the system's clock.
	apihelpers.RemoveCRDCondition(d, apiextensionsv1.Terminating)
	d.Status.Conditions = append(d.Status.Conditions, apiextensionsv1.CustomResourceDefinitionCondition{
		Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue, LastTransitionTime: *d.DeletionTimestamp,
		Reason: "InstanceDeletionPending", Message: "the objects are about to be deleted",
	})
}
