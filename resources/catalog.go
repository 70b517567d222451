// Package resources says what the server's resources are, and holds the one pipeline through which they are written.
//
// A Catalog and its Resources never change, and they and a Registry are safe for concurrent use.
// An error that is the client's fault is a Status error of k8s.io/apimachinery.
package resources

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Catalog is a set of resources, of which some are served. It drives routing, discovery and OpenAPI.
// It is also the registry of equivalent names: those whose Canonical resource is the same.
type Catalog struct {
	known  []*Resource // in the order of discovery
	served map[schema.GroupVersionResource]*Resource
	stored map[string]*Resource
}

func newCatalog(classes []class, switches map[string]bool) (*Catalog, error) {
	c := &Catalog{served: map[schema.GroupVersionResource]*Resource{}, stored: map[string]*Resource{}}
	var equivalents []*Resource
	for _, class := range classes {
		names := class.resources()
		c.known, equivalents = append(c.known, names[0]), append(equivalents, names[1:]...)
		if !class.isQuestion {
			c.stored[names[0].storedAs] = names[0]
		}
	}
	// A client takes the first match for a bare name, so the equivalents come last.
	c.known = append(c.known, equivalents...)
	isOn, err := readSwitches(switches, c.known)
	if err != nil {
		return nil, err
	}
	for _, resource := range c.known {
		if isOn(resource) {
			c.served[resource.name()] = resource
		}
	}
	return c, nil
}

func (r *Resource) name() schema.GroupVersionResource { return r.GroupVersion.WithResource(r.Plural) }

// Lookup returns a resource that is served, or nil.
func (c *Catalog) Lookup(name schema.GroupVersionResource) *Resource { return c.served[name] }

// Listed returns the served resources that discovery shows.
func (c *Catalog) Listed() []*Resource {
	return slices.DeleteFunc(slices.Clone(c.known), func(r *Resource) bool { return r.unlisted || c.served[r.name()] == nil })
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
	in := slices.DeleteFunc(c.Listed(), func(r *Resource) bool { return r.GroupVersion != version })
	slices.SortFunc(in, func(a, b *Resource) int { return cmp.Compare(a.Plural, b.Plural) })
	return in
}

// Canonical returns one resource for each kind of stored object, served or not.
func (c *Catalog) Canonical() []*Resource {
	return slices.DeleteFunc(slices.Clone(c.known), func(r *Resource) bool { return c.stored[r.storedAs] != r })
}

// Stored returns the canonical resource that the store knows by a name such as "deployments.apps", served or not, or nil.
func (c *Catalog) Stored(name string) *Resource { return c.stored[name] }

// Find returns the canonical resource for a name as kubectl takes it, such as "leases", "ev" or "events.events.k8s.io", or nil.
func (c *Catalog) Find(name string) *Resource {
	wanted := schema.ParseGroupResource(strings.ToLower(name))
	for _, r := range c.known {
		isNamed := wanted.Resource == r.Plural || wanted.Resource == strings.ToLower(r.Kind) || slices.Contains(r.ShortNames, wanted.Resource)
		if isNamed && (wanted.Group == "" || wanted.Group == r.GroupVersion.Group) {
			return c.stored[r.storedAs]
		}
	}
	return nil
}

// OldNames maps the served names that Kubernetes has dropped, such as minions, to the present ones.
func (c *Catalog) OldNames() map[schema.GroupResource]schema.GroupResource {
	names := map[schema.GroupResource]schema.GroupResource{}
	for _, r := range c.served {
		if r.unlisted || r.Deprecation != "" {
			names[r.groupResource()] = r.stored.groupResource()
		}
	}
	return names
}

// OfKind returns the canonical resource for a kind in any of its groups, served or not, or nil.
func (c *Catalog) OfKind(kind schema.GroupKind) *Resource {
	for _, r := range c.known {
		if r.groupVersionKind().GroupKind() == kind {
			return c.stored[r.storedAs]
		}
	}
	return nil
}

// Serves reports whether a resource's objects are served under any name.
func (c *Catalog) Serves(resource *Resource) bool {
	return slices.ContainsFunc(c.known, func(r *Resource) bool { return r.stored == resource.stored && c.served[r.name()] != nil })
}
