package volume

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/downward"
)

// The sources here are directories of files that the kubelet writes.

func defaultFiles(s *corev1.VolumeSource) {
	const mode, tokenSeconds = 0o644, 3600
	if s.Secret != nil {
		define.OrPointer(&s.Secret.DefaultMode, mode)
	}
	if s.ConfigMap != nil {
		define.OrPointer(&s.ConfigMap.DefaultMode, mode)
	}
	if s.DownwardAPI != nil {
		define.OrPointer(&s.DownwardAPI.DefaultMode, mode)
		defaultDownwardFiles(s.DownwardAPI.Items)
	}
	if s.Projected == nil {
		return
	}
	define.OrPointer(&s.Projected.DefaultMode, mode)
	for _, projection := range s.Projected.Sources {
		if projection.DownwardAPI != nil {
			defaultDownwardFiles(projection.DownwardAPI.Items)
		}
		if projection.ServiceAccountToken != nil {
			define.OrPointer(&projection.ServiceAccountToken.ExpirationSeconds, tokenSeconds)
		}
	}
}

func defaultDownwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		if file.FieldRef != nil {
			define.OrValue(&file.FieldRef.APIVersion, "v1")
		}
	}
}

func checkSecret(errs *check.Errors, path *field.Path, s *corev1.SecretVolumeSource) {
	errs.NotEmpty(path.Child("secretName"), s.SecretName)
	checkPermissions(errs, path.Child("defaultMode"), s.DefaultMode)
	checkKeyFiles(errs, path, s.Items)
}

func checkConfigMap(errs *check.Errors, path *field.Path, s *corev1.ConfigMapVolumeSource) {
	errs.NotEmpty(path.Child("name"), s.Name)
	checkPermissions(errs, path.Child("defaultMode"), s.DefaultMode)
	checkKeyFiles(errs, path, s.Items)
}

func checkDownwardAPI(errs *check.Errors, path *field.Path, s *corev1.DownwardAPIVolumeSource) {
	checkPermissions(errs, path.Child("defaultMode"), s.DefaultMode)
	checkDownwardFiles(errs, path, s.Items)
}

func checkProjected(errs *check.Errors, path *field.Path, s *corev1.ProjectedVolumeSource) {
	checkPermissions(errs, path.Child("defaultMode"), s.DefaultMode)
	taken := sets.New[string]()
	for i, projection := range s.Sources {
		checkProjection(errs, path, i, projection)
		for _, name := range listedFiles(projection) {
			if name != "" && taken.Has(name) {
				errs.Invalid(path, name, "two files have this path")
			}
			taken.Insert(name)
		}
	}
}

func checkProjection(errs *check.Errors, projected *field.Path, index int, p corev1.VolumeProjection) {
	path, sources := projected.Child("sources").Index(index), 0
	if p.Secret != nil {
		sources++
		errs.NotEmpty(path.Child("secret", "name"), p.Secret.Name)
		checkKeyFiles(errs, path.Child("secret"), p.Secret.Items)
	}
	if p.ConfigMap != nil {
		sources++
		errs.NotEmpty(path.Child("configMap", "name"), p.ConfigMap.Name)
		checkKeyFiles(errs, path.Child("configMap"), p.ConfigMap.Items)
	}
	if p.DownwardAPI != nil {
		sources++
		checkDownwardFiles(errs, path.Child("downwardAPI"), p.DownwardAPI.Items)
	}
	if token := p.ServiceAccountToken; token != nil {
		sources++
		CheckTokenLifetime(errs, path.Child("serviceAccountToken", "expirationSeconds"), token.ExpirationSeconds)
		checkFileName(errs, projected.Child("path"), token.Path)
	}
	if sources > 1 {
		errs.Forbidden(path, "a projection has only one source")
	}
}

// CheckTokenLifetime validates the seconds for which a volume asks for a service account's token, if it names any.
func CheckTokenLifetime(errs *check.Errors, path *field.Path, seconds *int64) {
	check.Between(errs, path, seconds, 10*60, 1<<32)
}

func checkKeyFiles(errs *check.Errors, source *field.Path, files []corev1.KeyToPath) {
	for i, file := range files {
		at := source.Child("items").Index(i)
		errs.NotEmpty(at.Child("key"), file.Key)
		checkFileName(errs, at.Child("path"), file.Path)
		checkPermissions(errs, at.Child("mode"), file.Mode)
	}
}

// checkDownwardFiles reports at the source, without an index, as Kubernetes does.
func checkDownwardFiles(errs *check.Errors, source *field.Path, files []corev1.DownwardAPIVolumeFile) {
	const rule = "a file has either a fieldRef or a resourceFieldRef"
	for _, file := range files {
		checkFileName(errs, source.Child("path"), file.Path)
		checkPermissions(errs, source.Child("mode"), file.Mode)
		switch {
		case file.FieldRef != nil:
			downward.CheckFieldInFile(errs, source.Child("fieldRef"), file.FieldRef)
			if file.ResourceFieldRef != nil {
				errs.Invalid(source, file.Path, rule)
			}
		case file.ResourceFieldRef != nil:
			downward.CheckResourceInFile(errs, source.Child("resourceFieldRef"), file.ResourceFieldRef)
		default:
			errs.Required(source, rule)
		}
	}
}

func checkPermissions(errs *check.Errors, path *field.Path, mode *int32) {
	check.Between(errs, path, mode, 0, 0o777)
}

func checkFileName(errs *check.Errors, path *field.Path, name string) {
	errs.NotEmpty(path, name)
	checkRelativePath(errs, path, name)
	if strings.HasPrefix(name, "..") && !strings.HasPrefix(name, "../") {
		errs.Invalid(path, name, "must not start with '..', which the kubelet keeps for its own files")
	}
}

// listedFiles returns the paths in the items of a projection.
func listedFiles(p corev1.VolumeProjection) (names []string) {
	if p.Secret != nil {
		names = append(names, keyFileNames(p.Secret.Items)...)
	}
	if p.ConfigMap != nil {
		names = append(names, keyFileNames(p.ConfigMap.Items)...)
	}
	if p.DownwardAPI != nil {
		names = append(names, downwardFileNames(p.DownwardAPI.Items)...)
	}
	return names
}

func keyFileNames(files []corev1.KeyToPath) (names []string) {
	for _, file := range files {
		names = append(names, file.Path)
	}
	return names
}

func downwardFileNames(files []corev1.DownwardAPIVolumeFile) (names []string) {
	for _, file := range files {
		names = append(names, file.Path)
	}
	return names
}
