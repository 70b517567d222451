// Package podsecurity enforces the Pod Security Standards at the levels that a namespace's labels name.
// It refuses pods, warns about pod templates, and checks those labels themselves.
package podsecurity

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/define"
)

// latestMinor is what the version "latest" means: the Kubernetes that Coracle answers like.
const latestMinor = 34

// New returns the PodSecurity plugin, for pods, namespaces, and those of the kinds that have a pod template.
// The logger gets the findings of the audit mode.
func New(kinds []*define.Erased, logger *slog.Logger) plugin.Plugin {
	c := &checker{
		logger:    logger,
		templates: map[string]func(define.Object) *corev1.PodTemplateSpec{},
		evaluator: sync.OnceValues(func() (policy.Evaluator, error) {
			return policy.NewEvaluator(policy.DefaultChecks(), new(api.MajorMinorVersion(1, latestMinor)))
		}),
	}
	rules := []plugin.Rule{plugin.On("pods", plugin.Create, plugin.Update), plugin.On("namespaces", plugin.Create, plugin.Update)}
	for _, kind := range kinds {
		if kind.PodTemplate != nil {
			resource := kind.GroupVersion.WithResource(kind.Plural).GroupResource().String()
			c.templates[resource] = kind.PodTemplate
			rules = append(rules, plugin.On(resource, plugin.Create, plugin.Update))
		}
	}
	return plugin.Plugin{Name: "PodSecurity", Rules: rules, Validate: plugin.Typed(c.validate)}
}

type checker struct {
	logger    *slog.Logger
	templates map[string]func(define.Object) *corev1.PodTemplateSpec // by resource
	// evaluator is built when a namespace first asks for a level.
	evaluator func() (policy.Evaluator, error)
}

func (c *checker) validate(a *plugin.Attributes, obj, old define.Object) error {
	switch typed := obj.(type) {
	case *corev1.Namespace:
		oldNamespace, _ := old.(*corev1.Namespace)
		return c.checkNamespace(a, typed, oldNamespace)
	case *corev1.Pod:
		if oldPod, isUpdate := old.(*corev1.Pod); isUpdate && !changesImages(typed, oldPod) {
			return nil
		}
		return c.checkPod(a, obj, &corev1.PodTemplateSpec{ObjectMeta: typed.ObjectMeta, Spec: typed.Spec})
	}
	if template := c.templates[a.Resource](obj); template != nil {
		return c.checkPod(a, obj, template)
	}
	return nil
}

// changesImages tells the updates that run new code from those that a running pod must go on getting, such as a finalizer's removal.
func changesImages(pod, old *corev1.Pod) bool {
	sameImage := func(a, b corev1.Container) bool { return a.Image == b.Image }
	return !slices.EqualFunc(pod.Spec.Containers, old.Spec.Containers, sameImage) ||
		!slices.EqualFunc(pod.Spec.InitContainers, old.Spec.InitContainers, sameImage)
}

// policyOf falls back on the strictest level to enforce if that label is malformed.
func policyOf(namespace *corev1.Namespace) (api.Policy, field.ErrorList) {
	open := api.LevelVersion{Level: api.LevelPrivileged, Version: api.LatestVersion()}
	return api.PolicyToEvaluate(namespace.Labels, api.Policy{Enforce: open, Audit: open, Warn: open})
}

func (c *checker) evaluate(level api.LevelVersion, metadata *metav1.ObjectMeta, spec *corev1.PodSpec) (policy.AggregateCheckResult, error) {
	if level.Level == api.LevelPrivileged {
		return policy.AggregateCheckResult{Allowed: true}, nil
	}
	evaluator, err := c.evaluator()
	if err != nil {
		return policy.AggregateCheckResult{}, err
	}
	return policy.AggregateCheckResults(evaluator.EvaluatePod(level, metadata, spec)), nil
}

// violation describes how a pod violates a level. It is empty if the pod does not.
func (c *checker) violation(level api.LevelVersion, pod *corev1.PodTemplateSpec) (string, error) {
	result, err := c.evaluate(level, &pod.ObjectMeta, &pod.Spec)
	if err != nil || result.Allowed {
		return "", err
	}
	return fmt.Sprintf("PodSecurity %q: %s", level, result.ForbiddenDetail()), nil
}

// checkPod refuses only pods. A template gets a warning, since its pods may yet be changed when they are created.
func (c *checker) checkPod(a *plugin.Attributes, obj define.Object, pod *corev1.PodTemplateSpec) error {
	namespace, err := define.Get[*corev1.Namespace](a.Objects, corev1.Resource("namespaces"), "", obj.GetNamespace())
	if err != nil {
		return err
	}
	levels, _ := policyOf(namespace)
	audit, auditErr := c.violation(levels.Audit, pod)
	enforce, enforceErr := c.violation(levels.Enforce, pod)
	warn, warnErr := c.violation(levels.Warn, pod)
	if err := cmp.Or(auditErr, enforceErr, warnErr); err != nil {
		return err
	}
	if audit != "" && !a.DryRun {
		c.logger.Info("audit", "resource", a.Resource, "namespace", obj.GetNamespace(), "name", obj.GetName(), "finding", "violates "+audit)
	}
	if _, isPod := obj.(*corev1.Pod); isPod && enforce != "" {
		return a.Forbid("violates %s", enforce)
	}
	if warn != "" {
		a.Host.Warn("would violate " + warn)
	}
	return nil
}
