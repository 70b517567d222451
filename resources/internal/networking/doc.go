// Package networking defines the resources of the networking.k8s.io group.
package networking
