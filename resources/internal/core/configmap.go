package core

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

const immutableDetail = "cannot change once immutable is true"

// ConfigMaps defines ConfigMap.
func ConfigMaps() *define.Erased {
	type T = *corev1.ConfigMap
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ConfigMap", Plural: "configmaps", ShortNames: []string{"cm"}, Namespaced: true,
		},
		Validate: validateConfigMap,
		Update:   define.Update[T]{Validate: validateConfigMapUpdate},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Data", "The number of keys.", func(c T) int64 { return int64(len(c.Data) + len(c.BinaryData)) }),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func validateConfigMap(c *corev1.ConfigMap) field.ErrorList {
	var errs check.Errors
	size := checkDataKeys(&errs, "data", c.Data) + checkDataKeys(&errs, "binaryData", c.BinaryData)
	for key := range c.BinaryData {
		if _, twice := c.Data[key]; twice {
			errs.Invalid(field.NewPath("data").Key(key), key, "is a key of binaryData too")
		}
	}
	if size > corev1.MaxSecretSize {
		errs.Add(field.TooLong(field.NewPath(""), "", corev1.MaxSecretSize))
	}
	return errs.List()
}

// checkDataKeys returns the total size of the values.
func checkDataKeys[V string | []byte](errs *check.Errors, name string, data map[string]V) (size int) {
	for key, value := range data {
		errs.Invalid(field.NewPath(name).Key(key), key, validation.IsConfigMapKey(key)...)
		size += len(value)
	}
	return size
}

func validateConfigMapUpdate(c, old *corev1.ConfigMap) field.ErrorList {
	var errs check.Errors
	if ptr.Deref(old.Immutable, false) {
		errs.Unchanged(field.NewPath("immutable"), c.Immutable, old.Immutable, immutableDetail)
		errs.Unchanged(field.NewPath("data"), c.Data, old.Data, immutableDetail)
		errs.Unchanged(field.NewPath("binaryData"), c.BinaryData, old.BinaryData, immutableDetail)
	}
	return errs.List()
}
