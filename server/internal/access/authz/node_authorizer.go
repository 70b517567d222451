package authz

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/cache"
)

// authorizeNode says what a node may do without any role. A POST names no object, so node restriction checks that.
func (z *Authorizer) authorizeNode(ctx context.Context, node string, a *Attributes) (bool, error) {
	reads := a.Verb == "get" || a.Verb == "list" || a.Verb == "watch"
	writes := a.Verb == "update" || a.Verb == "patch"
	isMainResource, isOwn := a.Subresource == "", a.Name == node
	createsOwn := a.Verb == "create" && isMainResource && (isOwn || a.Name == "")
	switch a.groupResource() {
	case corev1.Resource("nodes"):
		return createsOwn || isOwn && (reads || writes) && (isMainResource || a.Subresource == "status"), nil
	case coordinationv1.Resource("leases"):
		return a.Namespace == corev1.NamespaceNodeLease &&
			(createsOwn || isOwn && isMainResource && (reads || writes || a.Verb == "delete")), nil
	case corev1.Resource("pods"):
		if reads && isMainResource && a.Verb != "get" && a.Node == node {
			return true, nil
		}
		isAllowedOnOwnPod := reads && isMainResource || (reads || writes) && a.Subresource == "status"
		if !isAllowedOnOwnPod || a.Name == "" {
			return false, nil
		}
		pod, err := z.pods.Get(ctx, cache.Key{Namespace: a.Namespace, Name: a.Name})
		return pod != nil && pod.node == node, err
	case corev1.Resource("secrets"), corev1.Resource("configmaps"):
		if !reads || !isMainResource || a.Name == "" {
			return false, nil
		}
		users, err := z.podsByMount.Get(ctx, mount{resource: a.Resource, namespace: a.Namespace, name: a.Name, node: node})
		return len(users) > 0, err
	}
	return false, nil
}
