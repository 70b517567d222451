// Package rbac defines the resources of the rbac.authorization.k8s.io group. It validates them, and does not check who may write them.
package rbac
