package noderestriction

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// ServerKeyPrefix starts the labels and annotations that the server keeps on a Node, and no node may change.
const ServerKeyPrefix = "coracle.internal/"

func isServerKey(key string) bool { return strings.HasPrefix(key, ServerKeyPrefix) }

// MaySetLabel reports whether a node may put a label on itself. The domains of Kubernetes and of Coracle are reserved,
// except for the labels by which a kubelet describes its machine.
func MaySetLabel(key string) bool {
	domain, name, hasDomain := strings.Cut(key, "/")
	under := func(parent string) bool { return domain == parent || strings.HasSuffix(domain, "."+parent) }
	switch {
	case !hasDomain, under("node.kubernetes.io"), under("kubelet.kubernetes.io"):
		return true
	case domain == "kubernetes.io":
		return slices.Contains([]string{"hostname", "os", "arch"}, name)
	case domain == "beta.kubernetes.io":
		return slices.Contains([]string{"instance-type", "os", "arch"}, name)
	case domain == "topology.kubernetes.io", domain == "failure-domain.beta.kubernetes.io":
		return name == "zone" || name == "region"
	}
	return !under("kubernetes.io") && !under("k8s.io") && !isServerKey(key)
}

// HostnameLabel returns the one value that an agent may give its label kubernetes.io/hostname.
// Pods and volumes pick a node by that label, so another value would draw those of another node.
func HostnameLabel(node string) string {
	return strings.TrimRight(node[:min(len(node), validation.LabelValueMaxLength)], ".-")
}
