package pods

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Binding defines pods/binding, by which a scheduler puts a pod on a node.
func Binding() *define.Action {
	return &define.Action{
		Name: "binding", Kind: "Binding", Versions: []schema.GroupVersion{corev1.SchemeGroupVersion},
		New: func(schema.GroupVersion) runtime.Object { return new(corev1.Binding) },
		Run: bindPod,
	}
}

func bindPod(c define.Client, namespace, name string, request runtime.Object) (*metav1.Status, error) {
	binding := request.(*corev1.Binding)
	var errs check.Errors
	if kind := binding.Target.Kind; kind != "" {
		check.OneOf(&errs, field.NewPath("target", "kind"), kind, "Node")
	}
	errs.NotEmpty(field.NewPath("target", "name"), binding.Target.Name)
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Binding"}, name, errs.List())
	}
	err := define.Edit(c, corev1.Resource("pods"), namespace, name, "binding", func(pod *corev1.Pod) error {
		if binding.UID != "" && binding.UID != pod.UID || binding.ResourceVersion != "" && binding.ResourceVersion != pod.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("pods"), name, errors.New("the binding is for another uid or resourceVersion"))
		}
		if err := checkBindable(pod); err != nil {
			return apierrors.NewConflict(corev1.Resource("pods/binding"), name, err)
		}
		pod.Spec.NodeName = binding.Target.Name
		for key, value := range binding.Annotations {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value)
		}
		SetCondition(pod, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}, c.Now())
		return nil
	})
	return &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusCreated}, err
}

func checkBindable(pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return errors.New("the pod is being deleted")
	case pod.Spec.NodeName != "":
		return fmt.Errorf("the pod is on node %q already", pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return errors.New("the pod still has scheduling gates")
	}
	return nil
}

// SetCondition adds or replaces a condition, and keeps its time if its status stays.
func SetCondition(pod *corev1.Pod, condition corev1.PodCondition, now metav1.Time) {
	condition.LastTransitionTime = now
	conditions := pod.Status.Conditions
	i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == condition.Type })
	if i < 0 {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
		return
	}
	if conditions[i].Status == condition.Status {
		condition.LastTransitionTime = conditions[i].LastTransitionTime
	}
	conditions[i] = condition
}
