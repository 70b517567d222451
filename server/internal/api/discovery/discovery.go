// Package discovery builds the documents that tell a client which groups, versions and resources a catalog has. It has no state.
package discovery

import (
	"slices"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/openapi"
	"github.com/coracle/coracle/server/internal/wire"
)

// Index returns the document at /, which lists the paths that are served.
func Index(catalog *resources.Catalog) metav1.RootPaths {
	paths := []string{"/api", "/apis", "/healthz", "/livez", "/metrics", "/openapi/v2", "/openapi/v3", "/readyz", "/version", "/watch"}
	for _, version := range catalog.GroupVersions() {
		paths = append(paths, "/"+openapi.Path(version))
	}
	slices.Sort(paths)
	return metav1.RootPaths{Paths: paths}
}

// Aggregated returns the document at /api or /apis that has every version and resource. The root is "api" or "apis".
func Aggregated(catalog *resources.Catalog, root string) runtime.Object {
	return aggregate(catalog, groupsUnder(catalog, root))
}

// Lookup returns the document at a path, or nil. The segments are api[/VERSION] or apis[/GROUP[/VERSION]].
// The host is the name by which the client knows the server.
func Lookup(catalog *resources.Catalog, segments []string, host string) runtime.Object {
	groups := groupsUnder(catalog, segments[0])
	switch isCore := segments[0] == "api"; {
	case isCore && len(segments) == 1:
		return &metav1.APIVersions{
			TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"},
			ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: host}},
		}
	case len(segments) == 1:
		return &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}, Groups: groups}
	case isCore:
		return lookupVersion(catalog, schema.GroupVersion{Version: segments[len(segments)-1]})
	}
	i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == segments[1] })
	switch {
	case i < 0:
		return nil
	case len(segments) == 2:
		groups[i].TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
		return &groups[i]
	}
	return lookupVersion(catalog, schema.GroupVersion{Group: groups[i].Name, Version: segments[len(segments)-1]})
}

func lookupVersion(catalog *resources.Catalog, version schema.GroupVersion) runtime.Object {
	if list := apiResources(catalog, version); len(list.APIResources) > 0 {
		return list
	}
	return nil
}

// groupsUnder returns the core group for "api", and the named groups for "apis".
func groupsUnder(catalog *resources.Catalog, root string) []metav1.APIGroup {
	return slices.DeleteFunc(apiGroups(catalog), func(g metav1.APIGroup) bool { return (g.Name == "") != (root == "api") })
}

func apiGroups(catalog *resources.Catalog) (groups []metav1.APIGroup) {
	for _, gv := range catalog.GroupVersions() {
		version := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == gv.Group })
		if i < 0 {
			i = len(groups)
			groups = append(groups, metav1.APIGroup{Name: gv.Group, PreferredVersion: version})
		}
		groups[i].Versions = append(groups[i].Versions, version)
	}
	return groups
}

func apiResources(catalog *resources.Catalog, version schema.GroupVersion) *metav1.APIResourceList {
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{Kind: "APIResourceList", APIVersion: "v1"}, GroupVersion: version.String()}
	for _, r := range catalog.In(version) {
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: r.Plural, SingularName: r.Singular, Namespaced: r.Namespaced, Kind: r.Kind,
			Verbs: r.ListedVerbs(), ShortNames: r.ShortNames, Categories: r.Categories,
		})
		for _, sub := range r.Subresources {
			kind := kindOf(r, sub)
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: r.Plural + "/" + sub, Namespaced: r.Namespaced,
				Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Verbs: r.Verbs(sub),
			})
		}
	}
	return list
}

// kindOf names a subresource's group and version only if they are not the resource's.
func kindOf(r *resources.Resource, subresource string) *metav1.GroupVersionKind {
	representation := r.RepresentationOf(subresource)
	if representation.GroupVersion == r.GroupVersion {
		return &metav1.GroupVersionKind{Kind: representation.Kind}
	}
	return new(metav1.GroupVersionKind(representation.GroupVersion.WithKind(representation.Kind)))
}

func aggregate(catalog *resources.Catalog, groups []metav1.APIGroup) *discoveryv2.APIGroupDiscoveryList {
	list := &discoveryv2.APIGroupDiscoveryList{
		TypeMeta: metav1.TypeMeta{Kind: string(wire.Discovery), APIVersion: discoveryv2.SchemeGroupVersion.String()},
	}
	for _, group := range groups {
		item := discoveryv2.APIGroupDiscovery{ObjectMeta: metav1.ObjectMeta{Name: group.Name}}
		for _, version := range group.Versions {
			entry := discoveryv2.APIVersionDiscovery{Version: version.Version, Freshness: discoveryv2.DiscoveryFreshnessCurrent}
			for _, r := range catalog.In(schema.GroupVersion{Group: group.Name, Version: version.Version}) {
				entry.Resources = append(entry.Resources, aggregatedResource(r))
			}
			item.Versions = append(item.Versions, entry)
		}
		list.Items = append(list.Items, item)
	}
	return list
}

func aggregatedResource(r *resources.Resource) discoveryv2.APIResourceDiscovery {
	resource := discoveryv2.APIResourceDiscovery{
		Resource: r.Plural, SingularResource: r.Singular, ResponseKind: kindOf(r, ""), Scope: discoveryv2.ScopeCluster,
		Verbs: r.ListedVerbs(), ShortNames: r.ShortNames, Categories: r.Categories,
	}
	if r.Namespaced {
		resource.Scope = discoveryv2.ScopeNamespace
	}
	for _, sub := range r.Subresources {
		resource.Subresources = append(resource.Subresources, discoveryv2.APISubresourceDiscovery{
			Subresource: sub, ResponseKind: kindOf(r, sub), Verbs: r.Verbs(sub),
		})
	}
	return resource
}
