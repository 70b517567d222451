package apps

import (
	"maps"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/workload"
)

// ReplicationControllers defines ReplicationController.
func ReplicationControllers() *define.Erased {
	type T = *corev1.ReplicationController
	template := func(c T) *corev1.PodTemplateSpec { return c.Spec.Template }
	scale := func(c T) define.Scale {
		return define.Scale{
			Desired: c.Spec.Replicas, Actual: c.Status.Replicas, Selector: &metav1.LabelSelector{MatchLabels: c.Spec.Selector},
		}
	}
	return workload.Erase(define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ReplicationController",
			Plural: "replicationcontrollers", ShortNames: []string{"rc"},
			OrphansByDefault: true,
		},
		Default:  defaultController,
		Validate: validateController,
		Warn:     workload.NameWarnings[T],
		Subresources: workload.Status(define.Update[T]{
			Prepare: func(c, _ T) { defaultLabelsFromTemplate(c) }, Validate: validateControllerStatus,
		}),
		Scale:       scale,
		PodTemplate: template,
		Fields: func(c T) map[string]string {
			return map[string]string{"status.replicas": strconv.Itoa(int(c.Status.Replicas))}
		},
		Columns: replicationColumns(scale, template, func(c T) int32 { return c.Status.ReadyReplicas }),
	}, workload.TemplatePath())
}

func defaultController(c *corev1.ReplicationController) {
	define.OrPointer(&c.Spec.Replicas, 1)
	if c.Spec.Template == nil {
		return
	}
	if len(c.Spec.Selector) == 0 {
		c.Spec.Selector = maps.Clone(c.Spec.Template.Labels)
	}
	defaultLabelsFromTemplate(c)
}

func defaultLabelsFromTemplate(c *corev1.ReplicationController) {
	if len(c.Labels) == 0 {
		c.Labels = maps.Clone(c.Spec.Template.Labels)
	}
}

func validateController(c *corev1.ReplicationController) field.ErrorList {
	errs := checkReplication(*c.Spec.Replicas, c.Spec.MinReadySeconds)
	if len(c.Spec.Selector) == 0 {
		errs.Required(field.NewPath("spec", "selector"), "give a selector, or labels in the template")
	}
	if c.Spec.Template == nil {
		errs.Required(workload.TemplatePath(), "")
	} else {
		workload.CheckSelected(&errs, labels.ValidatedSetSelector(c.Spec.Selector), c.Spec.Template)
		checkLongRunningTemplate(&errs, c.Spec.Template)
	}
	return errs.List()
}

func validateControllerStatus(c, _ *corev1.ReplicationController) field.ErrorList {
	return validateReplicationStatus(&appsv1.ReplicaSetStatus{
		ObservedGeneration: c.Status.ObservedGeneration, Replicas: c.Status.Replicas, FullyLabeledReplicas: c.Status.FullyLabeledReplicas,
		ReadyReplicas: c.Status.ReadyReplicas, AvailableReplicas: c.Status.AvailableReplicas,
	})
}
