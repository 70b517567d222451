package pod

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func isWindows(spec *corev1.PodSpec) bool { return orZero(spec.OS).Name == corev1.Windows }

// operatingSystem forbids what the pod's system, if it names one, does not have.
func (v *validator) operatingSystem(path *field.Path) {
	spec := v.spec
	if spec.OS == nil || !v.NotEmpty(path.Child("os", "name"), string(spec.OS.Name)) {
		return
	}
	check.OneOf(v.Errors, path.Child("os"), spec.OS.Name, corev1.Linux, corev1.Windows)
	why, shared := "a pod for "+string(spec.OS.Name)+" cannot have this", orZero(spec.SecurityContext)
	switch spec.OS.Name {
	case corev1.Linux:
		v.forbid(path.Child("securityContext"), why, []optionalField{{"windowsOptions", shared.WindowsOptions != nil}})
		for at, c := range containers(path, spec) {
			v.forbid(at.Child("securityContext"), why, []optionalField{{"windowsOptions", orZero(c.SecurityContext).WindowsOptions != nil}})
		}
	case corev1.Windows:
		v.forbid(path, why, []optionalField{
			{"hostUsers", spec.HostUsers != nil}, {"hostPID", spec.HostPID}, {"hostIPC", spec.HostIPC},
			{"shareProcessNamespace", spec.ShareProcessNamespace != nil},
		})
		v.forbid(path.Child("securityContext"), why, linuxPodSettings(&shared))
		for at, c := range containers(path, spec) {
			v.forbid(at.Child("securityContext"), why, linuxContainerSettings(orZero(c.SecurityContext)))
		}
	}
}

func linuxPodSettings(context *corev1.PodSecurityContext) []optionalField {
	return []optionalField{
		{"appArmorProfile", context.AppArmorProfile != nil},
		{"fsGroup", context.FSGroup != nil},
		{"fsGroupChangePolicy", context.FSGroupChangePolicy != nil},
		{"runAsGroup", context.RunAsGroup != nil},
		{"runAsUser", context.RunAsUser != nil},
		{"seLinuxChangePolicy", context.SELinuxChangePolicy != nil},
		{"seLinuxOptions", context.SELinuxOptions != nil},
		{"seccompProfile", context.SeccompProfile != nil},
		{"supplementalGroups", context.SupplementalGroups != nil},
		{"supplementalGroupsPolicy", context.SupplementalGroupsPolicy != nil},
		{"sysctls", len(context.Sysctls) > 0},
	}
}

func linuxContainerSettings(context corev1.SecurityContext) []optionalField {
	return []optionalField{
		{"allowPrivilegeEscalation", context.AllowPrivilegeEscalation != nil},
		{"appArmorProfile", context.AppArmorProfile != nil},
		{"capabilities", context.Capabilities != nil},
		{"privileged", context.Privileged != nil},
		{"procMount", context.ProcMount != nil},
		{"readOnlyRootFilesystem", context.ReadOnlyRootFilesystem != nil},
		{"runAsGroup", context.RunAsGroup != nil},
		{"runAsUser", context.RunAsUser != nil},
		{"seLinuxOptions", context.SELinuxOptions != nil},
		{"seccompProfile", context.SeccompProfile != nil},
	}
}

// hostProcesses lets a Windows pod run all of its containers directly on the host, or none.
func (v *validator) hostProcesses(path *field.Path) {
	shared := orZero(orZero(v.spec.SecurityContext).WindowsOptions).HostProcess
	var onHost, isolated bool
	for at, c := range containers(path, v.spec) {
		own := orZero(orZero(c.SecurityContext).WindowsOptions).HostProcess
		if own != nil && shared != nil && *own != *shared {
			v.Invalid(at.Child("securityContext", "windowsOptions", "hostProcess"), *own, "differs from the pod's")
		}
		if orZero(cmp.Or(own, shared)) {
			onHost = true
		} else {
			isolated = true
		}
	}
	if onHost && isolated {
		v.Invalid(path, field.OmitValueType{}, "either all containers are host processes or none is")
	}
	if onHost && !v.spec.HostNetwork {
		v.Invalid(path.Child("hostNetwork"), false, "must be true for host processes")
	}
}

func (v *validator) windowsOptions(path *field.Path, options *corev1.WindowsSecurityContextOptions) {
	const maxCredentials = 64 << 10
	if options == nil {
		return
	}
	v.nameIfSet(path.Child("gmsaCredentialSpecName"), options.GMSACredentialSpecName)
	if text := options.GMSACredentialSpec; text != nil && (*text == "" || len(*text) > maxCredentials) {
		v.Invalid(path.Child("gmsaCredentialSpec"), field.OmitValueType{}, "must have from 1 byte to 64 KiB")
	}
	if name := options.RunAsUserName; name != nil && !isWindowsAccount(*name) {
		v.Invalid(path.Child("runAsUserName"), *name, `must be a Windows account, as USER or DOMAIN\USER`)
	}
}

func isWindowsAccount(account string) bool {
	const maxUser = 104
	domain, user, qualified := strings.Cut(account, `\`)
	if !qualified {
		user = account
	}
	isControl := func(r rune) bool { return r < ' ' || r == '\x7f' }
	return (!qualified || isWindowsDomain(domain)) && len(user) <= maxUser && strings.Trim(user, ". ") != "" &&
		!strings.ContainsAny(user, `"*+,/:;<=>?@[\]|`) && !strings.ContainsFunc(account, isControl)
}

var hostName = regexp.MustCompile(`^` + hostLabel + `$`)

// isWindowsDomain accepts a NetBIOS name or a DNS name in either case.
func isWindowsDomain(domain string) bool {
	const maxNetBIOS, maxDNS = 15, 255
	if domain != "" && domain[0] != '.' && utf8.RuneCountInString(domain) <= maxNetBIOS && !strings.ContainsAny(domain, `"*/:<>?|`) {
		return true
	}
	return len(domain) <= maxDNS && !slices.ContainsFunc(strings.Split(domain, "."), func(label string) bool {
		return len(label) > content.DNS1123LabelMaxLength || !hostName.MatchString(label)
	})
}
