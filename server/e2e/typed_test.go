package e2e

import (
	"k8s.io/client-go/discovery"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	sliceclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
)

// typedClients are those of client-go's that the tests use. The whole set would take a minute to compile for the race detector.
type typedClients struct {
	core      *coreclient.CoreV1Client
	rbac      *rbacclient.RbacV1Client
	slices    *sliceclient.DiscoveryV1Client
	discovery *discovery.DiscoveryClient
}

func typedClientsFor(config *rest.Config) typedClients {
	return typedClients{
		coreclient.NewForConfigOrDie(config), rbacclient.NewForConfigOrDie(config),
		sliceclient.NewForConfigOrDie(config), discovery.NewDiscoveryClientForConfigOrDie(config),
	}
}
