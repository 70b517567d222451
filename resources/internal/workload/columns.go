package workload

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// ContainersColumn shows the names of the containers in a template.
func ContainersColumn[T define.Object](template func(T) *corev1.PodTemplateSpec) define.Column[T] {
	return define.NewColumn("Containers", "The containers of each pod.", func(obj T) string {
		return listContainers(template(obj), func(c *corev1.Container) string { return c.Name })
	}).Wide()
}

// ImagesColumn shows their images.
func ImagesColumn[T define.Object](template func(T) *corev1.PodTemplateSpec) define.Column[T] {
	return define.NewColumn("Images", "The images of those containers.", func(obj T) string {
		return listContainers(template(obj), func(c *corev1.Container) string { return c.Image })
	}).Wide()
}

func listContainers(template *corev1.PodTemplateSpec, describe func(*corev1.Container) string) string {
	var words []string
	for i := range template.Spec.Containers {
		words = append(words, describe(&template.Spec.Containers[i]))
	}
	return strings.Join(words, ",")
}

// SelectorColumn shows a workload's selector.
func SelectorColumn[T define.Object](selector func(T) *metav1.LabelSelector) define.Column[T] {
	return define.NewColumn("Selector", "The labels by which it finds its pods.", func(obj T) string {
		return metav1.FormatLabelSelector(selector(obj))
	}).Wide()
}

// CountColumn shows a number, as type "integer".
func CountColumn[T define.Object](name, description string, count func(T) int32) define.Column[T] {
	return define.NewColumn(name, description, func(obj T) int64 { return int64(count(obj)) }).Typed("integer")
}
