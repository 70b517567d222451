package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/coracle/coracle/client/internal/transport"
)

// catalog has the server's resources in the order of preference: the core group first, and each group's best version first.
type catalog struct {
	resources []metav1.APIResource
	// readErr is the error of a group version that could not be read. It matters only if a name is not found.
	readErr error
}

func discover(ctx context.Context, client *transport.Client) (catalog, error) {
	groups, err := transport.Call[metav1.APIGroupList](ctx, client, transport.Request{Path: "/apis"}, nil)
	if err != nil {
		return catalog{}, err
	}
	paths := []string{"/api/v1"}
	for _, group := range groups.Groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			if path := "/apis/" + version.GroupVersion; !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	const maxConcurrent = 8
	lists, failures := make([]metav1.APIResourceList, len(paths)), make([]error, len(paths))
	var readers errgroup.Group
	readers.SetLimit(maxConcurrent)
	for i, path := range paths {
		readers.Go(func() error {
			lists[i], failures[i] = transport.Call[metav1.APIResourceList](ctx, client, transport.Request{Path: path}, nil)
			return nil
		})
	}
	_ = readers.Wait() // the errors are in failures
	found := catalog{readErr: cmp.Or(failures...)}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return catalog{}, err
		}
		for _, resource := range list.APIResources {
			resource.Group, resource.Version = version.Group, version.Version
			if !strings.Contains(resource.Name, "/") {
				found.resources = append(found.resources, resource)
			}
		}
	}
	return found, nil
}

// find takes a plural, singular or short name, or a category, and after it perhaps .GROUP or .VERSION.GROUP.
func (c catalog) find(text string) ([]metav1.APIResource, error) {
	name, qualifier, _ := strings.Cut(strings.ToLower(text), ".")
	var byName, byShortName, byCategory []metav1.APIResource
	for _, r := range c.resources {
		switch {
		case !isQualifiedBy(r, qualifier):
		case name == r.Name || name == strings.ToLower(r.Kind) || name == r.SingularName && name != "":
			byName = append(byName, r)
		case slices.Contains(r.ShortNames, name):
			byShortName = append(byShortName, r)
		case slices.Contains(r.Categories, name) && canWatch(r):
			isSame := func(other metav1.APIResource) bool { return other.Name == r.Name && other.Group == r.Group }
			if !slices.ContainsFunc(byCategory, isSame) {
				byCategory = append(byCategory, r)
			}
		}
	}
	named := slices.Concat(byName, byShortName)
	best := max(slices.IndexFunc(named, func(r metav1.APIResource) bool { return r.Group == qualifier }), 0)
	switch {
	case len(named) > 0 && !canWatch(named[best]):
		return nil, fmt.Errorf("%s cannot be watched", named[best].Name)
	case len(named) > 0:
		return named[best : best+1], nil
	case len(byCategory) > 0:
		return byCategory, nil
	}
	return nil, errors.Join(fmt.Errorf("the server has no resource %q", text), c.readErr)
}

// isQualifiedBy also takes the first labels of a group, as in roles.rbac.
func isQualifiedBy(r metav1.APIResource, qualifier string) bool {
	return qualifier == "" || qualifier == r.Version+"."+r.Group ||
		strings.HasPrefix(r.Group+".", qualifier+".") || strings.HasPrefix(r.Version+"."+r.Group, qualifier+".")
}

func canWatch(r metav1.APIResource) bool { return slices.Contains(r.Verbs, "watch") }
