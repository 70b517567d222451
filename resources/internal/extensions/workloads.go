package extensions

import (
	"maps"
	"math"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/api/extensions/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/pod"
)

// defaultFromTemplate takes the selector and the labels that old manifests leave out from the template.
func defaultFromTemplate(metadata *metav1.ObjectMeta, selector **metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	pod.DefaultTemplate(template)
	if len(template.Labels) == 0 {
		return
	}
	define.OrPointer(selector, metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)})
	if len(metadata.Labels) == 0 && metadata.CreationTimestamp.IsZero() { // a stored object has been left without them
		metadata.Labels = maps.Clone(template.Labels)
	}
}

// keepSelector lets an old manifest add a label to its template, which changes the default but may not change the selector.
func keepSelector(selector **metav1.LabelSelector, template *corev1.PodTemplateSpec, old *metav1.LabelSelector) {
	if s := *selector; s != nil && len(s.MatchExpressions) == 0 && maps.Equal(s.MatchLabels, template.Labels) {
		*selector = old
	}
}

// putNumber keeps a field that apps/v1 lacks in the annotation where the stock controllers look for it.
func putNumber(metadata *metav1.ObjectMeta, key string, number int64) {
	metadata.Annotations = maps.Clone(metadata.Annotations)
	metav1.SetMetaDataAnnotation(metadata, key, strconv.FormatInt(number, 10))
}

func takeNumber(metadata *metav1.ObjectMeta, key string) (number int64, found bool) {
	number, err := strconv.ParseInt(metadata.Annotations[key], 10, 64)
	if err != nil {
		return 0, false
	}
	metadata.Annotations = maps.Clone(metadata.Annotations)
	delete(metadata.Annotations, key)
	return number, true
}

// Deployments defines Deployment.
func Deployments() *define.ErasedEquivalent {
	return define.Equivalent[*v1beta1.Deployment, *appsv1.Deployment]{
		GroupVersion: v1beta1.SchemeGroupVersion, Deprecation: deprecation("Deployment", "apps/v1"), Default: defaultDeployment,
		PrepareUpdate: func(d, old *appsv1.Deployment) { keepSelector(&d.Spec.Selector, &d.Spec.Template, old.Spec.Selector) },
		ToStored: func(old *v1beta1.Deployment) *appsv1.Deployment {
			d := byName[appsv1.Deployment](old)
			if to := old.Spec.RollbackTo; to != nil {
				putNumber(&d.ObjectMeta, appsv1.DeprecatedRollbackTo, to.Revision)
			}
			return d
		},
		FromStored: func(d *appsv1.Deployment) *v1beta1.Deployment {
			old := byName[v1beta1.Deployment](d)
			if revision, found := takeNumber(&old.ObjectMeta, appsv1.DeprecatedRollbackTo); found {
				old.Spec.RollbackTo = &v1beta1.RollbackConfig{Revision: revision}
			}
			return old
		},
	}.Erase()
}

func defaultDeployment(d *v1beta1.Deployment) {
	spec, strategy := &d.Spec, &d.Spec.Strategy
	defaultFromTemplate(&d.ObjectMeta, &spec.Selector, &spec.Template)
	define.OrPointer(&spec.Replicas, 1)
	define.OrPointer(&spec.RevisionHistoryLimit, math.MaxInt32)
	define.OrPointer(&spec.ProgressDeadlineSeconds, math.MaxInt32)
	define.OrValue(&strategy.Type, v1beta1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == v1beta1.RollingUpdateDeploymentStrategyType {
		define.OrPointer(&strategy.RollingUpdate, v1beta1.RollingUpdateDeployment{})
		define.OrPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		define.OrPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(1))
	}
}

// ReplicaSets defines ReplicaSet.
func ReplicaSets() *define.ErasedEquivalent {
	return define.Equivalent[*v1beta1.ReplicaSet, *appsv1.ReplicaSet]{
		GroupVersion: v1beta1.SchemeGroupVersion, Deprecation: deprecation("ReplicaSet", "apps/v1"),
		ToStored: byName[appsv1.ReplicaSet, v1beta1.ReplicaSet], FromStored: byName[v1beta1.ReplicaSet, appsv1.ReplicaSet],
		PrepareUpdate: func(s, old *appsv1.ReplicaSet) { keepSelector(&s.Spec.Selector, &s.Spec.Template, old.Spec.Selector) },
		Default: func(s *v1beta1.ReplicaSet) {
			defaultFromTemplate(&s.ObjectMeta, &s.Spec.Selector, &s.Spec.Template)
			define.OrPointer(&s.Spec.Replicas, 1)
		},
	}.Erase()
}

// DaemonSets defines DaemonSet.
func DaemonSets() *define.ErasedEquivalent {
	return define.Equivalent[*v1beta1.DaemonSet, *appsv1.DaemonSet]{
		GroupVersion: v1beta1.SchemeGroupVersion, Deprecation: deprecation("DaemonSet", "apps/v1"), Default: defaultDaemonSet,
		PrepareUpdate: func(d, old *appsv1.DaemonSet) { keepSelector(&d.Spec.Selector, &d.Spec.Template, old.Spec.Selector) },
		ToStored: func(old *v1beta1.DaemonSet) *appsv1.DaemonSet {
			d := byName[appsv1.DaemonSet](old)
			if generation := old.Spec.TemplateGeneration; generation != 0 {
				putNumber(&d.ObjectMeta, appsv1.DeprecatedTemplateGeneration, generation)
			}
			return d
		},
		FromStored: func(d *appsv1.DaemonSet) *v1beta1.DaemonSet {
			old := byName[v1beta1.DaemonSet](d)
			old.Spec.TemplateGeneration, _ = takeNumber(&old.ObjectMeta, appsv1.DeprecatedTemplateGeneration)
			return old
		},
	}.Erase()
}

func defaultDaemonSet(d *v1beta1.DaemonSet) {
	strategy := &d.Spec.UpdateStrategy
	defaultFromTemplate(&d.ObjectMeta, &d.Spec.Selector, &d.Spec.Template)
	define.OrPointer(&d.Spec.RevisionHistoryLimit, 10)
	define.OrValue(&strategy.Type, v1beta1.OnDeleteDaemonSetStrategyType)
	if strategy.Type == v1beta1.RollingUpdateDaemonSetStrategyType {
		define.OrPointer(&strategy.RollingUpdate, v1beta1.RollingUpdateDaemonSet{})
		define.OrPointer(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		define.OrPointer(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}
