package volume

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// The sources here name a driver that is installed apart from Kubernetes.

// CheckDriverName validates the name of a CSI driver.
func CheckDriverName(errs *check.Errors, path *field.Path, name string) {
	const maxLength = 63
	if errs.NotEmpty(path, name) && len(name) > maxLength {
		errs.Add(field.TooLong(path, name, maxLength))
	}
	errs.Invalid(path, name, validation.IsDNS1123Subdomain(strings.ToLower(name))...)
}

func checkCSI(errs *check.Errors, path *field.Path, s *corev1.CSIVolumeSource) {
	CheckDriverName(errs, path.Child("driver"), s.Driver)
	if secret := s.NodePublishSecretRef; secret != nil && errs.NotEmpty(path.Child("nodePublishSecretRef", "name"), secret.Name) {
		errs.DNSSubdomain(path.Child("name"), secret.Name)
	}
}

func checkPersistentCSI(errs *check.Errors, path *field.Path, s *corev1.CSIPersistentVolumeSource) {
	CheckDriverName(errs, path.Child("driver"), s.Driver)
	errs.NotEmpty(path.Child("volumeHandle"), s.VolumeHandle)
	// Kubernetes takes any nodeStageSecretRef.
	checkDriverSecret(errs, path.Child("controllerPublishSecretRef"), s.ControllerPublishSecretRef)
	checkDriverSecret(errs, path.Child("controllerExpandSecretRef"), s.ControllerExpandSecretRef)
	checkDriverSecret(errs, path.Child("nodePublishSecretRef"), s.NodePublishSecretRef)
	checkDriverSecret(errs, path.Child("nodeExpandSecretRef"), s.NodeExpandSecretRef)
}

func checkDriverSecret(errs *check.Errors, path *field.Path, secret *corev1.SecretReference) {
	if secret == nil {
		return
	}
	if errs.NotEmpty(path.Child("name"), secret.Name) {
		errs.DNSSubdomain(path.Child("name"), secret.Name)
	}
	if errs.NotEmpty(path.Child("namespace"), secret.Namespace) {
		errs.DNSLabel(path.Child("namespace"), secret.Namespace)
	}
}

func checkFlex(errs *check.Errors, path *field.Path, s *corev1.FlexVolumeSource) {
	errs.NotEmpty(path.Child("driver"), s.Driver)
	for _, key := range slices.Sorted(maps.Keys(s.Options)) {
		domain, _, _ := strings.Cut("."+strings.ToLower(key), "/")
		if strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			errs.Invalid(path.Child("options").Key(key), key, "is in a domain that Kubernetes reserves")
		}
	}
}

func checkPersistentFlex(errs *check.Errors, path *field.Path, s *corev1.FlexPersistentVolumeSource) {
	checkFlex(errs, path, &corev1.FlexVolumeSource{Driver: s.Driver, Options: s.Options})
}
