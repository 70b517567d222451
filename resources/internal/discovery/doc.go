// Package discovery defines the resources of the discovery.k8s.io group.
package discovery
