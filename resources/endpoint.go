package resources

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/fieldtracking"
	"github.com/coracle/coracle/resources/internal/representation"
	"github.com/coracle/coracle/resources/internal/scale"
)

// endpoint is the resource itself or one of its subresources.
type endpoint struct {
	verbs []string
	// kind is what clients send and receive here.
	kind *Representation
	// update is the rule for the stored object.
	update define.Update[Object]
	// generationField, if set, is the field whose change starts a new generation.
	generationField *define.Field
	// fieldManager builds its result on first use.
	fieldManager func() (*fieldtracking.Manager, error)

	// At most one of these is set. Without any, the endpoint takes whole objects.
	scale      *scale.Subresource
	action     *define.Action
	connection *define.Connection
	review     *define.Erased
}

// addEndpoints gives each of the resources that serve the same objects the endpoints that its rules call for.
func addEndpoints(versions []*Resource, now func() time.Time) {
	var kinds []*Representation
	for _, r := range versions {
		kinds = append(kinds, r.Representation)
	}
	loadTypes := lazily(versions[0], "types", func() (managedfields.TypeConverter, error) {
		return fieldtracking.NewTypeConverter(kinds)
	})

	for _, r := range versions {
		r.versions = versions
		r.endpoints = map[string]*endpoint{}
		whole := define.Subresource[Object]{Verbs: r.wholeVerbs(), Update: r.rules.Update}
		for _, sub := range append([]define.Subresource[Object]{whole}, r.rules.Subresources...) {
			newManager := func() (*fieldtracking.Manager, error) {
				converter, err := loadTypes()
				if err != nil {
					return nil, err
				}
				return fieldtracking.NewManager(fieldtracking.Options{
					Types: converter, Kind: r.Representation, Versions: kinds, Subresource: sub.Name, ResetFields: sub.Update.ResetFields,
				})
			}
			r.endpoints[sub.Name] = &endpoint{
				verbs:        sub.Verbs,
				kind:         r.Representation,
				update:       sub.Update,
				fieldManager: lazily(r, "fields/"+r.GroupVersion.Version+"/"+sub.Name, newManager),
			}
		}
		if r.rules.CountsGenerations {
			if spec, ok := define.TopFields(r.newObject())["spec"]; ok {
				r.endpoints[""].generationField = &spec
			}
		}
		if r.rules.Scale != nil {
			r.endpoints["scale"] = r.scaleEndpoint(now)
		}
	}
}

// lazily builds something on first use. What is built for a custom resource can be evicted, and is then built again.
func lazily[T any](r *Resource, name string, build func() (T, error)) func() (T, error) {
	if r.definition == nil {
		return sync.OnceValues(build)
	}
	return func() (T, error) { return custom.Cached(r.definition.Definition, name, build) }
}

// wholeVerbs returns the verbs of the resource itself, in kube-apiserver's order.
func (r *Resource) wholeVerbs() []string {
	switch {
	case r.IsCustom():
		return []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}
	case r.rules.NoDeleteCollection:
		return []string{"create", "delete", "get", "list", "patch", "update", "watch"}
	}
	return []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
}

func (r *Resource) scaleEndpoint(now func() time.Time) *endpoint {
	paths := managedfields.ResourcePathMappings{}
	for _, version := range r.versions {
		paths[version.GroupVersion.String()] = fieldtracking.Path(version.rules.ReplicasPath)
	}
	subresource := scale.New(scale.Parent{Resource: r.name(), Rules: r.rules, Stored: r.stored.Representation, ReplicasPaths: paths}, now)
	return &endpoint{
		verbs:           []string{"get", "patch", "update"},
		kind:            subresource.Kind,
		update:          r.rules.Update,
		generationField: r.endpoints[""].generationField,
		fieldManager:    sync.OnceValues(subresource.NewFieldManager),
		scale:           subresource,
	}
}

// addBuiltInSubresources adds the endpoints that no custom resource can have.
func (r *Resource) addBuiltInSubresources(b builtIn, now func() time.Time) {
	for _, action := range b.actions {
		version := action.Versions[max(slices.Index(action.Versions, r.GroupVersion), 0)]
		kind := representation.NamesOnly(version.WithKind(action.Kind), action.New(version))
		r.endpoints[action.Name] = &endpoint{verbs: []string{"create"}, kind: kind, update: define.AnyChange(), action: action}
	}
	for _, connection := range b.connections {
		kind := representation.NamesOnly(r.GroupVersion.WithKind(connection.Kind), nil)
		r.endpoints[connection.Name] = &endpoint{verbs: connection.Verbs, kind: kind, connection: connection}
	}
	for _, rules := range b.reviews {
		r.endpoints[rules.Plural] = reviewEndpoint(rules, now)
	}
	r.Subresources = r.subresourceNames()
}

func reviewEndpoint(rules *define.Erased, now func() time.Time) *endpoint {
	return &endpoint{verbs: []string{"create"}, kind: representation.New(rules, now), review: rules}
}

func (r *Resource) subresourceNames() []string { return slices.Sorted(maps.Keys(r.endpoints))[1:] }

// isPosted reports whether what the endpoint is sent is no version of the stored object.
func (e *endpoint) isPosted() bool { return e.action != nil || e.connection != nil || e.review != nil }

// Verbs returns the verbs of a subresource, or with "" of the resource itself. It returns nil for an unknown one.
// The result must not be changed.
func (r *Resource) Verbs(subresource string) []string {
	if e := r.endpoints[subresource]; e != nil {
		return e.verbs
	}
	return nil
}

// RepresentationOf returns the kind that a subresource takes and gives, or with "" the resource's own.
// That of an action or a connection has no more than its names.
func (r *Resource) RepresentationOf(subresource string) *Representation {
	return r.endpoints[subresource].kind
}

// IsAction reports whether a subresource is posted requests of another kind, as pods/eviction is. See Registry.RunAction.
func (r *Resource) IsAction(subresource string) bool {
	e := r.endpoints[subresource]
	return e != nil && e.action != nil
}

// IsReview reports whether a subresource, or with "" the resource itself, takes objects that are answered and never stored,
// as a TokenReview is. See Registry.DecodeReview.
func (r *Resource) IsReview(subresource string) bool {
	e := r.endpoints[subresource]
	return e != nil && e.review != nil
}

// IsConnect reports whether a subresource passes requests on to another server. See Registry.Locate.
func (r *Resource) IsConnect(subresource string) bool {
	e := r.endpoints[subresource]
	return e != nil && e.connection != nil
}

// TakesPath reports whether a path may follow a subresource's name in a URL.
func (r *Resource) TakesPath(subresource string) bool {
	return r.IsConnect(subresource) && r.endpoints[subresource].connection.TakesPath
}
