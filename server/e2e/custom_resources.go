package e2e

import (
	"fmt"
	"strings"
)

// Paths and JSON fragments for the custom resource Relay.
const (
	CRDs      = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	RelayCRD  = CRDs + "/relays.fleet.example"
	Relays    = "/apis/fleet.example/v1/namespaces/default/relays"
	AnySchema = `"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}`
	OnlyV1    = `"versions":[{"name":"v1","served":true,"storage":true,` + AnySchema + `}]`
)

// CRDOf returns a CRD of the group fleet.example. spec has the rest of its spec, with at least the versions.
func CRDOf(kind, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition",`+
		`"metadata":{"name":"%[1]ss.fleet.example"},
		"spec":{"group":"fleet.example","scope":"Namespaced","names":{"plural":"%[1]ss","kind":%[2]q},%[3]s}}`,
		strings.ToLower(kind), kind, spec)
}

// DefineRelays creates the CRD of Relay and waits until its names are accepted.
func (c *Cluster) DefineRelays(spec string) {
	c.T.Helper()
	c.Create(CRDs, CRDOf("Relay", spec))
	c.AwaitValue(RelayCRD, "status.conditions[1].reason", "InitialNamesAccepted")
}

// Relay returns a Relay as JSON, with any further members of its metadata.
func Relay(name string, metadata ...string) string {
	return fmt.Sprintf(`{"apiVersion":"fleet.example/v1","kind":"Relay","metadata":{%s}}`,
		strings.Join(append(metadata, fmt.Sprintf(`"name":%q`, name)), ","))
}

// OwnedBy returns the ownerReferences member of an object's metadata.
func OwnedBy(owner Object) string { return `"ownerReferences":[` + OwnerReference(owner) + `]` }
