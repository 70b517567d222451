package check

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// NodeLabelSuccessor returns the label that has replaced a beta label of nodes, or "".
func NodeLabelSuccessor(key string) string {
	switch key {
	case "beta.kubernetes.io/arch":
		return corev1.LabelArchStable
	case "beta.kubernetes.io/os":
		return corev1.LabelOSStable
	case corev1.LabelInstanceType:
		return corev1.LabelInstanceTypeStable
	case corev1.LabelFailureDomainBetaRegion:
		return corev1.LabelTopologyRegion
	case corev1.LabelFailureDomainBetaZone:
		return corev1.LabelTopologyZone
	}
	return ""
}

// NodeLabelWarnings returns a warning if a label of nodes is deprecated.
func NodeLabelWarnings(path *field.Path, key string) []string {
	if successor := NodeLabelSuccessor(key); successor != "" {
		return []string{fmt.Sprintf("%s: %s is deprecated; use %s", path, key, successor)}
	}
	if key == "node-role.kubernetes.io/master" || key == "app.kubernetes.io/created-by" {
		return []string{fmt.Sprintf("%s: %s is deprecated", path, key)}
	}
	return nil
}
