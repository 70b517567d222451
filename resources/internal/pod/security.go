package pod

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
)

// id checks the number of a user or a group, if there is one.
func (v *validator) id(path *field.Path, id *int64) {
	check.Between(v.Errors, path, id, 0, math.MaxInt32)
}

func (v *validator) containerSecurity(path *field.Path, context *corev1.SecurityContext) {
	v.id(path.Child("runAsUser"), context.RunAsUser)
	v.id(path.Child("runAsGroup"), context.RunAsGroup)
	v.seccomp(path.Child("seccompProfile"), context.SeccompProfile)
	v.appArmor(path.Child("appArmorProfile"), context.AppArmorProfile)
	v.windowsOptions(path.Child("windowsOptions"), context.WindowsOptions)
	oneOfIfSet(v.Errors, path.Child("procMount"), context.ProcMount, corev1.DefaultProcMount, corev1.UnmaskedProcMount)
	if orZero(context.ProcMount) == corev1.UnmaskedProcMount && ptr.Deref(v.spec.HostUsers, true) {
		v.Invalid(path.Child("procMount"), corev1.UnmaskedProcMount, "needs hostUsers to be false")
	}
	escalates := orZero(context.Privileged) || slices.Contains(orZero(context.Capabilities).Add, "CAP_SYS_ADMIN")
	if escalates && !ptr.Deref(context.AllowPrivilegeEscalation, true) {
		v.Invalid(path, field.OmitValueType{}, "allowPrivilegeEscalation cannot be false with privileged or CAP_SYS_ADMIN")
	}
}

func (v *validator) podSecurity(path *field.Path) {
	context := orZero(v.spec.SecurityContext)
	v.id(path.Child("runAsUser"), context.RunAsUser)
	v.id(path.Child("runAsGroup"), context.RunAsGroup)
	v.id(path.Child("fsGroup"), context.FSGroup)
	for i := range context.SupplementalGroups {
		v.id(path.Child("supplementalGroups").Index(i), &context.SupplementalGroups[i])
	}
	v.sysctls(path.Child("sysctls"), context.Sysctls)
	v.seccomp(path.Child("seccompProfile"), context.SeccompProfile)
	v.appArmor(path.Child("appArmorProfile"), context.AppArmorProfile)
	v.windowsOptions(path.Child("windowsOptions"), context.WindowsOptions)
	oneOfIfSet(v.Errors, path.Child("fsGroupChangePolicy"), context.FSGroupChangePolicy,
		corev1.FSGroupChangeAlways, corev1.FSGroupChangeOnRootMismatch)
	oneOfIfSet(v.Errors, path.Child("supplementalGroupsPolicy"), context.SupplementalGroupsPolicy,
		corev1.SupplementalGroupsPolicyMerge, corev1.SupplementalGroupsPolicyStrict)
	oneOfIfSet(v.Errors, path.Child("seLinuxChangePolicy"), context.SELinuxChangePolicy, corev1.SELinuxChangePolicyRecursive)
	if v.spec.HostPID && orZero(v.spec.ShareProcessNamespace) {
		// kube-apiserver keeps this field in the security context, and reports it there.
		v.Invalid(path.Child("shareProcessNamespace"), true, "cannot be given together with hostPID")
	}
}

const sysctlWord = `[a-z\d](?:[a-z\d_-]*[a-z\d])?`

var sysctlName = regexp.MustCompile(`^` + sysctlWord + `(?:[./]` + sysctlWord + `)*$`)

func (v *validator) sysctls(list *field.Path, sysctls []corev1.Sysctl) {
	const maxLength = 253
	seen := sets.New[string]()
	for i, sysctl := range sysctls {
		path, name := list.Index(i).Child("name"), sysctl.Name
		switch {
		case !v.NotEmpty(path, name):
		case len(name) > maxLength || !sysctlName.MatchString(name):
			v.Invalid(path, name, fmt.Sprintf("must be lower-case words between dots or slashes, in at most %d characters", maxLength))
		default:
			check.Unique(v.Errors, path, seen, name)
		}
		if dotted := withDots(name); v.spec.HostNetwork && strings.HasPrefix(dotted, "net.") || v.spec.HostIPC && isIPCSysctl(dotted) {
			v.Invalid(path, name, "would change a namespace that the pod shares with the host")
		}
	}
}

// withDots respells a sysctl whose first separator is a slash. In that spelling a dot is part of a word.
func withDots(name string) string {
	if first := strings.IndexAny(name, "./"); first >= 0 && name[first] == '/' {
		return strings.NewReplacer("/", ".", ".", "/").Replace(name)
	}
	return name
}

func isIPCSysctl(name string) bool {
	switch name {
	case "kernel.sem", "kernel.msg", "kernel.msgmax", "kernel.msgmnb", "kernel.msgmni",
		"kernel.shm", "kernel.shmall", "kernel.shmmax", "kernel.shmmni", "kernel.shm_rmid_forced":
		return true
	}
	return strings.HasPrefix(name, "fs.mqueue.")
}

func (v *validator) userNamespace(path *field.Path) {
	const why = "cannot be used when hostUsers is false"
	if ptr.Deref(v.spec.HostUsers, true) {
		return
	}
	// The capitals are kube-apiserver's.
	v.forbid(path, why, []optionalField{{"hostNetwork", v.spec.HostNetwork}, {"HostPID", v.spec.HostPID}, {"HostIPC", v.spec.HostIPC}})
	for at, c := range containers(path, v.spec) {
		if len(c.VolumeDevices) > 0 {
			v.Forbidden(at.Child("volumeDevices"), why)
		}
	}
}
