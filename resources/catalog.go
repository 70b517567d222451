package resources

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"

	"github.com/coracle/coracle/resources/internal/definitions"
)

// Catalog is a set of resources, of which some are served. It also knows which names serve the same objects.
// A Registry adds the custom resources to it, and takes them away again.
type Catalog struct {
	now     func() time.Time
	builtIn *catalogState
	latest  atomic.Pointer[catalogState]
}

// catalogState is the content of a catalog at one time.
type catalogState struct {
	known  []*Resource // in the order of discovery
	served map[schema.GroupVersionResource]*Resource
	stored map[string]*Resource
	// custom has the versions of each definition.
	custom   map[*definitions.Served][]*Resource
	snapshot Catalog
}

// CatalogOptions configure the built-in resources.
type CatalogOptions struct {
	ServiceRanges ServiceRanges
	// Switches turn a version such as "batch/v1", or a resource such as "batch/v1/jobs", on or off.
	// One that names nothing known is an error.
	Switches map[string]bool
	// Now is the clock for the ages in tables. The default is time.Now.
	Now func() time.Time
}

// NewCatalog returns a catalog of the built-in resources.
func NewCatalog(options CatalogOptions) (*Catalog, error) {
	if options.Now == nil {
		options.Now = time.Now
	}
	state := &catalogState{served: map[schema.GroupVersionResource]*Resource{}, stored: map[string]*Resource{}}
	var equivalents []*Resource
	for _, kind := range builtIns(options.ServiceRanges) {
		names := kind.resources(options.Now)
		state.known = append(state.known, names[0])
		equivalents = append(equivalents, names[1:]...)
		if !kind.isReview {
			state.stored[names[0].storedAs] = names[0]
		}
	}
	// A client takes the first match for a bare name, so the equivalents come last.
	state.known = append(state.known, equivalents...)

	switches, err := parseSwitches(options.Switches, state.known)
	if err != nil {
		return nil, err
	}
	for _, resource := range state.known {
		if switches.isOn(resource) {
			state.served[resource.name()] = resource
		}
	}
	c := &Catalog{now: options.Now, builtIn: state}
	c.publish(state)
	return c, nil
}

func (c *Catalog) publish(state *catalogState) {
	state.snapshot.latest.Store(state)
	c.latest.Store(state)
}

// mayServeCustom is false for a name that a later release has built in, and for all names while definitions are switched off.
func (c *Catalog) mayServeCustom(name string) bool {
	return c.builtIn.stored[name] == nil && c.Serves(c.builtIn.stored[definitions.Resource])
}

// setCustom replaces all the custom resources. A definition that stays keeps its resources.
func (c *Catalog) setCustom(all []*definitions.Served) {
	state := &catalogState{
		served: maps.Clone(c.builtIn.served),
		stored: maps.Clone(c.builtIn.stored),
		custom: map[*definitions.Served][]*Resource{},
	}
	var added []*Resource
	for _, definition := range all {
		versions := c.latest.Load().custom[definition]
		if versions == nil {
			versions = customResources(definition, c.now)
		}
		state.custom[definition] = versions
		added = append(added, versions...)
	}
	for _, r := range added {
		if r.CustomVersion().Served && state.served[r.name()] == nil {
			state.served[r.name()] = r
		}
		if r.CustomVersion().Storage {
			state.stored[r.storedAs] = r
		}
	}
	slices.SortFunc(added, func(a, b *Resource) int {
		return cmp.Or(
			cmp.Compare(a.GroupVersion.Group, b.GroupVersion.Group),
			kubeversion.CompareKubeAwareVersionStrings(b.GroupVersion.Version, a.GroupVersion.Version),
			cmp.Compare(a.Plural, b.Plural),
		)
	})
	state.known = slices.Concat(c.builtIn.known, added)
	c.publish(state)
}

// Snapshot returns a catalog that stays as this one is now. It is the same one until this one changes.
func (c *Catalog) Snapshot() *Catalog { return &c.latest.Load().snapshot }

// Lookup returns a resource that is served, or nil.
func (c *Catalog) Lookup(name schema.GroupVersionResource) *Resource {
	return c.latest.Load().served[name]
}

func (s *catalogState) where(wanted func(*Resource) bool) (found []*Resource) {
	for _, r := range s.known {
		if wanted(r) {
			found = append(found, r)
		}
	}
	return found
}

func (s *catalogState) isListed(r *Resource) bool { return !r.isUnlisted() && s.served[r.name()] == r }

// Listed returns the served resources that discovery shows.
func (c *Catalog) Listed() []*Resource {
	state := c.latest.Load()
	return state.where(state.isListed)
}

// GroupVersions returns the group versions that have listed resources, each group's preferred version first.
func (c *Catalog) GroupVersions() (versions []schema.GroupVersion) {
	for _, resource := range c.Listed() {
		if !slices.Contains(versions, resource.GroupVersion) {
			versions = append(versions, resource.GroupVersion)
		}
	}
	return versions
}

// In returns the listed resources of one group version, by name.
func (c *Catalog) In(version schema.GroupVersion) []*Resource {
	state := c.latest.Load()
	in := state.where(func(r *Resource) bool { return r.GroupVersion == version && state.isListed(r) })
	slices.SortFunc(in, func(a, b *Resource) int { return cmp.Compare(a.Plural, b.Plural) })
	return in
}

// Canonical returns one resource for each kind of stored object, served or not.
func (c *Catalog) Canonical() []*Resource {
	state := c.latest.Load()
	return state.where(func(r *Resource) bool { return state.stored[r.storedAs] == r })
}

// Stored returns the canonical resource that the store knows by a name such as "deployments.apps", served or not, or nil.
func (c *Catalog) Stored(name string) *Resource { return c.latest.Load().stored[name] }

func (c *Catalog) firstStored(wanted func(*Resource) bool) *Resource {
	state := c.latest.Load()
	if i := slices.IndexFunc(state.known, wanted); i >= 0 {
		return state.stored[state.known[i].storedAs]
	}
	return nil
}

// Find returns the canonical resource for a name as kubectl takes it, such as "leases", "ev" or "events.events.k8s.io", or nil.
func (c *Catalog) Find(name string) *Resource {
	wanted := schema.ParseGroupResource(strings.ToLower(name))
	return c.firstStored(func(r *Resource) bool {
		isNamed := wanted.Resource == r.Plural || wanted.Resource == r.Singular || slices.Contains(r.ShortNames, wanted.Resource)
		return isNamed && (wanted.Group == "" || wanted.Group == r.GroupVersion.Group)
	})
}

// OfKind returns the canonical resource for a kind in any of its groups, served or not, or nil.
func (c *Catalog) OfKind(kind schema.GroupKind) *Resource {
	return c.firstStored(func(r *Resource) bool { return r.GroupVersionKind().GroupKind() == kind })
}

// OldNames maps the served names that Kubernetes has dropped, such as minions, to the present ones.
func (c *Catalog) OldNames() map[schema.GroupResource]schema.GroupResource {
	names := map[schema.GroupResource]schema.GroupResource{}
	for _, r := range c.latest.Load().served {
		if r.stored != r && (r.isUnlisted() || r.Deprecation != "") {
			names[r.groupResource()] = r.stored.groupResource()
		}
	}
	return names
}

// Serves reports whether a resource's objects are served under any name.
func (c *Catalog) Serves(resource *Resource) bool {
	state := c.latest.Load()
	return slices.ContainsFunc(state.known, func(r *Resource) bool {
		return r.storedAs == resource.storedAs && state.served[r.name()] != nil
	})
}

// webhookNames returns the names that the rules of webhooks are matched against: the resource's own, and then the equivalent ones
// that have the subresource. A name that discovery hides counts as the one that it stands for.
func (c *Catalog) webhookNames(resource *Resource, subresource string) []*Resource {
	if resource.isUnlisted() {
		resource = resource.stored
	}
	state := c.latest.Load()
	names := []*Resource{resource}
	for _, other := range resource.versions {
		// A rule for a version of a custom resource still holds when that version is no longer served.
		if other != resource && other.endpoints[subresource] != nil && (other.IsCustom() || state.isListed(other)) {
			names = append(names, other)
		}
	}
	return names
}
