// +k8s:openapi-gen=true
// +k8s:openapi-model-package=internal.coracle.v1

// Package coraclev1 defines the resources that Kubernetes does not have, in the group coracle.internal.
// The comments on their types are what `kubectl explain` shows.
package coraclev1

import "k8s.io/apimachinery/pkg/runtime/schema"

const modelPrefix = "internal.coracle.v1."

// GroupVersion is where they are served.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "coracle.internal", Version: "v1"}
}
