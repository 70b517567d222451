package pod

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// The types of profile, which seccomp and AppArmor spell alike.
const (
	localhost      = "Localhost"
	runtimeDefault = "RuntimeDefault"
	unconfined     = "Unconfined"
)

// profile is a seccomp or AppArmor profile, from a field or from the annotation that came before the field.
type profile struct {
	kind string
	// name is that of a Localhost profile.
	name *string
}

func seccompProfile(p *corev1.SeccompProfile) *profile {
	if p == nil {
		return nil
	}
	return &profile{string(p.Type), p.LocalhostProfile}
}

func appArmorProfile(p *corev1.AppArmorProfile) *profile {
	if p == nil {
		return nil
	}
	return &profile{string(p.Type), p.LocalhostProfile}
}

// parseProfile reads an annotation. The kind is empty if it names no profile.
func parseProfile(annotation string) profile {
	switch name, local := strings.CutPrefix(annotation, "localhost/"); {
	case local:
		return profile{localhost, &name}
	case annotation == "runtime/default":
		return profile{kind: runtimeDefault}
	case annotation == "unconfined":
		return profile{kind: unconfined}
	}
	return profile{}
}

func parseSeccompProfile(annotation string) profile {
	if annotation == "docker/default" {
		return profile{kind: runtimeDefault}
	}
	return parseProfile(annotation)
}

func (p profile) isKnown() bool {
	return p.kind == localhost || p.kind == runtimeDefault || p.kind == unconfined
}

// profile checks what both sorts have in common, and reports whether there is the name of a local one to check.
func (v *validator) profile(path *field.Path, p *profile) bool {
	if p == nil {
		return false
	}
	requireOneOf(v.Errors, path.Child("type"), p.kind, localhost, runtimeDefault, unconfined)
	if p.kind == localhost && p.name == nil {
		v.Required(path.Child("localhostProfile"), "type Localhost needs it")
	} else if p.kind != localhost && p.name != nil {
		v.Invalid(path.Child("localhostProfile"), *p.name, "is for type Localhost only")
	}
	return p.kind == localhost && p.name != nil
}

func (v *validator) seccomp(path *field.Path, p *corev1.SeccompProfile) {
	if v.profile(path, seccompProfile(p)) {
		checkRelativePath(v.Errors, path.Child("localhostProfile"), *p.LocalhostProfile)
	}
}

func (v *validator) appArmor(path *field.Path, given *corev1.AppArmorProfile) {
	p := appArmorProfile(given)
	if p != nil && !p.isKnown() {
		p.name = nil // the type is fault enough
	}
	if v.profile(path, p) {
		checkAppArmorName(v.Errors, path.Child("localhostProfile"), *p.name)
	}
}

func checkAppArmorName(errs *check.Errors, path *field.Path, name string) {
	const maxLength = 4095
	errs.NotEmpty(path, name)
	checkUnpadded(errs, path, name)
	if len(name) > maxLength {
		errs.Add(field.TooLong(path, name, maxLength))
	}
}

// AdoptAppArmorAnnotations gives a new Pod's container the profile that its annotation names,
// unless it has one or inherits the same. It warns of the annotations that no field stood for.
func AdoptAppArmorAnnotations(spec *corev1.PodSpec, annotations map[string]string) []string {
	if isWindows(spec) {
		return nil
	}
	var w warnings
	for _, c := range containers(nil, spec) {
		annotation, annotated := annotations[appArmorPrefix+c.Name]
		if !annotated || orZero(c.SecurityContext).AppArmorProfile != nil {
			continue
		}
		if named := appArmorField(parseProfile(annotation)); named != nil {
			if equality.Semantic.DeepEqual(named, orZero(spec.SecurityContext).AppArmorProfile) {
				continue
			}
			define.OrPointer(&c.SecurityContext, corev1.SecurityContext{})
			c.SecurityContext.AppArmorProfile = named
		}
		w.replaced(field.NewPath("metadata", "annotations"), annotations, appArmorPrefix+c.Name, "appArmorProfile")
	}
	return w
}

// appArmorField returns nil for a profile that only an annotation can name.
func appArmorField(p profile) *corev1.AppArmorProfile {
	var faults check.Errors
	if p.name != nil {
		checkAppArmorName(&faults, nil, *p.name)
	}
	if !p.isKnown() || len(faults) > 0 {
		return nil
	}
	return &corev1.AppArmorProfile{Type: corev1.AppArmorProfileType(p.kind), LocalhostProfile: p.name}
}

// checkProfilesAgree forbids a field that says one thing where an annotation says another.
func checkProfilesAgree(errs *check.Errors, path *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	const why = "differs from the annotation that sets the same profile"
	compare := func(path *field.Path, given *profile, key string, parse func(string) profile) {
		annotation, annotated := annotations[key]
		if !annotated || given == nil || !given.isKnown() {
			return
		}
		if other := parse(annotation); other.kind != given.kind {
			errs.Forbidden(path.Child("type"), why)
		} else if given.kind == localhost && !ptr.Equal(given.name, other.name) {
			errs.Forbidden(path.Child("localhostProfile"), why)
		}
	}
	shared := orZero(spec.SecurityContext)
	compare(path.Child("securityContext", "seccompProfile"), seccompProfile(shared.SeccompProfile), seccompKey, parseSeccompProfile)
	for at, c := range containers(path, spec) {
		own := orZero(c.SecurityContext)
		compare(at.Child("securityContext", "seccompProfile"),
			seccompProfile(own.SeccompProfile), seccompPrefix+c.Name, parseSeccompProfile)
		if !isWindows(spec) {
			effective := appArmorProfile(cmp.Or(own.AppArmorProfile, shared.AppArmorProfile))
			compare(at.Child("securityContext", "appArmorProfile"), effective, appArmorPrefix+c.Name, parseProfile)
		}
	}
}
