package webhook

import (
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	v1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// Spec describes a webhook of either kind. Only a mutating one has a reinvocation policy.
type Spec = v1.MutatingWebhook

// SpecsOf returns the webhooks in a configuration of either kind. They share their parts with it.
func SpecsOf(configuration metav1.Object) (specs []Spec) {
	if mutating, ok := configuration.(*v1.MutatingWebhookConfiguration); ok {
		return mutating.Webhooks
	}
	for _, w := range configuration.(*v1.ValidatingWebhookConfiguration).Webhooks {
		specs = append(specs, Spec{
			Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy, MatchPolicy: w.MatchPolicy,
			NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, SideEffects: w.SideEffects,
			TimeoutSeconds: w.TimeoutSeconds, AdmissionReviewVersions: w.AdmissionReviewVersions, MatchConditions: w.MatchConditions,
		})
	}
	return specs
}

// Hook is an admission webhook, ready for use. It never changes.
type Hook struct {
	spec                Spec
	id                  hookID
	namespaces, objects labels.Selector
	conditions          func() ([]cel.Program, error) // compiled on first use
}

// hookID outlasts a change to the configuration.
type hookID struct {
	configuration, name string
	mutates             bool
}

// HooksOf returns the webhooks in a stored configuration.
func HooksOf(configuration metav1.Object) (hooks []*Hook, err error) {
	_, mutates := configuration.(*v1.MutatingWebhookConfiguration)
	for _, spec := range SpecsOf(configuration) {
		h := &Hook{spec: spec, id: hookID{configuration.GetName(), spec.Name, mutates}}
		if h.namespaces, err = metav1.LabelSelectorAsSelector(spec.NamespaceSelector); err != nil {
			return nil, err
		}
		if h.objects, err = metav1.LabelSelectorAsSelector(spec.ObjectSelector); err != nil {
			return nil, err
		}
		h.conditions = sync.OnceValues(func() ([]cel.Program, error) { return compileAll(spec.MatchConditions) })
		hooks = append(hooks, h)
	}
	return hooks, nil
}

func (h *Hook) endpoint() Endpoint {
	client := h.spec.ClientConfig
	to := Endpoint{URL: ptr.Deref(client.URL, ""), CABundle: client.CABundle}
	if s := client.Service; s != nil {
		to.Service = &Service{Namespace: s.Namespace, Name: s.Name, Path: ptr.Deref(s.Path, ""), Port: *s.Port}
	}
	return to
}

func (h *Hook) failsOpen() bool { return *h.spec.FailurePolicy == v1.Ignore }

// Target is what a webhook's rules are matched against.
type Target struct {
	// Names has the name under which the request was made, and then its equivalents.
	Names       []Name
	Subresource string
	Namespaced  bool
}

// Name is a resource, and the kind that a request to it, or to its subresource, carries.
type Name struct {
	Resource schema.GroupVersionResource
	Kind     schema.GroupVersionKind
}

// MatchesResource reports whether any of a webhook's rules names a target, whatever the operation.
func (h *Hook) MatchesResource(t *Target) bool {
	_, found := h.matchingName(t, v1.OperationAll)
	return found
}

// matchingName returns the index of the name under which a webhook wants a request. The request's own comes first in any rule.
func (h *Hook) matchingName(t *Target, operation v1.OperationType) (name int, found bool) {
	for i := range h.spec.Rules {
		if ruleMatches(&h.spec.Rules[i], t, t.Names[0].Resource, operation) {
			return 0, true
		}
	}
	if *h.spec.MatchPolicy == v1.Equivalent {
		for i := range h.spec.Rules {
			for name := 1; name < len(t.Names); name++ {
				if ruleMatches(&h.spec.Rules[i], t, t.Names[name].Resource, operation) {
					return name, true
				}
			}
		}
	}
	return 0, false
}

func ruleMatches(rule *v1.RuleWithOperations, t *Target, resource schema.GroupVersionResource, operation v1.OperationType) bool {
	return (operation == v1.OperationAll || containsOrWildcard(rule.Operations, operation)) &&
		(*rule.Scope == v1.AllScopes || (*rule.Scope == v1.NamespacedScope) == t.Namespaced) &&
		containsOrWildcard(rule.APIGroups, resource.Group) && containsOrWildcard(rule.APIVersions, resource.Version) &&
		slices.ContainsFunc(rule.Resources, func(entry string) bool {
			plural, subresource, _ := strings.Cut(entry, "/")
			return (plural == "*" || plural == resource.Resource) && (subresource == "*" || subresource == t.Subresource)
		})
}

func containsOrWildcard[T ~string](choices []T, value T) bool {
	return slices.Contains(choices, value) || slices.Contains(choices, "*")
}
