package pod

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// containers yields the init, regular and ephemeral containers of the spec at a path, each with its own path.
func containers(path *field.Path, spec *corev1.PodSpec) iter.Seq2[*field.Path, *corev1.Container] {
	return func(yield func(*field.Path, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(path.Child("initContainers").Index(i), &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(path.Child("containers").Index(i), &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(path.Child("ephemeralContainers").Index(i), asContainer(&spec.EphemeralContainers[i])) {
				return
			}
		}
	}
}

// initAndRegularContainers yields all but the ephemeral containers.
func initAndRegularContainers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func asContainer(c *corev1.EphemeralContainer) *corev1.Container {
	return (*corev1.Container)(&c.EphemeralContainerCommon)
}

// IsSidecar reports whether an init container keeps running beside the regular ones.
func IsSidecar(c *corev1.Container) bool {
	return orZero(c.RestartPolicy) == corev1.ContainerRestartPolicyAlways
}

// orZero reads an optional field.
func orZero[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

// optionalField says whether a field is set.
type optionalField struct {
	name  string
	isSet bool
}

// namesOfSet returns the names of the fields that are set.
func namesOfSet(fields []optionalField) (names []string) {
	for _, f := range fields {
		if f.isSet {
			names = append(names, f.name)
		}
	}
	return names
}

func (v *validator) forbid(path *field.Path, why string, fields []optionalField) {
	for _, name := range namesOfSet(fields) {
		v.Forbidden(path.Child(name), why)
	}
}

func (v *validator) containers(path *field.Path) {
	if len(v.spec.Containers) == 0 {
		v.Required(path.Child("containers"), "a pod needs a container")
	}
	names := sets.New[string]()
	hostPorts := sets.New[string]()
	for i := range v.spec.Containers {
		c, at := &v.spec.Containers[i], path.Child("containers").Index(i)
		v.container(at, c)
		check.Unique(v.Errors, at.Child("name"), names, c.Name)
		v.hostPorts(at, c, hostPorts)
		v.hostNetworkPorts(at, c)
		v.probesAndHooks(at, c)
	}
	for i := range v.spec.InitContainers {
		v.initContainer(path.Child("initContainers"), i, names)
	}
	targets := names.Clone()
	for i := range v.spec.EphemeralContainers {
		c, at := &v.spec.EphemeralContainers[i], path.Child("ephemeralContainers").Index(i)
		v.ephemeralContainer(at, asContainer(c))
		check.Unique(v.Errors, at.Child("name"), names, c.Name)
		if target := c.TargetContainerName; target != "" && !targets.Has(target) {
			v.Add(field.NotFound(at.Child("targetContainerName"), target))
		}
	}
}

func (v *validator) initContainer(list *field.Path, i int, names sets.Set[string]) {
	c, path := &v.spec.InitContainers[i], list.Index(i)
	v.container(path, c)
	if c.Name != "" || names.Has("") {
		check.Unique(v.Errors, path.Child("name"), names, c.Name)
	}
	// Init containers take turns, so each has the host's ports to itself. kube-apiserver reports a clash at the first.
	v.hostPorts(list.Index(0), c, sets.New[string]())
	if IsSidecar(c) {
		v.probesAndHooks(path, c)
	} else {
		v.forbid(path, "an init container can have this only with restartPolicy Always", probesAndHooksOf(c))
	}
}

func (v *validator) ephemeralContainer(path *field.Path, c *corev1.Container) {
	const why = "an ephemeral container cannot have this"
	v.container(path, c)
	checkUnpadded(v.Errors, path.Child("image"), c.Image)
	v.forbid(path, why, append(probesAndHooksOf(c), []optionalField{
		{"ports", c.Ports != nil},
		{"resources", c.Resources.Limits != nil || c.Resources.Requests != nil || c.Resources.Claims != nil},
		{"resizePolicy", c.ResizePolicy != nil},
	}...))
	for i, mount := range c.VolumeMounts {
		v.forbid(path.Child("volumeMounts").Index(i), why, []optionalField{
			{"subPath", mount.SubPath != ""}, {"subPathExpr", mount.SubPathExpr != ""},
		})
	}
}

// container checks what all three kinds of container have in common.
func (v *validator) container(path *field.Path, c *corev1.Container) {
	if v.NotEmpty(path.Child("name"), c.Name) {
		v.DNSLabel(path.Child("name"), c.Name)
	}
	v.NotEmpty(path.Child("image"), c.Image)
	check.OneOf(v.Errors, path.Child("imagePullPolicy"), c.ImagePullPolicy, corev1.PullAlways, corev1.PullIfNotPresent, corev1.PullNever)
	check.OneOf(v.Errors, path.Child("terminationMessagePolicy"), c.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	v.ports(path.Child("ports"), c.Ports)
	v.env(path.Child("env"), c.Env)
	v.envFrom(path.Child("envFrom"), c.EnvFrom)
	v.storage(path, c)
	v.requirements(path.Child("resources"), &c.Resources, v.containerResourceName)
	v.resizePolicy(path.Child("resizePolicy"), c.ResizePolicy)
	if c.SecurityContext != nil {
		v.containerSecurity(path.Child("securityContext"), c.SecurityContext)
	}
}
