// Package core defines the resources of the core API group, a file for each.
package core
