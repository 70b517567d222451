// Package batch defines the resources of the batch group.
package batch
