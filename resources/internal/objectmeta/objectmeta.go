// Package objectmeta has the rules for the metadata that objects of every kind have:
// which fields the server owns, what is valid, and what a delete sets.
package objectmeta

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// ClearServerFields drops what only the server may set, as in a manifest exported from another cluster.
func ClearServerFields(obj define.Object) {
	obj.SetUID("")
	obj.SetSelfLink("")
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
}

// KeepServerFields carries over, in an update, what a client cannot set. Where the client tried to, validation says so.
func KeepServerFields(obj, old define.Object) {
	obj.SetResourceVersion(old.GetResourceVersion())
	obj.SetGeneration(old.GetGeneration())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetSelfLink("")
	if obj.GetUID() == "" {
		obj.SetUID(old.GetUID())
	}
	if old.GetDeletionTimestamp() != nil {
		obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	}
	if obj.GetDeletionGracePeriodSeconds() == nil {
		obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}
}

// DropRepeatedOwners keeps the first of equal owner references, and returns a warning for each other one.
func DropRepeatedOwners(obj define.Object) (warnings []string) {
	owners := obj.GetOwnerReferences()
	if len(owners) < 2 {
		return nil
	}
	seen := sets.New[string]()
	obj.SetOwnerReferences(slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool {
		identity := fmt.Sprintf("%q %v %v", []string{string(owner.UID), owner.APIVersion, owner.Kind, owner.Name},
			ptr.Deref(owner.Controller, false), ptr.Deref(owner.BlockOwnerDeletion, false))
		if !seen.Has(identity) {
			seen.Insert(identity)
			return false
		}
		warnings = append(warnings, fmt.Sprintf("metadata.ownerReferences: dropped a repeat of the entry with uid %q", owner.UID))
		return true
	}))
	return warnings
}

// Validate checks the metadata of a new or changed object.
func Validate(rules *define.Erased, obj define.Object) field.ErrorList {
	errs := check.Errors(apivalidation.ValidateObjectMetaAccessor(obj, rules.Namespaced, rules.ValidName, field.NewPath("metadata")))
	for _, err := range errs {
		// The library is newer than the kube-apiserver that Coracle answers like, which gives no index here.
		if rest, ok := strings.CutPrefix(err.Field, "metadata.ownerReferences["); ok {
			index, inner, _ := strings.Cut(rest, "]")
			*err = *field.Invalid(field.NewPath("metadata", "ownerReferences"+inner), err.BadValue, err.Detail+" (entry "+index+")")
		}
	}
	if !rules.AllowsUnqualifiedFinalizers {
		for i, name := range obj.GetFinalizers() {
			errs.FinalizerDomain(field.NewPath("metadata", "finalizers").Index(i), name)
		}
	}
	if strings.ContainsRune(obj.GetName(), 0) || !utf8.ValidString(obj.GetName()) {
		errs.Invalid(field.NewPath("metadata", "name"), obj.GetName(), "must be UTF-8 text without a NUL character")
	}
	return errs.List()
}

// ValidateUpdate checks what may not change in the metadata.
func ValidateUpdate(obj, old define.Object) field.ErrorList {
	return apivalidation.ValidateObjectMetaAccessorUpdate(obj, old, field.NewPath("metadata"))
}
