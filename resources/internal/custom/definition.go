package custom

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"

	"github.com/coracle/coracle/resources/internal/webhook"
)

// SummaryField is the stored field that has the summary of a definition. So a start reads no definition's body.
const SummaryField = "summary"

// Summarize returns the JSON of a definition without the bulk of it. Each schema is replaced by one whose id is its hash.
func Summarize(whole *apiextensionsv1.CustomResourceDefinition) ([]byte, error) {
	summary := apiextensionsv1.CustomResourceDefinition{Spec: whole.Spec, Status: whole.Status, ObjectMeta: metav1.ObjectMeta{
		Name: whole.Name, UID: whole.UID, Generation: whole.Generation, Finalizers: whole.Finalizers,
		CreationTimestamp: whole.CreationTimestamp, DeletionTimestamp: whole.DeletionTimestamp,
	}}
	if approval, has := whole.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation]; has {
		summary.Annotations = map[string]string{apiextensionsv1.KubeAPIApprovedAnnotation: approval}
	}
	summary.Spec.Versions = slices.Clone(whole.Spec.Versions)
	for i := range summary.Spec.Versions {
		version, hash := &summary.Spec.Versions[i], sha256.New()
		if err := json.NewEncoder(hash).Encode(version.Schema); err != nil {
			return nil, err
		}
		version.Schema = &apiextensionsv1.CustomResourceValidation{
			OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{ID: fmt.Sprintf("%x", hash.Sum(nil)[:16])},
		}
	}
	return json.Marshal(summary)
}

// Dependencies are what a Definition needs of the server.
type Dependencies struct {
	Cache *Cache
	// Read returns the whole definition as it is now, or nil if it has gone.
	Read func(ctx context.Context, name string) (*apiextensionsv1.CustomResourceDefinition, error)
	Call func(to webhook.Endpoint, timeout time.Duration, request, response any) error
}

// Definition is one generation of a CustomResourceDefinition.
type Definition struct {
	Dependencies
	Summary  *apiextensionsv1.CustomResourceDefinition
	Versions []*Version
	Storage  *Version
	// since is a revision after which every object was written by these schemas.
	since int64
	// selectable has the stored names of all versions' selectable fields.
	selectable []selectableField
	// converting has an entry for each call to the webhook that is under way.
	converting chan struct{}
}

// Version is one version of a definition.
type Version struct {
	*apiextensionsv1.CustomResourceDefinitionVersion
	Definition *Definition
	Kind       schema.GroupVersionKind
	// bodySuffix ends the body of an object that is stored in this version.
	bodySuffix string
}

// NewDefinition takes the summary of an established definition, and the revision at which it was read.
func NewDefinition(summary *apiextensionsv1.CustomResourceDefinition, revision int64, dependencies Dependencies) *Definition {
	d := &Definition{Dependencies: dependencies, Summary: summary, since: revision, converting: make(chan struct{}, maxConversions)}
	for i := range summary.Spec.Versions {
		v := &Version{CustomResourceDefinitionVersion: &summary.Spec.Versions[i], Definition: d}
		v.Kind = schema.GroupVersionKind{Group: summary.Spec.Group, Version: v.Name, Kind: summary.Status.AcceptedNames.Kind}
		v.bodySuffix = fmt.Sprintf(`,"apiVersion":%q}`, v.Kind.GroupVersion())
		d.Versions = append(d.Versions, v)
		if v.Storage {
			d.Storage = v
		}
	}
	d.selectable = d.selectableFields()
	return d
}

func (d *Definition) version(name string) *Version {
	if i := slices.IndexFunc(d.Versions, func(v *Version) bool { return v.Name == name }); i >= 0 {
		return d.Versions[i]
	}
	return nil
}

func (v *Version) schemaHash() string { return v.Schema.OpenAPIV3Schema.ID }

func (v *Version) hasStatus() bool { return v.Subresources != nil && v.Subresources.Status != nil }

// Deprecation returns the warning for whoever uses the version, or "".
func (v *Version) Deprecation() string {
	switch {
	case !v.Deprecated:
		return ""
	case v.DeprecationWarning != nil:
		return *v.DeprecationWarning
	}
	warning, successor := fmt.Sprintf("%s %s is deprecated", v.Kind.GroupVersion(), v.Kind.Kind), v
	for _, other := range v.Definition.Versions {
		if other.Served && !other.Deprecated && version.CompareKubeAwareVersionStrings(other.Name, successor.Name) > 0 {
			successor = other
		}
	}
	if successor != v {
		warning += fmt.Sprintf("; use %s %s", successor.Kind.GroupVersion(), v.Kind.Kind)
	}
	return warning
}
