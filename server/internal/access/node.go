package access

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/cache"
)

// nodeMay says what a node may do without any role. A POST names no object, so confineNode judges that.
func (c *Service) nodeMay(ctx context.Context, node string, a *Attributes) (bool, error) {
	reads := a.Verb == "get" || a.Verb == "list" || a.Verb == "watch"
	changes := a.Verb == "update" || a.Verb == "patch"
	isWhole, isOwn := a.Subresource == "", a.Name == node
	createsOwn := a.Verb == "create" && isWhole && (isOwn || a.Name == "")
	switch a.groupResource() {
	case corev1.Resource("nodes"):
		return createsOwn || isOwn && (reads || changes) && (isWhole || a.Subresource == "status"), nil
	case coordinationv1.Resource("leases"):
		return a.Namespace == corev1.NamespaceNodeLease && (createsOwn || isOwn && isWhole && (reads || changes || a.Verb == "delete")), nil
	case corev1.Resource("pods"):
		if reads && isWhole && a.Verb != "get" && a.Node == node {
			return true, nil
		}
		if isOpen := reads && isWhole || (reads || changes) && a.Subresource == "status"; !isOpen || a.Name == "" {
			return false, nil
		}
		pod, err := c.pods.Get(ctx, cache.Key{Namespace: a.Namespace, Name: a.Name})
		return pod != nil && pod.node == node, err
	case corev1.Resource("secrets"), corev1.Resource("configmaps"):
		if !reads || !isWhole || a.Name == "" {
			return false, nil
		}
		users, err := c.podsByMount.Get(ctx, mount{resource: a.Resource, namespace: a.Namespace, name: a.Name, node: node})
		return len(users) > 0, err
	}
	return false, nil
}
