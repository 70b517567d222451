package podsecurity

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/pod-security-admission/api"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/define"
)

// maxPodsChecked bounds what a change of label costs.
const maxPodsChecked = 3000

func (c *checker) checkNamespace(a *plugin.Attributes, namespace, old *corev1.Namespace) error {
	levels, errs := policyOf(namespace)
	if old == nil {
		old = new(corev1.Namespace)
	}
	before, oldErrs := policyOf(old)
	if len(errs) > 0 && fmt.Sprint(errs) != fmt.Sprint(oldErrs) {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Namespace"}, namespace.Name, errs)
	}
	isNoStricter := levels.Enforce.Version == before.Enforce.Version && api.CompareLevels(levels.Enforce.Level, before.Enforce.Level) <= 0
	if isNoStricter || levels.Enforce.Level == api.LevelPrivileged {
		return nil
	}
	return c.warnAboutExistingPods(a, namespace.Name, levels.Enforce)
}

// warnAboutExistingPods names the pods that stay, but could not be created again.
func (c *checker) warnAboutExistingPods(a *plugin.Attributes, namespace string, level api.LevelVersion) error {
	errEnough := errors.New("enough")
	byReason := map[string][]string{}
	checked := 0
	err := define.Each(a.Objects, corev1.Resource("pods"), namespace, "", func(pod *corev1.Pod) error {
		if checked == maxPodsChecked {
			a.Host.Warn(fmt.Sprintf("only the first %d pods were checked against the new level", maxPodsChecked))
			return errEnough
		}
		checked++
		result, err := c.evaluate(level, &pod.ObjectMeta, &pod.Spec)
		if err == nil && !result.Allowed {
			byReason[result.ForbiddenReason()] = append(byReason[result.ForbiddenReason()], pod.Name)
		}
		return err
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	if len(byReason) > 0 {
		a.Host.Warn(fmt.Sprintf("namespace %q already has pods that violate PodSecurity %q", namespace, level))
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		who := byReason[reason][0]
		if others := len(byReason[reason]) - 1; others > 0 {
			who += fmt.Sprintf(" and %d more", others)
		}
		a.Host.Warn(who + ": " + reason)
	}
	return nil
}
