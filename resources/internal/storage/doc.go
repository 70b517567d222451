// Package storage defines the resources of the storage.k8s.io group.
package storage
