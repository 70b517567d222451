// Package pod holds the rules for a pod's spec, which Pods and all pod templates share.
package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// DefaultTemplate fills in what a template leaves out.
func DefaultTemplate(template *corev1.PodTemplateSpec) {
	dropInitAnnotations(template.Annotations)
	defaultSpec(&template.Spec)
}

// PrepareTemplate drops the fields of features that are off.
func PrepareTemplate(template *corev1.PodTemplateSpec) { dropDisabled(&template.Spec) }

// CheckTemplate validates a template's metadata and spec.
func CheckTemplate(errs *check.Errors, path *field.Path, template *corev1.PodTemplateSpec) {
	errs.Labels(path.Child("labels"), template.Labels)
	errs.Annotations(path.Child("annotations"), template.Annotations)
	checkAnnotations(errs, path.Child("annotations"), template.Annotations, &template.Spec)
	checkSpec(errs, path.Child("spec"), &template.Spec, "")
	checkNew(errs, path.Child("spec"), template.Annotations, &template.Spec)
}

// TemplateWarnings returns warnings about a template that is valid but unwise.
func TemplateWarnings(path *field.Path, template *corev1.PodTemplateSpec) []string {
	w := warn(path, template.Annotations, &template.Spec)
	w.appArmorAnnotations(path.Child("metadata", "annotations"), template.Annotations, &template.Spec)
	return w
}
