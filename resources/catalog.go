// Package resources says what the server's resources are, and holds the one pipeline through which they are written.
//
// A Catalog and its Resources never change, and they and a Registry are safe for concurrent use.
// An error that is the client's fault is a Status error of k8s.io/apimachinery.
package resources

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources/internal/apps"
	"github.com/coracle/coracle/resources/internal/autoscaling"
	"github.com/coracle/coracle/resources/internal/batch"
	"github.com/coracle/coracle/resources/internal/coordination"
	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/discovery"
	"github.com/coracle/coracle/resources/internal/networking"
	"github.com/coracle/coracle/resources/internal/policy"
	"github.com/coracle/coracle/resources/internal/storage"
)

// Catalog is a set of resources. It drives routing, discovery and OpenAPI.
type Catalog struct {
	all    []*Resource
	byName map[schema.GroupVersionResource]*Resource
}

// BuiltIn returns the built-in resources, in the order that discovery lists them.
func BuiltIn() *Catalog {
	return newCatalog(
		core.ConfigMaps(),
		core.Endpoints(),
		core.Events(),
		core.Namespaces(),
		core.Nodes(),
		core.Secrets(),
		coordination.Leases(),
		core.Pods(), core.Services(core.ServiceRanges{ClusterIPs: []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}, FirstNodePort: 30000, LastNodePort: 32767}),
		core.ServiceAccounts(), core.PersistentVolumes(), core.PersistentVolumeClaims(),
		apps.ReplicationControllers(), apps.Deployments(), apps.ReplicaSets(), apps.DaemonSets(), apps.StatefulSets(), apps.ControllerRevisions(),
		batch.Jobs(), batch.CronJobs(), autoscaling.HorizontalPodAutoscalers(),
		networking.Ingresses(), networking.IngressClasses(), networking.NetworkPolicies(), discovery.EndpointSlices(), policy.PodDisruptionBudgets(),
		storage.CSIDrivers(), storage.CSINodes(), storage.CSIStorageCapacities(), storage.StorageClasses(), storage.VolumeAttachments(),
	)
}

func newCatalog(definitions ...*define.Erased) *Catalog {
	c := &Catalog{byName: map[schema.GroupVersionResource]*Resource{}}
	for _, definition := range definitions {
		resource := newResource(definition)
		c.all = append(c.all, resource)
		c.byName[resource.GroupVersion.WithResource(resource.Plural)] = resource
	}
	return c
}

// All returns every resource.
func (c *Catalog) All() []*Resource { return slices.Clone(c.all) }

// Lookup returns a resource, or nil.
func (c *Catalog) Lookup(name schema.GroupVersionResource) *Resource { return c.byName[name] }

// GroupVersions returns the group versions that have resources, each group's preferred version first.
func (c *Catalog) GroupVersions() (versions []schema.GroupVersion) {
	for _, resource := range c.all {
		if !slices.Contains(versions, resource.GroupVersion) {
			versions = append(versions, resource.GroupVersion)
		}
	}
	return versions
}

// In returns the resources of one group version.
func (c *Catalog) In(version schema.GroupVersion) []*Resource {
	return slices.DeleteFunc(c.All(), func(r *Resource) bool { return r.GroupVersion != version })
}
