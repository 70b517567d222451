package resources

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/definitions"
	"github.com/coracle/coracle/resources/internal/records"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/schemas"
)

// Resource is one kind of object under one name. Its fields are for reading only.
type Resource struct {
	*Representation
	Plural, Singular string
	ShortNames       []string
	Categories       []string
	Namespaced       bool
	Subresources     []string
	// Deprecation, if set, is a warning for whoever uses this name.
	Deprecation string

	// rules see objects in the representation of stored, which is this resource or an equivalent one.
	rules    *define.Erased
	stored   *Resource
	storedAs string
	encoder  records.Encoder
	// versions are the resources that serve the same objects, this one among them.
	versions []*Resource
	// equivalent is what this name adds to the rules, if it is not the stored one.
	equivalent *define.ErasedEquivalent
	// definition is set for a custom resource.
	definition *definitions.Served
	// selectable maps the fields that a selector may name to the stored ones.
	selectable map[string]string
	// endpoints are by subresource, with "" for the resource itself.
	endpoints map[string]*endpoint
}

// newResource returns a resource without its endpoints.
func newResource(rules *define.Erased, kind *Representation) *Resource {
	r := &Resource{
		Representation: kind,
		Plural:         rules.Plural,
		Singular:       strings.ToLower(rules.Kind),
		ShortNames:     rules.ShortNames,
		Categories:     rules.Categories,
		Namespaced:     rules.Namespaced,
		rules:          rules,
		selectable:     map[string]string{"metadata.name": "metadata.name"},
	}
	r.stored = r
	r.storedAs = r.groupResource().String()
	r.encoder = records.Encoder{Resource: r.storedAs, Rules: rules, Kind: kind}
	for name := range rules.Fields(rules.New()) {
		r.selectable[name] = name
	}
	maps.Copy(r.selectable, rules.FieldAliases)
	if rules.Namespaced || len(r.selectable) == 1 { // kube-apiserver's rule for resources with no fields of their own
		r.selectable["metadata.namespace"] = "metadata.namespace"
	}
	return r
}

// asEquivalent returns the resource under another name.
func (r *Resource) asEquivalent(e *define.ErasedEquivalent) *Resource {
	other := *r
	other.Representation = representation.Equivalent(r.Representation, e)
	other.Plural = cmp.Or(e.Plural, r.Plural)
	other.Deprecation = e.Deprecation
	other.equivalent = e
	if e.Fields != nil {
		other.selectable = map[string]string{"metadata.name": "metadata.name", "metadata.namespace": "metadata.namespace"}
		maps.Copy(other.selectable, e.Fields)
	}
	return &other
}

// StoredAs returns the store's name for the resource's objects, such as "deployments.apps".
func (r *Resource) StoredAs() string { return r.storedAs }

func (r *Resource) name() schema.GroupVersionResource { return r.GroupVersion.WithResource(r.Plural) }

func (r *Resource) groupResource() schema.GroupResource { return r.name().GroupResource() }

func (r *Resource) isUnlisted() bool { return r.equivalent != nil && r.equivalent.Unlisted }

func (r *Resource) newObject() Object { return r.rules.New() }

// toStoredWithDefaults converts an object of this name, and gives it the stored resource's defaults too.
func (r *Resource) toStoredWithDefaults(obj Object) Object {
	if r.Representation != r.stored.Representation {
		obj = r.ToStored(obj)
		r.stored.SetDefaults(obj)
	}
	return obj
}

// Schemas returns, for OpenAPI version "v2" or "v3", every schema that the resource's requests and replies use.
func (r *Resource) Schemas(version string) (map[string]json.RawMessage, error) {
	names := []string{
		metav1.Status{}.OpenAPIModelName(),
		metav1.DeleteOptions{}.OpenAPIModelName(),
		metav1.Patch{}.OpenAPIModelName(),
		metav1.WatchEvent{}.OpenAPIModelName(),
	}
	if r.IsCustom() {
		names = append(names, custom.ReferencedSchemas()...)
	} else if !r.IsReview("") {
		names = append(names, r.ListSchemaName())
	}
	for _, name := range slices.Sorted(maps.Keys(r.endpoints)) {
		if e := r.endpoints[name]; e.connection == nil && !e.kind.IsCustom() {
			names = append(names, e.kind.SchemaName())
		}
	}
	all, err := schemas.Load(version, names...)
	if err != nil || !r.IsCustom() {
		return all, err
	}
	defined, err := r.CustomVersion().Schemas(version)
	maps.Copy(all, defined)
	return all, err
}
