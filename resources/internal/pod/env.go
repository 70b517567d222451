package pod

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/downward"
)

func (v *validator) env(list *field.Path, variables []corev1.EnvVar) {
	for i, variable := range variables {
		path := list.Index(i)
		if v.NotEmpty(path.Child("name"), variable.Name) {
			v.Invalid(path.Child("name"), variable.Name, validation.IsRelaxedEnvVarName(variable.Name)...)
		}
		if variable.ValueFrom == nil {
			continue
		}
		if sources := v.valueSources(path.Child("valueFrom"), variable.ValueFrom); sources != 1 {
			v.Invalid(path.Child("valueFrom"), field.OmitValueType{},
				"needs exactly one of fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef")
		} else if variable.Value != "" {
			v.Invalid(path.Child("valueFrom"), field.OmitValueType{}, "cannot be given together with a value")
		}
	}
}

// valueSources checks the sources that are given, and counts them.
func (v *validator) valueSources(path *field.Path, from *corev1.EnvVarSource) (count int) {
	if from.FieldRef != nil {
		count++
		downward.CheckFieldInVariable(v.Errors, path.Child("fieldRef"), from.FieldRef)
	}
	if from.ResourceFieldRef != nil {
		count++
		downward.CheckResourceInVariable(v.Errors, path.Child("resourceFieldRef"), from.ResourceFieldRef)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		count++
		v.keyOfObject(path.Child("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		count++
		v.keyOfObject(path.Child("secretKeyRef"), ref.Name, ref.Key)
	}
	return count
}

func (v *validator) keyOfObject(path *field.Path, name, key string) {
	v.DNSSubdomain(path.Child("name"), name)
	if v.NotEmpty(path.Child("key"), key) {
		v.Invalid(path.Child("key"), key, validation.IsConfigMapKey(key)...)
	}
}

func (v *validator) envFrom(list *field.Path, sources []corev1.EnvFromSource) {
	for i, source := range sources {
		path := list.Index(i)
		if source.Prefix != "" {
			v.Invalid(path.Child("prefix"), source.Prefix, validation.IsRelaxedEnvVarName(source.Prefix)...)
		}
		if source.ConfigMapRef != nil {
			v.envFromName(path.Child("configMapRef", "name"), source.ConfigMapRef.Name)
		}
		if source.SecretRef != nil {
			v.envFromName(path.Child("secretRef", "name"), source.SecretRef.Name)
		}
		if (source.ConfigMapRef == nil) == (source.SecretRef == nil) {
			v.Invalid(list, field.OmitValueType{}, fmt.Sprintf("entry %d needs exactly one of configMapRef and secretRef", i))
		}
	}
}

func (v *validator) envFromName(path *field.Path, name string) {
	const asPrefix = true // kube-apiserver lets this name end in a dash
	if v.NotEmpty(path, name) {
		v.Invalid(path, name, apivalidation.NameIsDNSSubdomain(name, asPrefix)...)
	}
}
