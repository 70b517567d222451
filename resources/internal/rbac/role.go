package rbac

import (
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

func clusterTraits(kind, plural string) define.Traits {
	return define.Traits{
		GroupVersion: rbacv1.SchemeGroupVersion, Kind: kind, Plural: plural,
		ValidName: define.AnyPathSegment, CreateOnUpdate: true,
	}
}

func namespacedTraits(kind, plural string) define.Traits {
	traits := clusterTraits(kind, plural)
	traits.Namespaced = true
	return traits
}

// Roles defines Role.
func Roles() *define.Erased {
	role := roles(namespacedTraits("Role", "roles"), func(role *rbacv1.Role) *[]rbacv1.PolicyRule { return &role.Rules })
	role.Validate = func(role *rbacv1.Role) field.ErrorList { return validateRules(role.Rules, role.Namespace) }
	return role.Erase()
}

// ClusterRoles defines ClusterRole.
func ClusterRoles() *define.Erased {
	role := roles(clusterTraits("ClusterRole", "clusterroles"), func(role *rbacv1.ClusterRole) *[]rbacv1.PolicyRule { return &role.Rules })
	role.Validate = func(role *rbacv1.ClusterRole) field.ErrorList {
		return append(validateRules(role.Rules, metav1.NamespaceNone), validateAggregation(role.AggregationRule)...)
	}
	return role.Erase()
}

func roles[T define.Object](traits define.Traits, rulesOf func(T) *[]rbacv1.PolicyRule) define.Resource[T] {
	// The field is never left out of the JSON, so [] and null would be two versions of one role.
	dropEmptyRules := func(role T) {
		if rules := rulesOf(role); len(*rules) == 0 {
			*rules = nil
		}
	}
	return define.Resource[T]{
		Traits:        traits,
		PrepareCreate: dropEmptyRules,
		Update: define.Update[T]{
			Prepare:       func(role, _ T) { dropEmptyRules(role) },
			ReducesAccess: func(role, old T) bool { return isNarrower(*rulesOf(role), *rulesOf(old)) },
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Created At", "When the role was created.", func(role T) string {
				return role.GetCreationTimestamp().UTC().Format(time.RFC3339)
			}).Typed("date"),
		},
	}
}

func validateRules(rules []rbacv1.PolicyRule, namespace string) field.ErrorList {
	var errs check.Errors
	for i, rule := range rules {
		path := field.NewPath("rules").Index(i)
		if len(rule.Verbs) == 0 {
			errs.Required(path.Child("verbs"), "a rule needs a verb")
		}
		if urls := rule.NonResourceURLs; len(urls) > 0 {
			if namespace != metav1.NamespaceNone {
				errs.Invalid(path.Child("nonResourceURLs"), urls, "only a ClusterRole can name URLs")
			}
			if len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0 {
				errs.Invalid(path.Child("nonResourceURLs"), urls, "URLs and resources need separate rules")
			}
			continue
		}
		if len(rule.APIGroups) == 0 {
			errs.Required(path.Child("apiGroups"), `a rule for resources needs a group; the core group is ""`)
		}
		if len(rule.Resources) == 0 {
			errs.Required(path.Child("resources"), "a rule needs resources or URLs")
		}
	}
	return errs.List()
}

func validateAggregation(rule *rbacv1.AggregationRule) field.ErrorList {
	if rule == nil {
		return nil
	}
	var errs check.Errors
	path := field.NewPath("aggregationRule", "clusterRoleSelectors")
	if len(rule.ClusterRoleSelectors) == 0 {
		errs.Required(path, "an aggregation rule needs a selector")
	}
	for i, selector := range rule.ClusterRoleSelectors {
		errs.Add(metavalidation.ValidateLabelSelector(&selector, metavalidation.LabelSelectorValidationOptions{}, path.Index(i))...)
		if _, err := metav1.LabelSelectorAsSelector(&selector); err != nil {
			errs.Invalid(path.Index(i), selector, "is not a usable selector")
		}
	}
	return errs.List()
}

// isNarrower goes by size, which is what matters on a full disk.
func isNarrower(rules, old []rbacv1.PolicyRule) bool {
	entries := func(rules []rbacv1.PolicyRule) (count int) {
		for _, r := range rules {
			count += len(r.Verbs) + len(r.APIGroups) + len(r.Resources) + len(r.ResourceNames) + len(r.NonResourceURLs)
		}
		return count
	}
	return len(rules) < len(old) || entries(rules) < entries(old)
}
