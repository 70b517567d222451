package pod

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/volume"
)

type warnings []string

func (w *warnings) add(path *field.Path, format string, args ...any) {
	*w = append(*w, path.String()+": "+fmt.Sprintf(format, args...))
}

// warn takes the path of a template, or nil for a Pod.
func warn(root *field.Path, annotations map[string]string, spec *corev1.PodSpec) warnings {
	path := root.Child("spec")
	w := warnings(volume.PodVolumeWarnings(path.Child("volumes"), spec.Volumes))
	w.annotations(root.Child("metadata", "annotations"), annotations, spec)
	w.nodeLabels(path, spec)
	w.selectors(path, spec)
	w.addresses(path, spec)
	w.ports(path, spec)
	for at, c := range containers(path, spec) {
		w.fractionalBytes(at.Child("resources", "limits"), c.Resources.Limits)
		w.fractionalBytes(at.Child("resources", "requests"), c.Resources.Requests)
		w.hiddenVariables(at.Child("env"), c.Env)
	}
	secrets := sets.New[string]()
	for i, secret := range spec.ImagePullSecrets {
		at := path.Child("imagePullSecrets").Index(i).Child("name")
		if secret.Name == "" {
			w.add(at, "is empty")
		}
		if secrets.Has(secret.Name) {
			w.add(at, "%q is listed already", secret.Name)
		}
		secrets.Insert(secret.Name)
	}
	if orZero(spec.TerminationGracePeriodSeconds) < 0 {
		w.add(path.Child("terminationGracePeriodSeconds"), "a negative period counts as 1 second")
	}
	return w
}

func (w *warnings) replaced(path *field.Path, annotations map[string]string, key, by string) {
	if _, ok := annotations[key]; ok {
		w.add(path.Key(key), "the field %s has replaced this annotation", by)
	}
}

func (w *warnings) annotations(path *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	w.replaced(path, annotations, "scheduler.alpha.kubernetes.io/critical-pod", "priorityClassName")
	w.replaced(path, annotations, "security.alpha.kubernetes.io/sysctls", "sysctls")
	w.replaced(path, annotations, "security.alpha.kubernetes.io/unsafe-sysctls", "sysctls")
	if orZero(spec.SecurityContext).SeccompProfile == nil {
		w.replaced(path, annotations, seccompKey, "seccompProfile")
	}
	for _, c := range containers(nil, spec) {
		if orZero(c.SecurityContext).SeccompProfile == nil {
			w.replaced(path, annotations, seccompPrefix+c.Name, "seccompProfile")
		}
	}
}

// appArmorAnnotations is for templates. A Pod hears of them from AdoptAppArmorAnnotations.
func (w *warnings) appArmorAnnotations(path *field.Path, annotations map[string]string, spec *corev1.PodSpec) {
	for _, c := range containers(nil, spec) {
		if orZero(c.SecurityContext).AppArmorProfile == nil && orZero(spec.SecurityContext).AppArmorProfile == nil {
			w.replaced(path, annotations, appArmorPrefix+c.Name, "appArmorProfile")
		}
	}
}

func (w *warnings) nodeLabel(path *field.Path, key string) {
	*w = append(*w, check.NodeLabelWarnings(path, key)...)
}

func (w *warnings) nodeLabels(path *field.Path, spec *corev1.PodSpec) {
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		w.nodeLabel(path.Child("nodeSelector").Key(key), key)
	}
	for i, constraint := range spec.TopologySpreadConstraints {
		w.nodeLabel(path.Child("topologySpreadConstraints").Index(i).Child("topologyKey"), constraint.TopologyKey)
	}
	path = path.Child("affinity", "nodeAffinity")
	for i, term := range requiredNodeTerms(spec) {
		w.nodeTerm(path.Child(required, "nodeSelectorTerms").Index(i), term)
	}
	for i, term := range nodeAffinity(spec).PreferredDuringSchedulingIgnoredDuringExecution {
		w.nodeTerm(path.Child(preferred).Index(i).Child("preference"), term.Preference)
	}
}

func (w *warnings) nodeTerm(path *field.Path, term corev1.NodeSelectorTerm) {
	for i, rule := range term.MatchExpressions {
		at := path.Child("matchExpressions").Index(i)
		w.nodeLabel(at.Child("key"), rule.Key)
		for j, value := range rule.Values {
			for _, problem := range content.IsLabelValue(value) {
				w.add(at.Child("values").Index(j), "no label has this value: %s", problem)
			}
		}
	}
}

func (w *warnings) selectors(path *field.Path, spec *corev1.PodSpec) {
	const absent = "is absent, and so matches no pod"
	for i, constraint := range spec.TopologySpreadConstraints {
		if constraint.LabelSelector == nil {
			w.add(path.Child("topologySpreadConstraints").Index(i).Child("labelSelector"), absent)
		}
	}
	for _, term := range podTerms(path.Child("affinity"), spec) {
		if term.LabelSelector == nil {
			w.add(term.path.Child("labelSelector"), absent)
		}
	}
}

func (w *warnings) addresses(path *field.Path, spec *corev1.PodSpec) {
	for i, server := range orZero(spec.DNSConfig).Nameservers {
		*w = append(*w, check.IPWarnings(path.Child("dnsConfig", "nameservers").Index(i), server)...)
	}
	seen := sets.New[string]()
	for i, alias := range spec.HostAliases {
		at := path.Child("hostAliases").Index(i).Child("ip")
		*w = append(*w, check.IPWarnings(at, alias.IP)...)
		if seen.Has(alias.IP) {
			w.add(at, "%q is listed already", alias.IP)
		}
		seen.Insert(alias.IP)
	}
}

func (w *warnings) ports(path *field.Path, spec *corev1.PodSpec) {
	// Each port is compared with only so many earlier ones of its number, to bound the work and the warnings.
	const maxCompared = 8
	type portAtPath struct {
		corev1.ContainerPort
		path *field.Path
	}
	byNumber, byName := map[corev1.ContainerPort][]portAtPath{}, map[string]*field.Path{}
	for at, c := range containers(path, spec) {
		for i, port := range c.Ports {
			at := at.Child("ports").Index(i)
			if port.HostIP != "" && port.HostPort == 0 {
				w.add(at, "hostIP does nothing without a hostPort")
			}
			number := corev1.ContainerPort{ContainerPort: port.ContainerPort, Protocol: port.Protocol}
			for _, other := range byNumber[number] {
				if overlap(port, other.ContainerPort) {
					w.add(at, "overlaps %s", other.path)
				}
			}
			if len(byNumber[number]) < maxCompared {
				byNumber[number] = append(byNumber[number], portAtPath{port, at})
			}
			if first := byName[port.Name]; first != nil {
				w.add(at, "the name %q stands for %s already", port.Name, first)
			} else if port.Name != "" {
				byName[port.Name] = at
			}
		}
	}
}

// overlap reports whether two entries for one container port fail to give it distinct places on the host.
func overlap(a, b corev1.ContainerPort) bool {
	return a.HostPort == 0 || b.HostPort == 0 || a.HostPort == b.HostPort && (a.HostIP == b.HostIP || a.HostIP == "" || b.HostIP == "")
}

func (w *warnings) fractionalBytes(path *field.Path, amounts corev1.ResourceList) {
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		if amount := amounts[name]; amount.MilliValue()%1000 != 0 {
			w.add(path.Key(string(name)), "%s is not a whole number of bytes", &amount)
		}
	}
}

// hiddenVariables spares a repeat that builds on the earlier value, as PATH=$(PATH):/opt does.
func (w *warnings) hiddenVariables(path *field.Path, variables []corev1.EnvVar) {
	seen := sets.New[string]()
	for i, variable := range variables {
		earlier := "$(" + variable.Name + ")"
		if seen.Has(variable.Name) && (variable.Value == earlier || !strings.Contains(variable.Value, earlier)) {
			w.add(path.Index(i), "repeats the name %q, and an apply may keep only one of the two", variable.Name)
		}
		seen.Insert(variable.Name)
	}
}
