// Package downward holds the rules for showing a pod its own fields, in variables and in files.
package downward

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func fileFields() []string {
	return []string{"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"}
}

func variableFields() []string {
	return []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
}

// CheckFieldInFile validates the fieldRef of a file in a volume.
func CheckFieldInFile(errs *check.Errors, path *field.Path, ref *corev1.ObjectFieldSelector) {
	checkField(errs, path, ref, fileFields())
}

// CheckFieldInVariable validates the fieldRef of an environment variable.
func CheckFieldInVariable(errs *check.Errors, path *field.Path, ref *corev1.ObjectFieldSelector) {
	checkField(errs, path, ref, variableFields())
}

func checkField(errs *check.Errors, path *field.Path, ref *corev1.ObjectFieldSelector, allowed []string) {
	name, namePath := ref.FieldPath, path.Child("fieldPath")
	if !errs.NotEmpty(path.Child("apiVersion"), ref.APIVersion) || !errs.NotEmpty(namePath, name) {
		return
	}
	if name == "spec.host" { // an older name
		name = "spec.nodeName"
	}
	inside, closed := strings.CutSuffix(name, "']")
	collection, key, opened := strings.Cut(inside, "['")
	switch keyed := opened && closed; {
	case ref.APIVersion != "v1":
		errs.Invalid(namePath, name, "only the fields of apiVersion v1 can be shown")
	case keyed && collection == "metadata.labels":
		errs.LabelKey(path, key)
	case keyed && collection == "metadata.annotations":
		errs.LabelKey(path, strings.ToLower(key))
	case slices.Contains(slices.Concat(fileFields(), variableFields(),
		[]string{"spec.restartPolicy", "spec.schedulerName", "status.phase"}), name):
		check.OneOf(errs, namePath, name, allowed...)
	default:
		errs.Invalid(namePath, name, "must be a key of the labels or annotations, or one of "+strings.Join(allowed, ", "))
	}
}

// CheckResourceInFile validates the resourceFieldRef of a file in a volume.
func CheckResourceInFile(errs *check.Errors, path *field.Path, ref *corev1.ResourceFieldSelector) {
	if errs.NotEmpty(path.Child("containerName"), ref.ContainerName) {
		checkResourceName(errs, path.Child("resource"), ref.Resource)
	}
	checkDivisor(errs, path.Child("divisor"), ref)
}

// CheckResourceInVariable validates the resourceFieldRef of an environment variable.
func CheckResourceInVariable(errs *check.Errors, path *field.Path, ref *corev1.ResourceFieldSelector) {
	checkResourceName(errs, path.Child("resource"), ref.Resource)
	checkDivisor(errs, path.Child("divisor"), ref)
}

func checkResourceName(errs *check.Errors, path *field.Path, name string) {
	if errs.NotEmpty(path, name) && units(name) == nil {
		check.OneOf(errs, path, name,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
}

func checkDivisor(errs *check.Errors, path *field.Path, ref *corev1.ResourceFieldSelector) {
	divisor := ref.Divisor
	if allowed := units(ref.Resource); allowed != nil && !divisor.IsZero() && !slices.Contains(allowed, divisor.String()) {
		errs.Invalid(path, divisor.String(), "must be one of "+strings.Join(allowed, ", "))
	}
}

// units returns the divisors for a name such as "limits.cpu", or nil if no such amount can be shown.
func units(name string) []string {
	switch list, resource, _ := strings.Cut(name, "."); {
	case list != "limits" && list != "requests":
		return nil
	case resource == "cpu":
		return []string{"1m", "1"}
	case resource == "memory", resource == "ephemeral-storage", strings.HasPrefix(resource, corev1.ResourceHugePagesPrefix):
		return []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
	}
	return nil
}
