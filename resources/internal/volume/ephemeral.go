package volume

import (
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func checkClaimName(errs *check.Errors, path *field.Path, s *corev1.PersistentVolumeClaimVolumeSource) {
	errs.NotEmpty(path.Child("claimName"), s.ClaimName)
}

func checkEphemeral(errs *check.Errors, path *field.Path, s *corev1.EphemeralVolumeSource) {
	path, template := path.Child("volumeClaimTemplate"), s.VolumeClaimTemplate
	if template == nil {
		errs.Required(path, "")
		return
	}
	for member, value := range reflect.ValueOf(template.ObjectMeta).Fields() {
		if name := strings.ToLower(member.Name[:1]) + member.Name[1:]; name != "labels" && name != "annotations" && !value.IsZero() {
			errs.Forbidden(path.Child("metadata", name), "a claim template has only labels and annotations")
		}
	}
	errs.Labels(path.Child("metadata", "labels"), template.Labels)
	errs.Annotations(path.Child("metadata", "annotations"), template.Annotations)
	CheckClaimSpec(errs, path.Child("spec"), &template.Spec)
}

// ephemeralClaimName is the name of the claim that a controller makes for an ephemeral volume.
func ephemeralClaimName(podName string, v *corev1.Volume) string { return podName + "-" + v.Name }

func checkEphemeralClaimsUnshared(errs *check.Errors, path *field.Path, volumes []corev1.Volume, podName string) {
	ephemeral := sets.New[string]()
	for i := range volumes {
		if volumes[i].Ephemeral != nil {
			ephemeral.Insert(ephemeralClaimName(podName, &volumes[i]))
		}
	}
	for i := range volumes {
		if claim := volumes[i].PersistentVolumeClaim; claim != nil && ephemeral.Has(claim.ClaimName) {
			errs.Invalid(path.Index(i).Child("persistentVolumeClaim", "claimName"),
				claim.ClaimName, "belongs to one of the pod's ephemeral volumes")
		}
	}
}
