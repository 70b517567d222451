package pod

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// The annotations that set a profile for a pod, and for the container whose name follows.
const (
	seccompKey     = "seccomp.security.alpha.kubernetes.io/pod"
	seccompPrefix  = "container.seccomp.security.alpha.kubernetes.io/"
	appArmorPrefix = "container.apparmor.security.beta.kubernetes.io/"
)

// checkAnnotations covers those that Kubernetes itself reads.
func checkAnnotations(errs *check.Errors, path *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	const profiles = "must be runtime/default, unconfined or localhost/NAME"
	names := sets.New[string]()
	for _, c := range containers(nil, spec) {
		names.Insert(c.Name)
	}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		switch value := annotations[key]; {
		case key == corev1.MirrorPodAnnotationKey && spec.NodeName == "":
			errs.Invalid(path.Key(key), value, "a mirror pod needs a nodeName")
		case key == corev1.PodDeletionCost && !isPlainInt32(value):
			errs.Invalid(path.Key(key), value, "must be a 32-bit integer, with no plus sign or leading zero")
		case key == corev1.TolerationsAnnotationKey && value != "":
			var tolerations []corev1.Toleration
			if err := json.Unmarshal([]byte(value), &tolerations); err != nil {
				errs.Invalid(path, key, err.Error())
			} else {
				checkTolerations(errs, path.Child(key), tolerations)
			}
		case key == seccompKey || strings.HasPrefix(key, seccompPrefix):
			if p := parseSeccompProfile(value); p.isKnown() {
				checkRelativePath(errs, path.Child(key), orZero(p.name))
			} else {
				errs.Invalid(path.Child(key), value, profiles)
			}
		case strings.HasPrefix(key, appArmorPrefix):
			if name := strings.TrimPrefix(key, appArmorPrefix); !names.Has(name) {
				errs.Invalid(path.Key(key), name, "the pod has no such container")
			}
			if value != "" && !parseProfile(value).isKnown() {
				errs.Invalid(path.Key(key), value, profiles)
			}
		}
	}
}

func isPlainInt32(text string) bool {
	_, err := strconv.ParseInt(text, 10, 32)
	return err == nil && text[0] != '+' && (text[0] != '0' || text == "0")
}

// CheckAnnotationUpdate forbids adding, changing or removing the annotations that a kubelet has acted on.
func CheckAnnotationUpdate(errs *check.Errors, p, old *corev1.Pod) {
	for _, key := range sets.List(sets.KeySet(p.Annotations).Union(sets.KeySet(old.Annotations))) {
		value, is := p.Annotations[key]
		oldValue, was := old.Annotations[key]
		if (key == corev1.MirrorPodAnnotationKey || strings.HasPrefix(key, appArmorPrefix)) && (is != was || value != oldValue) {
			errs.Forbidden(field.NewPath("metadata", "annotations").Key(key), "is fixed when the pod is created")
		}
	}
}
