// Package rbac defines the resources of the rbac.authorization.k8s.io group. It judges their form, not who may write them.
package rbac
