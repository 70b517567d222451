// Package pods defines Pod, with its status, its binding and its table.
// The rules for its spec are in package pod, because pod templates share them.
package pods
