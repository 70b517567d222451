// Package resources says what the server's resources are, and holds the one pipeline through which they are written.
//
// A Resource never changes. It, a Catalog and a Registry are safe for concurrent use.
// An error that is the client's fault is a Status error of k8s.io/apimachinery.
package resources

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"
)

// Catalog is a set of resources, of which some are served. It drives routing, discovery and OpenAPI.
// It is also the registry of equivalent names: those that are stored as the same.
// A Registry adds the custom resources to it, and takes them away again.
type Catalog struct {
	builtIn *edition
	latest  atomic.Pointer[edition]
}

// edition is a catalog at one time.
type edition struct {
	known    []*Resource // in the order of discovery
	served   map[schema.GroupVersionResource]*Resource
	stored   map[string]*Resource
	snapshot Catalog
}

func newCatalog(classes []class, switches map[string]bool) (*Catalog, error) {
	e := &edition{served: map[schema.GroupVersionResource]*Resource{}, stored: map[string]*Resource{}}
	var equivalents []*Resource
	for _, class := range classes {
		names := class.resources()
		e.known, equivalents = append(e.known, names[0]), append(equivalents, names[1:]...)
		if !class.isQuestion {
			e.stored[names[0].storedAs] = names[0]
		}
	}
	// A client takes the first match for a bare name, so the equivalents come last.
	e.known = append(e.known, equivalents...)
	isOn, err := readSwitches(switches, e.known)
	if err != nil {
		return nil, err
	}
	for _, resource := range e.known {
		if isOn(resource) {
			e.served[resource.name()] = resource
		}
	}
	c := &Catalog{builtIn: e}
	c.publish(e)
	return c, nil
}

func (c *Catalog) publish(e *edition) {
	e.snapshot.latest.Store(e)
	c.latest.Store(e)
}

// mayDefine is false for a name that a later release has built in, and for all while definitions are switched off.
func (c *Catalog) mayDefine(name string) bool {
	return c.builtIn.stored[name] == nil && c.Serves(c.builtIn.stored[storedDefinitions])
}

// define replaces all the custom resources.
func (c *Catalog) define(definitions []*mounted) {
	e := &edition{served: maps.Clone(c.builtIn.served), stored: maps.Clone(c.builtIn.stored)}
	var added []*Resource
	for _, m := range definitions {
		for _, r := range m.versions {
			if added = append(added, r); r.custom.Served && e.served[r.name()] == nil {
				e.served[r.name()] = r
			}
			if r.custom.Storage {
				e.stored[r.storedAs] = r
			}
		}
	}
	slices.SortFunc(added, func(a, b *Resource) int {
		return cmp.Or(cmp.Compare(a.GroupVersion.Group, b.GroupVersion.Group),
			kubeversion.CompareKubeAwareVersionStrings(b.GroupVersion.Version, a.GroupVersion.Version), cmp.Compare(a.Plural, b.Plural))
	})
	e.known = slices.Concat(c.builtIn.known, added)
	c.publish(e)
}

// Snapshot returns a catalog that stays as this one is now. It is the same one until this one changes.
func (c *Catalog) Snapshot() *Catalog { return &c.latest.Load().snapshot }

func (r *Resource) name() schema.GroupVersionResource { return r.GroupVersion.WithResource(r.Plural) }

// Lookup returns a resource that is served, or nil.
func (c *Catalog) Lookup(name schema.GroupVersionResource) *Resource {
	return c.latest.Load().served[name]
}

func (e *edition) where(wanted func(*Resource) bool) (found []*Resource) {
	for _, r := range e.known {
		if wanted(r) {
			found = append(found, r)
		}
	}
	return found
}

func (e *edition) lists(r *Resource) bool { return !r.unlisted && e.served[r.name()] == r }

// Listed returns the served resources that discovery shows.
func (c *Catalog) Listed() []*Resource {
	e := c.latest.Load()
	return e.where(e.lists)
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
	e := c.latest.Load()
	in := e.where(func(r *Resource) bool { return r.GroupVersion == version && e.lists(r) })
	slices.SortFunc(in, func(a, b *Resource) int { return cmp.Compare(a.Plural, b.Plural) })
	return in
}

// Canonical returns one resource for each kind of stored object, served or not.
func (c *Catalog) Canonical() []*Resource {
	e := c.latest.Load()
	return e.where(func(r *Resource) bool { return e.stored[r.storedAs] == r })
}

// Stored returns the canonical resource that the store knows by a name such as "deployments.apps", served or not, or nil.
func (c *Catalog) Stored(name string) *Resource { return c.latest.Load().stored[name] }

func (c *Catalog) firstStored(wanted func(*Resource) bool) *Resource {
	e := c.latest.Load()
	if i := slices.IndexFunc(e.known, wanted); i >= 0 {
		return e.stored[e.known[i].storedAs]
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

// OldNames maps the served names that Kubernetes has dropped, such as minions, to the present ones.
func (c *Catalog) OldNames() map[schema.GroupResource]schema.GroupResource {
	names := map[schema.GroupResource]schema.GroupResource{}
	for _, r := range c.latest.Load().served {
		if r.stored != r && (r.unlisted || r.Deprecation != "") {
			names[r.groupResource()] = r.stored.groupResource()
		}
	}
	return names
}

// OfKind returns the canonical resource for a kind in any of its groups, served or not, or nil.
func (c *Catalog) OfKind(kind schema.GroupKind) *Resource {
	return c.firstStored(func(r *Resource) bool { return r.groupVersionKind().GroupKind() == kind })
}

// equivalents returns the listed resources that serve the same objects as a resource, which may be among them.
func (c *Catalog) equivalents(resource *Resource) []*Resource {
	if resource.mounted != nil { // a rule for a version that is no longer served still holds
		return slices.Clone(resource.mounted.versions)
	}
	e := c.latest.Load()
	return e.where(func(r *Resource) bool { return r.storedAs == resource.storedAs && e.lists(r) })
}

// Serves reports whether a resource's objects are served under any name.
func (c *Catalog) Serves(resource *Resource) bool {
	e := c.latest.Load()
	return slices.ContainsFunc(e.known, func(r *Resource) bool { return r.storedAs == resource.storedAs && e.served[r.name()] != nil })
}
