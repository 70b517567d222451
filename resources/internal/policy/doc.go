// Package policy defines the resources of the policy group.
package policy
