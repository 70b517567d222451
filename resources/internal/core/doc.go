// Package core defines the small resources of the core API group, a file for each. The larger ones have packages below this one.
package core
