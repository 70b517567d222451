package core

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// StandardNamespaces always exist.
func StandardNamespaces() []string {
	return []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}
}

// Namespaces defines Namespace.
func Namespaces() *define.Erased {
	type T = *corev1.Namespace
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Namespace", Plural: "namespaces", ShortNames: []string{"ns"},
			ValidName: apivalidation.ValidateNamespaceName, DeleteReturnsObject: true, NoDeleteCollection: true,
		},
		Default:        defaultNamespace,
		PrepareCreate:  prepareNamespace,
		ValidateCreate: validateNewNamespace,
		Update:         define.Update[T]{ResetFields: []string{"status"}, Prepare: func(n, old T) { n.Spec = old.Spec }},
		Subresources: []define.Subresource[T]{
			{
				Name: "finalize", Verbs: []string{"update"},
				Update: define.Update[T]{ResetFields: []string{"status"}, Validate: validateFinalize},
			},
			{Name: "status", Update: define.Update[T]{ResetFields: []string{"spec"}, Validate: validateNamespacePhase}},
		},
		BeginDelete:   terminateNamespace,
		DelaysRemoval: func(n T) bool { return len(n.Spec.Finalizers) > 0 },
		Fields:        func(n T) map[string]string { return map[string]string{"status.phase": string(n.Status.Phase)} },
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Status", "Active, or Terminating while it is being emptied.", func(n T) string {
				return string(n.Status.Phase)
			}),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func defaultNamespace(n *corev1.Namespace) {
	if n.Name != "" {
		metav1.SetMetaDataLabel(&n.ObjectMeta, corev1.LabelMetadataName, n.Name)
	}
	n.Status.Phase = cmp.Or(n.Status.Phase, corev1.NamespaceActive)
}

func prepareNamespace(n *corev1.Namespace) {
	n.Status = corev1.NamespaceStatus{}
	defaultNamespace(n) // a generated name is known only now
	if !slices.Contains(n.Spec.Finalizers, corev1.FinalizerKubernetes) {
		n.Spec.Finalizers = append(n.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

func validateNewNamespace(n *corev1.Namespace) field.ErrorList {
	return validateSpecFinalizers(n, func(int) *field.Path { return field.NewPath("spec", "finalizers") })
}

func validateFinalize(n, _ *corev1.Namespace) field.ErrorList {
	return validateSpecFinalizers(n, field.NewPath("spec", "finalizers").Index)
}

func validateSpecFinalizers(n *corev1.Namespace, pathOf func(index int) *field.Path) field.ErrorList {
	var errs check.Errors
	for i, finalizer := range n.Spec.Finalizers {
		errs.Add(apivalidation.ValidateFinalizerName(string(finalizer), pathOf(i))...)
		errs.FinalizerDomain(pathOf(i), string(finalizer))
	}
	return errs.List()
}

func validateNamespacePhase(n, _ *corev1.Namespace) field.ErrorList {
	want, when := corev1.NamespaceActive, " until the namespace is deleted"
	if n.DeletionTimestamp != nil {
		want, when = corev1.NamespaceTerminating, " once the namespace is deleted"
	}
	if n.Status.Phase == want {
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath("status", "Phase"), n.Status.Phase, "must be "+string(want)+when)}
}

func terminateNamespace(n *corev1.Namespace) {
	n.Status.Phase = corev1.NamespaceTerminating
	n.DeletionGracePeriodSeconds = nil
}
