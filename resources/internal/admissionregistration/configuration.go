// Package admissionregistration defines the configurations of admission webhooks.
package admissionregistration

import (
	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/webhook"
)

// MutatingConfigurations defines MutatingWebhookConfiguration.
func MutatingConfigurations() *define.Erased {
	type T = *v1.MutatingWebhookConfiguration
	return configurations("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", func(c T) {
		for i := range c.Webhooks {
			setDefaults(&c.Webhooks[i])
			define.OrPointer(&c.Webhooks[i].ReinvocationPolicy, v1.NeverReinvocationPolicy)
		}
	})
}

// ValidatingConfigurations defines ValidatingWebhookConfiguration.
func ValidatingConfigurations() *define.Erased {
	type T = *v1.ValidatingWebhookConfiguration
	return configurations("ValidatingWebhookConfiguration", "validatingwebhookconfigurations", func(c T) {
		for i, spec := range webhook.SpecsOf(c) {
			setDefaults(&spec) // the rules and the service are shared with c
			w := &c.Webhooks[i]
			w.FailurePolicy, w.MatchPolicy, w.TimeoutSeconds = spec.FailurePolicy, spec.MatchPolicy, spec.TimeoutSeconds
			w.NamespaceSelector, w.ObjectSelector = spec.NamespaceSelector, spec.ObjectSelector
		}
	})
}

func configurations[T define.Object](kind, plural string, defaults func(T)) *define.Erased {
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: v1.SchemeGroupVersion, Kind: kind, Plural: plural, Categories: []string{"api-extensions"},
			CountsGenerations: true, UpdateNeedsVersion: true,
		},
		Default:  defaults,
		Validate: func(c T) field.ErrorList { return validate(webhook.SpecsOf(c)) },
		Update: define.Update[T]{Prepare: func(c, old T) {
			if !equality.Semantic.DeepEqual(webhook.SpecsOf(c), webhook.SpecsOf(old)) {
				c.SetGeneration(old.GetGeneration() + 1)
			}
		}},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Webhooks", "How many webhooks it has.", func(c T) int64 {
				return int64(len(webhook.SpecsOf(c)))
			}).Typed("integer"),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func setDefaults(spec *webhook.Spec) {
	define.OrPointer(&spec.FailurePolicy, v1.Fail)
	define.OrPointer(&spec.MatchPolicy, v1.Equivalent)
	define.OrPointer(&spec.TimeoutSeconds, 10)
	define.OrPointer(&spec.NamespaceSelector, metav1.LabelSelector{})
	define.OrPointer(&spec.ObjectSelector, metav1.LabelSelector{})
	for i := range spec.Rules {
		define.OrPointer(&spec.Rules[i].Scope, v1.AllScopes)
	}
	if service := spec.ClientConfig.Service; service != nil {
		define.OrPointer(&service.Port, 443)
	}
}
