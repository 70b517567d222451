package nodes

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/quantity"
)

// Nodes defines Node.
func Nodes() *define.Erased {
	type T = *corev1.Node
	return define.Resource[T]{
		Traits:        define.Traits{GroupVersion: corev1.SchemeGroupVersion, Kind: "Node", Plural: "nodes", ShortNames: []string{"no"}},
		Default:       defaultNode,
		PrepareCreate: dropKubeletConfig,
		Validate:      validateNode,
		Warn:          nodeWarnings,
		Update: define.Update[T]{
			ResetFields: []string{"status"},
			Prepare:     func(n, _ T) { dropKubeletConfig(n) },
			Validate:    validateNodeUpdate,
		},
		Subresources: []define.Subresource[T]{
			{Name: "status", Update: define.Update[T]{
				ResetFields: []string{"spec"},
				Prepare:     func(n, _ T) { dropKubeletConfig(n) },
				Validate:    validateNodeUpdate,
			}},
		},
		Fields: func(n T) map[string]string {
			return map[string]string{"spec.unschedulable": strconv.FormatBool(n.Spec.Unschedulable)}
		},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Status", "Whether the node is ready and takes pods.", nodeStatus),
			define.NewColumn("Roles", "The roles that its labels give it.", nodeRoles),
			define.AgeColumn[T](),
			define.NewColumn("Version", "The version of its kubelet.", func(n T) string { return n.Status.NodeInfo.KubeletVersion }),
			addressColumn("Internal-IP", corev1.NodeInternalIP),
			addressColumn("External-IP", corev1.NodeExternalIP),
			infoColumn("OS-Image", "Its operating system.", func(i *corev1.NodeSystemInfo) string { return i.OSImage }),
			infoColumn("Kernel-Version", "Its kernel.", func(i *corev1.NodeSystemInfo) string { return i.KernelVersion }),
			infoColumn("Container-Runtime", "Its container runtime.", func(i *corev1.NodeSystemInfo) string {
				return i.ContainerRuntimeVersion
			}),
		},
	}.Erase()
}

// Minions is the name that nodes had at first.
func Minions() *define.ErasedEquivalent {
	return define.Equivalent[*corev1.Node, *corev1.Node]{GroupVersion: corev1.SchemeGroupVersion, Plural: "minions", Unlisted: true}.Erase()
}

func defaultNode(n *corev1.Node) {
	quantity.RoundToMilli(n.Status.Capacity)
	quantity.RoundToMilli(n.Status.Allocatable)
	if len(n.Status.Allocatable) == 0 {
		n.Status.Allocatable = maps.Clone(n.Status.Capacity)
	}
	// podCIDR is the older spelling of podCIDRs[0], and wins when the two disagree.
	switch spec := &n.Spec; {
	case spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR):
		spec.PodCIDRs = []string{spec.PodCIDR}
	case len(spec.PodCIDRs) > 0:
		spec.PodCIDR = spec.PodCIDRs[0]
	}
}

// dropKubeletConfig clears the fields of a feature that Kubernetes has removed.
func dropKubeletConfig(n *corev1.Node) {
	n.Spec.ConfigSource, n.Status.Config = nil, nil //nolint:staticcheck // deprecated, hence dropped
}

func nodeStatus(n *corev1.Node) string {
	status := "Unknown"
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status = "NotReady"
			if condition.Status == corev1.ConditionTrue {
				status = "Ready"
			}
		}
	}
	if n.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeRoles(n *corev1.Node) string {
	var roles []string
	for key, value := range n.Labels {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok {
			roles = append(roles, role)
		} else if key == "kubernetes.io/role" && value != "" {
			roles = append(roles, value)
		}
	}
	slices.Sort(roles)
	return cmp.Or(strings.Join(slices.Compact(roles), ","), "<none>")
}

func addressColumn(name string, kind corev1.NodeAddressType) define.Column[*corev1.Node] {
	return define.NewColumn(name, "Its first address of type "+string(kind)+".", func(n *corev1.Node) string {
		for _, address := range n.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
		return "<none>"
	}).Wide()
}

func infoColumn(name, description string, pick func(*corev1.NodeSystemInfo) string) define.Column[*corev1.Node] {
	return define.NewColumn(name, description, func(n *corev1.Node) string {
		return cmp.Or(pick(&n.Status.NodeInfo), "<unknown>")
	}).Wide()
}
