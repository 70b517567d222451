package e2e

import (
	"k8s.io/client-go/discovery"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	sliceclient "k8s.io/client-go/kubernetes/typed/discovery/v1"
	rbacclient "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
)

// TypedClients are those of client-go's that the tests use. The whole set would take a minute to compile for the race detector.
type TypedClients struct {
	Core      *coreclient.CoreV1Client
	RBAC      *rbacclient.RbacV1Client
	Slices    *sliceclient.DiscoveryV1Client
	Discovery *discovery.DiscoveryClient
}

// TypedClientsFor returns the typed clients for a config.
func TypedClientsFor(config *rest.Config) TypedClients {
	return TypedClients{
		coreclient.NewForConfigOrDie(config), rbacclient.NewForConfigOrDie(config),
		sliceclient.NewForConfigOrDie(config), discovery.NewDiscoveryClientForConfigOrDie(config),
	}
}
