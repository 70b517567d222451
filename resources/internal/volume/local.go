package volume

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// The sources here are directories on the node.

func checkEmptyDir(errs *check.Errors, path *field.Path, s *corev1.EmptyDirVolumeSource) {
	if s.SizeLimit != nil && s.SizeLimit.Sign() < 0 {
		errs.Forbidden(path.Child("sizeLimit"), "must not be negative")
	}
}

func defaultHostPath(s *corev1.HostPathVolumeSource) {
	if s != nil {
		define.OrPointer(&s.Type, corev1.HostPathUnset)
	}
}

func checkHostPath(errs *check.Errors, path *field.Path, s *corev1.HostPathVolumeSource) {
	if !errs.NotEmpty(path.Child("path"), s.Path) {
		return
	}
	checkNoParentSegment(errs, path.Child("path"), s.Path)
	check.OneOf(errs, path.Child("type"), ptr.Deref(s.Type, corev1.HostPathUnset), corev1.HostPathUnset,
		corev1.HostPathBlockDev, corev1.HostPathCharDev, corev1.HostPathDirectory, corev1.HostPathDirectoryOrCreate,
		corev1.HostPathFile, corev1.HostPathFileOrCreate, corev1.HostPathSocket)
}

func checkLocal(errs *check.Errors, path *field.Path, s *corev1.LocalVolumeSource) {
	errs.NotEmpty(path.Child("path"), s.Path)
	checkNoParentSegment(errs, path.Child("path"), s.Path)
}

func checkGitRepo(errs *check.Errors, path *field.Path, s *corev1.GitRepoVolumeSource) {
	errs.NotEmpty(path.Child("repository"), s.Repository)
	checkRelativePath(errs, path.Child("directory"), s.Directory)
}

func checkNoParentSegment(errs *check.Errors, path *field.Path, name string) {
	if strings.Contains("/"+name+"/", "/../") {
		errs.Invalid(path, name, "must not have a '..' in it")
	}
}

func checkRelativePath(errs *check.Errors, path *field.Path, name string) {
	if strings.HasPrefix(name, "/") {
		errs.Invalid(path, name, "must be relative")
	}
	checkNoParentSegment(errs, path, name)
}
