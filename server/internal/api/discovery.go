package api

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	discoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/openapi"
	"github.com/coracle/coracle/server/internal/wire"
)

// serveDescription serves the routes that describe the API: the index, discovery and OpenAPI.
func (h *Handler) serveDescription(x *exchange, parts []string) error {
	catalog, err := h.Registry.Settled(x.context())
	if err == nil {
		err = x.enter(h.reads)
	}
	if err != nil {
		return err
	}
	switch parts[0] {
	case "":
		err = serveIndex(x, catalog)
	case "api", "apis":
		err = serveDiscovery(x, catalog, parts)
	case "openapi":
		err = h.serveOpenAPI(x, catalog, strings.Join(parts[1:], "/"))
	default:
		err = noSuchRoute()
	}
	if err != nil {
		return err
	}
	if err := checkReadOnly(x); err != nil {
		return err
	}
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(x.reply.Body))
	x.writer.Header().Set("ETag", tag)
	x.writer.Header().Add("Vary", "Accept")
	if strings.Contains(x.request.Header.Get("If-None-Match"), tag) {
		x.reply.Code, x.reply.Body = http.StatusNotModified, x.reply.Body[:0]
	}
	return nil
}

func serveIndex(x *exchange, catalog *resources.Catalog) error {
	index := metav1.RootPaths{Paths: []string{"/api", "/apis", "/healthz", "/livez", "/metrics", "/openapi/v2", "/openapi/v3", "/readyz", "/version", "/watch"}}
	for _, version := range catalog.GroupVersions() {
		index.Paths = append(index.Paths, "/"+openapi.Path(version))
	}
	slices.Sort(index.Paths)
	text, err := json.MarshalIndent(index, "", "  ")
	x.reply.ContentType, x.reply.Body = runtime.ContentTypeJSON, append(x.reply.Body, text...)
	return err
}

func (h *Handler) serveOpenAPI(x *exchange, catalog *resources.Catalog, path string) error {
	document, contentType := h.openAPI.Lookup(catalog, path, x.request.Header.Get("Accept"))
	if document == nil {
		return noSuchRoute()
	}
	if contentType == "" {
		return newStatusError(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable, "ask for "+runtime.ContentTypeJSON)
	}
	content, err := document()
	x.reply.ContentType, x.reply.Body = contentType, append(x.reply.Body, content...)
	return err
}

func serveDiscovery(x *exchange, catalog *resources.Catalog, parts []string) error {
	var offer wire.Offer
	if len(parts) == 1 {
		offer.Views = []wire.View{wire.Discovery}
	}
	if err := x.negotiateReply(offer); err != nil {
		return err
	}
	isCore := parts[0] == "api"
	groups := slices.DeleteFunc(apiGroups(catalog), func(g metav1.APIGroup) bool {
		return (g.Name == "") != isCore || !isCore && len(parts) > 1 && g.Name != parts[1]
	})
	var value runtime.Object
	switch {
	case x.format.View == wire.Discovery:
		value = aggregate(catalog, groups)
	case isCore && len(parts) == 1:
		value = &metav1.APIVersions{
			TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"},
			ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: x.request.Host}},
		}
	case len(parts) == 1:
		value = &metav1.APIGroupList{TypeMeta: metav1.TypeMeta{Kind: "APIGroupList", APIVersion: "v1"}, Groups: groups}
	case len(groups) == 0:
		return noSuchRoute()
	case !isCore && len(parts) == 2:
		groups[0].TypeMeta = metav1.TypeMeta{Kind: "APIGroup", APIVersion: "v1"}
		value = &groups[0]
	default:
		list := apiResources(catalog, schema.GroupVersion{Group: groups[0].Name, Version: parts[len(parts)-1]})
		if value = list; len(list.APIResources) == 0 {
			return noSuchRoute()
		}
	}
	var err error
	x.reply.Body, err = x.format.AppendValue(x.reply.Body, value)
	return err
}

func apiGroups(catalog *resources.Catalog) (groups []metav1.APIGroup) {
	for _, gv := range catalog.GroupVersions() {
		version := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		i := slices.IndexFunc(groups, func(g metav1.APIGroup) bool { return g.Name == gv.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, metav1.APIGroup{Name: gv.Group, PreferredVersion: version})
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
				Name: r.Plural + "/" + sub, Namespaced: r.Namespaced, Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Verbs: r.Verbs(sub),
			})
		}
	}
	return list
}

// kindOf names a subresource's group and version only if they are not the resource's.
func kindOf(r *resources.Resource, subresource string) *metav1.GroupVersionKind {
	form := r.RepresentationOf(subresource)
	if form.GroupVersion == r.GroupVersion {
		return &metav1.GroupVersionKind{Kind: form.Kind}
	}
	return &metav1.GroupVersionKind{Group: form.GroupVersion.Group, Version: form.GroupVersion.Version, Kind: form.Kind}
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
