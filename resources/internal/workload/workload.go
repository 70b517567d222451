// Package workload holds what the resources that make pods from a template have in common.
package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/pod"
)

// Erase completes a workload's definition with what all of them share: a status that only its subresource
// writes, generations, and the defaults, dropped fields and warnings of the pod template at a path.
// Validating the template is left to the definition, since each workload has rules of its own for it.
func Erase[T define.Object](r define.Resource[T], templatePath *field.Path) *define.Erased {
	r.Namespaced, r.CountsGenerations, r.Categories = true, true, []string{"all"}
	r.Update.ResetFields = []string{"status"}
	base := r.Erase()
	status := define.FieldAt(base.New(), "status")
	onTemplate := func(obj define.Object, change func(*corev1.PodTemplateSpec)) {
		if template := base.PodTemplate(obj); template != nil {
			change(template)
		}
	}

	complete := *base
	complete.Default = func(obj define.Object) {
		base.Default(obj)
		onTemplate(obj, pod.DefaultTemplate)
	}
	complete.PrepareCreate = func(obj define.Object) {
		status.Copy(obj, base.New())
		onTemplate(obj, pod.PrepareTemplate)
		base.PrepareCreate(obj)
	}
	complete.Update.Prepare = func(obj, old define.Object) {
		onTemplate(obj, pod.PrepareTemplate)
		base.Update.Prepare(obj, old)
	}
	complete.Warn = func(obj, old define.Object) []string {
		if !IsNewGeneration(obj, old) {
			return base.Warn(obj, old)
		}
		return append(base.Warn(obj, old), pod.TemplateWarnings(templatePath, base.PodTemplate(obj))...)
	}
	return &complete
}

// TemplatePath is where most workloads keep their pod template.
func TemplatePath() *field.Path { return field.NewPath("spec", "template") }

// Status returns the subresource that writes a workload's status by a rule, and never its spec.
func Status[T define.Object](rule define.Update[T]) []define.Subresource[T] {
	rule.ResetFields = append(rule.ResetFields, "spec")
	return []define.Subresource[T]{{Name: "status", Update: rule}}
}

// IsNewGeneration reports whether a write creates an object or changes its spec. Other writes need no warnings about that.
func IsNewGeneration[T define.Object](obj, old T) bool {
	return isAbsent(old) || obj.GetGeneration() != old.GetGeneration()
}

func isAbsent[T define.Object](old T) bool {
	var none T
	return define.Object(old) == define.Object(none)
}

// NameWarnings warns about a new workload whose name does not suit the pods that will be named after it.
func NameWarnings[T define.Object](obj, old T) []string {
	if !isAbsent(old) || len(validation.IsDNS1123Label(obj.GetName())) == 0 {
		return nil
	}
	return []string{"metadata.name: the host names of pods are made from it, so it should have no dots and at most 63 characters"}
}

// CheckSelected requires a workload's selector to pick the pods that its template makes.
func CheckSelected(errs *check.Errors, selector labels.Selector, template *corev1.PodTemplateSpec) {
	if !selector.Matches(labels.Set(template.Labels)) {
		errs.Invalid(TemplatePath().Child("metadata", "labels"), template.Labels, "spec.selector does not match these labels")
	}
}
