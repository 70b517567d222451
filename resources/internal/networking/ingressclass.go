package networking

import (
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

const (
	clusterScope   = networkingv1.IngressClassParametersReferenceScopeCluster
	namespaceScope = networkingv1.IngressClassParametersReferenceScopeNamespace
)

// IngressClasses defines IngressClass.
func IngressClasses() *define.Erased {
	type T = *networkingv1.IngressClass
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "IngressClass", Plural: "ingressclasses", CountsGenerations: true,
		},
		Default: func(class T) {
			if parameters := class.Spec.Parameters; parameters != nil {
				define.OrPointer(&parameters.Scope, clusterScope)
			}
		},
		Validate: validateIngressClass,
		Update: define.Update[T]{Validate: func(class, old T) field.ErrorList {
			var errs check.Errors
			errs.Immutable(field.NewPath("spec", "controller"), class.Spec.Controller, old.Spec.Controller)
			return errs.List()
		}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Controller", "The controller that serves the class.", func(class T) string { return class.Spec.Controller }),
			define.NewColumn("Parameters", "The object that holds its settings.", describeParameters),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func validateIngressClass(class *networkingv1.IngressClass) field.ErrorList {
	const maxController = 250
	var errs check.Errors
	path := field.NewPath("spec", "controller")
	if len(class.Spec.Controller) > maxController {
		errs.Add(field.TooLong(path, "", maxController))
	}
	errs.Add(validation.IsDomainPrefixedPath(path, class.Spec.Controller)...)

	parameters, path := class.Spec.Parameters, field.NewPath("spec", "parameters")
	if parameters == nil {
		return errs.List()
	}
	checkReference(&errs, path, parameters.APIGroup, parameters.Kind, parameters.Name)
	scope := ptr.Deref(parameters.Scope, clusterScope)
	check.OneOf(&errs, path.Child("scope"), scope, clusterScope, namespaceScope)
	switch path, namespace := path.Child("namespace"), parameters.Namespace; {
	case scope == clusterScope && namespace != nil:
		errs.Forbidden(path, "needs the scope Namespace")
	case scope == namespaceScope && namespace == nil:
		errs.Required(path, "the scope is Namespace")
	case scope == namespaceScope:
		errs.DNSLabel(path, *namespace)
	}
	return errs.List()
}

func describeParameters(class *networkingv1.IngressClass) string {
	parameters := class.Spec.Parameters
	if parameters == nil {
		return "<none>"
	}
	return schema.GroupKind{Group: ptr.Deref(parameters.APIGroup, ""), Kind: parameters.Kind}.String() + "/" + parameters.Name
}
