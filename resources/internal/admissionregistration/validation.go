package admissionregistration

import (
	"net/url"
	"slices"
	"strings"

	v1 "k8s.io/api/admissionregistration/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/webhook"
)

func validate(specs []webhook.Spec) field.ErrorList {
	var errs check.Errors
	names := sets.New[string]()
	for i := range specs {
		spec, path := &specs[i], field.NewPath("webhooks").Index(i)
		errs.Add(validation.IsFullyQualifiedName(path.Child("name"), spec.Name)...)
		for i := range spec.Rules {
			checkRule(&errs, path.Child("rules").Index(i), &spec.Rules[i])
		}
		checkPolicies(&errs, path, spec)
		var strict metavalidation.LabelSelectorValidationOptions
		errs.Add(metavalidation.ValidateLabelSelector(spec.NamespaceSelector, strict, path.Child("namespaceSelector"))...)
		errs.Add(metavalidation.ValidateLabelSelector(spec.ObjectSelector, strict, path.Child("objectSelector"))...)
		checkClient(&errs, path.Child("clientConfig"), &spec.ClientConfig)
		checkConditions(&errs, path.Child("matchConditions"), spec.MatchConditions)
		checkReviewVersions(&errs, path.Child("admissionReviewVersions"), spec.AdmissionReviewVersions)
		if spec.Name != "" {
			check.Unique(&errs, path.Child("name"), names, spec.Name)
		}
	}
	return errs.List()
}

func checkPolicies(errs *check.Errors, path *field.Path, spec *webhook.Spec) {
	check.OneOf(errs, path.Child("failurePolicy"), *spec.FailurePolicy, v1.Fail, v1.Ignore)
	check.OneOf(errs, path.Child("matchPolicy"), *spec.MatchPolicy, v1.Equivalent, v1.Exact)
	// With no other class allowed, every webhook can be called in a dry run.
	if spec.SideEffects == nil {
		errs.Required(path.Child("sideEffects"), "None or NoneOnDryRun")
	} else {
		check.OneOf(errs, path.Child("sideEffects"), *spec.SideEffects, v1.SideEffectClassNone, v1.SideEffectClassNoneOnDryRun)
	}
	check.Between(errs, path.Child("timeoutSeconds"), spec.TimeoutSeconds, 1, 30)
	if policy := spec.ReinvocationPolicy; policy != nil {
		check.OneOf(errs, path.Child("reinvocationPolicy"), *policy, v1.IfNeededReinvocationPolicy, v1.NeverReinvocationPolicy)
	}
}

func checkRule(errs *check.Errors, path *field.Path, rule *v1.RuleWithOperations) {
	checkChoices(errs, path.Child("operations"), rule.Operations)
	for i, operation := range rule.Operations {
		check.OneOf(errs, path.Child("operations").Index(i), operation, v1.OperationAll, v1.Connect, v1.Create, v1.Delete, v1.Update)
	}
	checkChoices(errs, path.Child("apiGroups"), rule.APIGroups)
	checkChoices(errs, path.Child("apiVersions"), rule.APIVersions)
	for i, version := range rule.APIVersions {
		errs.NotEmpty(path.Child("apiVersions").Index(i), version)
	}
	checkResources(errs, path.Child("resources"), rule.Resources)
	check.OneOf(errs, path.Child("scope"), *rule.Scope, v1.AllScopes, v1.ClusterScope, v1.NamespacedScope)
}

func checkChoices[T ~string](errs *check.Errors, path *field.Path, choices []T) {
	if len(choices) == 0 {
		errs.Required(path, "")
	} else if len(choices) > 1 && slices.Contains(choices, "*") {
		errs.Invalid(path, choices, `"*" must stand alone`)
	}
}

// checkResources refuses an entry that a wildcard covers. Like kube-apiserver it lets some orders pass, which manifests rely on.
func checkResources(errs *check.Errors, path *field.Path, resources []string) {
	if len(resources) == 0 {
		errs.Required(path, "")
	}
	earlier, lastPlain := sets.New[string](), "*"
	for i, entry := range resources {
		errs.NotEmpty(path.Index(i), entry)
		if resource, subresource, isSubresource := strings.Cut(entry, "/"); isSubresource {
			for _, wildcard := range []string{resource + "/*", "*/" + subresource} {
				if earlier.Has(wildcard) {
					errs.Invalid(path.Index(i), entry, "is covered by "+wildcard)
				}
			}
		} else if entry != "" {
			lastPlain = entry
		}
		earlier.Insert(entry)
	}
	if len(resources) > 1 && earlier.Has("*/*") {
		errs.Invalid(path, resources, `"*/*" must stand alone`)
	}
	if earlier.Has("*") && lastPlain != "*" {
		errs.Invalid(path, resources, `only subresources may stand beside "*"`)
	}
}

func checkClient(errs *check.Errors, path *field.Path, client *v1.WebhookClientConfig) {
	switch {
	case (client.URL == nil) == (client.Service == nil):
		errs.Required(path, "give either url or service")
	case client.URL != nil:
		checkURL(errs, path.Child("url"), *client.URL)
	default:
		checkService(errs, path.Child("service"), client.Service)
	}
}

// checkURL does not quote the URL, which may hold a password.
func checkURL(errs *check.Errors, path *field.Path, text string) {
	u, err := url.Parse(text)
	if err != nil {
		errs.Required(path, "a URL of the form https://HOST[:PORT][/PATH]")
		return
	}
	refuseIf := func(isWrong bool, problem string) {
		if isWrong {
			errs.Invalid(path, field.OmitValueType{}, problem)
		}
	}
	refuseIf(u.Scheme != "https", "must start with https://")
	refuseIf(u.Host == "", "must name a host")
	refuseIf(u.User != nil, "must have no user or password")
	refuseIf(u.Fragment != "", "must have no fragment")
	refuseIf(u.RawQuery != "", "must have no query")
}

func checkService(errs *check.Errors, path *field.Path, service *v1.ServiceReference) {
	errs.NotEmpty(path.Child("name"), service.Name)
	errs.NotEmpty(path.Child("namespace"), service.Namespace)
	check.Between(errs, path.Child("port"), service.Port, 1, 65535)
	text, path := ptr.Deref(service.Path, ""), path.Child("path")
	if text == "" || text == "/" {
		return
	}
	if text[0] != '/' {
		errs.Invalid(path, text, "must start with a slash")
	}
	for segment := range strings.SplitSeq(strings.TrimSuffix(text[1:], "/"), "/") {
		if len(validation.IsDNS1123Subdomain(segment)) > 0 {
			errs.Invalid(path, text, "each segment must be a lower-case DNS name")
			return
		}
	}
}

func checkConditions(errs *check.Errors, path *field.Path, conditions []v1.MatchCondition) {
	const limit = 64
	if len(conditions) > limit {
		errs.Add(field.TooMany(path, len(conditions), limit))
		return
	}
	names := sets.New[string]()
	for i, condition := range conditions {
		path := path.Index(i)
		if expression := strings.TrimSpace(condition.Expression); expression == "" {
			errs.Required(path.Child("expression"), "")
		} else if err := webhook.CheckCondition(expression); err != nil {
			errs.Invalid(path.Child("expression"), expression, err.Error())
		}
		if condition.Name == "" {
			errs.Required(path.Child("name"), "")
			continue
		}
		errs.Invalid(path.Child("name"), condition.Name, validation.IsQualifiedName(condition.Name)...)
		check.Unique(errs, path.Child("name"), names, condition.Name)
	}
}

func checkReviewVersions(errs *check.Errors, path *field.Path, versions []string) {
	if len(versions) == 0 {
		errs.Required(path, "v1, v1beta1 or both")
		return
	}
	seen := sets.New[string]()
	for i, version := range versions {
		if seen.Has(version) {
			errs.Invalid(path.Index(i), version, "is named twice")
			continue
		}
		seen.Insert(version)
		errs.Invalid(path.Index(i), version, validation.IsDNS1035Label(version)...)
	}
	if !slices.ContainsFunc(versions, webhook.IsReviewVersion) {
		errs.Invalid(path, versions, "must include v1 or v1beta1")
	}
}
