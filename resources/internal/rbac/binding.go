package rbac

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// bindingFields points at the fields that both kinds of binding have.
type bindingFields struct {
	role     *rbacv1.RoleRef
	subjects []rbacv1.Subject
}

// RoleBindings defines RoleBinding.
func RoleBindings() *define.Erased {
	return bindings(namespacedTraits("RoleBinding", "rolebindings"), func(b *rbacv1.RoleBinding) bindingFields {
		return bindingFields{&b.RoleRef, b.Subjects}
	})
}

// ClusterRoleBindings defines ClusterRoleBinding.
func ClusterRoleBindings() *define.Erased {
	return bindings(clusterTraits("ClusterRoleBinding", "clusterrolebindings"), func(b *rbacv1.ClusterRoleBinding) bindingFields {
		return bindingFields{&b.RoleRef, b.Subjects}
	})
}

func bindings[T define.Object](traits define.Traits, fieldsOf func(T) bindingFields) *define.Erased {
	subjectColumn := func(name, kind string) define.Column[T] {
		return define.NewColumn(name, "The subjects of kind "+kind+".", func(binding T) string {
			return fieldsOf(binding).names(kind)
		}).Wide()
	}
	return define.Resource[T]{
		Traits:   traits,
		Default:  func(binding T) { fieldsOf(binding).setDefaults() },
		Validate: func(binding T) field.ErrorList { return fieldsOf(binding).validate(&traits) },
		Update: define.Update[T]{
			Validate: func(binding, old T) field.ErrorList {
				var errs check.Errors
				if role := *fieldsOf(binding).role; role != *fieldsOf(old).role {
					errs.Invalid(field.NewPath("roleRef"), role, "is immutable; delete the binding and create it again")
				}
				return errs.List()
			},
			ReducesAccess: func(binding, old T) bool { return len(fieldsOf(binding).subjects) < len(fieldsOf(old).subjects) },
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Role", "The role that is granted.", func(binding T) string {
				role := fieldsOf(binding).role
				return role.Kind + "/" + role.Name
			}),
			define.AgeColumn[T](),
			subjectColumn("Users", rbacv1.UserKind),
			subjectColumn("Groups", rbacv1.GroupKind),
			subjectColumn("ServiceAccounts", rbacv1.ServiceAccountKind),
		},
	}.Erase()
}

func (g bindingFields) setDefaults() {
	define.OrValue(&g.role.APIGroup, rbacv1.GroupName)
	for i, subject := range g.subjects {
		if subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			define.OrValue(&g.subjects[i].APIGroup, rbacv1.GroupName)
		}
	}
}

func (g bindingFields) validate(traits *define.Traits) field.ErrorList {
	var errs check.Errors
	path, kinds := field.NewPath("roleRef"), []string{"ClusterRole"}
	if traits.Namespaced {
		kinds = append(kinds, "Role")
	}
	check.OneOf(&errs, path.Child("apiGroup"), g.role.APIGroup, rbacv1.GroupName)
	check.OneOf(&errs, path.Child("kind"), g.role.Kind, kinds...)
	errs.PathSegment(path.Child("name"), g.role.Name)

	for i, subject := range g.subjects {
		path := field.NewPath("subjects").Index(i)
		isNamed := errs.NotEmpty(path.Child("name"), subject.Name)
		switch subject.Kind {
		case rbacv1.UserKind, rbacv1.GroupKind:
			check.OneOf(&errs, path.Child("apiGroup"), subject.APIGroup, rbacv1.GroupName)
		case rbacv1.ServiceAccountKind:
			if isNamed {
				errs.Invalid(path.Child("name"), subject.Name, apivalidation.NameIsDNSSubdomain(subject.Name, false)...)
			}
			check.OneOf(&errs, path.Child("apiGroup"), subject.APIGroup, "")
			if !traits.Namespaced {
				errs.NotEmpty(path.Child("namespace"), subject.Namespace)
			}
		default:
			check.OneOf(&errs, path.Child("kind"), subject.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
		}
	}
	return errs.List()
}

func (g bindingFields) names(kind string) string {
	var names []string
	for _, subject := range g.subjects {
		switch {
		case subject.Kind != kind:
		case kind == rbacv1.ServiceAccountKind:
			names = append(names, subject.Namespace+"/"+subject.Name)
		default:
			names = append(names, subject.Name)
		}
	}
	return strings.Join(names, ", ")
}
