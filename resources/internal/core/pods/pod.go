package pods

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/pod"
)

// Pods defines Pod.
func Pods() *define.Erased {
	type T = *corev1.Pod
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Pod", Plural: "pods", ShortNames: []string{"po"},
			Categories: []string{"all"}, Namespaced: true, CountsGenerations: true, DeleteReturnsObject: true,
		},
		Default: func(p T) {
			pod.Default(p)
			defaultPodStatus(&p.Status)
		},
		BeginWrite:    adoptAppArmorAnnotations,
		PrepareCreate: preparePod,
		ValidateCreate: func(p T) field.ErrorList {
			var errs check.Errors
			pod.CheckCreate(&errs, p)
			return errs.List()
		},
		Validate: func(p T) field.ErrorList {
			var errs check.Errors
			pod.Check(&errs, p)
			return errs.List()
		},
		Warn: podWarnings,
		Update: define.Update[T]{
			ResetFields: []string{"status"},
			Prepare:     func(p, _ T) { pod.Prepare(p) },
			Validate: func(p, old T) field.ErrorList {
				var errs check.Errors
				pod.CheckUpdate(&errs, p, old)
				return errs.List()
			},
		},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{
				ResetFields: []string{"spec", "metadata.ownerReferences", "metadata.deletionTimestamp"},
				Prepare:     preparePodStatus,
				Validate:    validatePodStatus,
				Warn:        podIPsWarnings,
			}},
		},
		Uses:          claimsInUse,
		GracePeriod:   podGracePeriod,
		Fields:        podFields,
		FieldAliases:  map[string]string{"spec.host": "spec.nodeName"},
		Columns:       podColumns(),
		RowConditions: podRowConditions,
	}.Erase()
}

func adoptAppArmorAnnotations(c define.WriteContext, p, old *corev1.Pod) error {
	if old == nil {
		c.Warn(pod.AdoptAppArmorAnnotations(&p.Spec, p.Annotations)...)
	}
	return nil
}

func preparePod(p *corev1.Pod) {
	pod.PrepareCreate(p)
	p.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: pod.QOSClass(&p.Spec)}
	if len(p.Spec.SchedulingGates) > 0 {
		p.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: p.CreationTimestamp,
			Reason: corev1.PodReasonSchedulingGated, Message: "The pod waits for its scheduling gates to be removed.",
		}}
	}
}

// podWarnings returns none for an update, since hardly any of the fields could then be changed.
func podWarnings(p, old *corev1.Pod) []string {
	if old != nil {
		return nil
	}
	warnings := pod.Warn(p)
	if len(validation.IsDNS1123Label(p.Name)) > 0 {
		warnings = append(warnings, "metadata.name: becomes the pod's host name, so it is best kept to 63 characters without dots")
	}
	return warnings
}

func podIPsWarnings(p, _ *corev1.Pod) (warnings []string) {
	for i, address := range p.Status.PodIPs {
		warnings = append(warnings, check.IPWarnings(field.NewPath("status", "podIPs").Index(i).Child("ip"), address.IP)...)
	}
	for i, address := range p.Status.HostIPs {
		warnings = append(warnings, check.IPWarnings(field.NewPath("status", "hostIPs").Index(i).Child("ip"), address.IP)...)
	}
	return warnings
}

func claimsInUse(p *corev1.Pod) (used []string) {
	if p.Spec.NodeName == "" {
		return nil
	}
	// A pod that is deleted in the foreground waits for its own claims, so those must not wait for the pod.
	hasStopped := ptr.Deref(p.DeletionGracePeriodSeconds, 1) == 0
	for _, volume := range p.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil {
			used = append(used, "persistentvolumeclaims/"+source.ClaimName)
		} else if volume.Ephemeral != nil && !hasStopped {
			used = append(used, "persistentvolumeclaims/"+p.Name+"-"+volume.Name)
		}
	}
	return used
}

func hasFinished(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

// podGracePeriod waits only where a kubelet has containers to stop.
func podGracePeriod(p *corev1.Pod, asked *int64) int64 {
	switch seconds := ptr.Deref(cmp.Or(asked, p.Spec.TerminationGracePeriodSeconds), 0); {
	case p.Spec.NodeName == "" || hasFinished(p):
		return 0
	case seconds < 0:
		return 1
	default:
		return seconds
	}
}

func podFields(p *corev1.Pod) map[string]string {
	return map[string]string{
		"spec.hostNetwork":         strconv.FormatBool(p.Spec.HostNetwork),
		"spec.nodeName":            p.Spec.NodeName,
		"spec.restartPolicy":       string(p.Spec.RestartPolicy),
		"spec.schedulerName":       p.Spec.SchedulerName,
		"spec.serviceAccountName":  p.Spec.ServiceAccountName,
		"status.nominatedNodeName": p.Status.NominatedNodeName,
		"status.phase":             string(p.Status.Phase),
		"status.podIP":             p.Status.PodIP,
		"status.podIPs":            "", // kube-apiserver accepts this name, but gives it no value
	}
}
