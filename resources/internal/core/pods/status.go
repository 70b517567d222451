package pods

import (
	"errors"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/pod"
	"github.com/coracle/coracle/resources/internal/quantity"
)

// containerStatuses returns the three lists of a pod's status. They share their entries with it.
func containerStatuses(status *corev1.PodStatus) [][]corev1.ContainerStatus {
	return [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses}
}

func defaultPodStatus(status *corev1.PodStatus) {
	// podIP is the older spelling of podIPs[0], and wins when the two disagree.
	switch {
	case status.PodIP != "" && (len(status.PodIPs) == 0 || status.PodIPs[0].IP != status.PodIP):
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	case len(status.PodIPs) > 0:
		status.PodIP = status.PodIPs[0].IP
	}
	for _, list := range containerStatuses(status) {
		for i := range list {
			quantity.RoundToMilli(list[i].AllocatedResources)
			pod.RoundRequirements(list[i].Resources)
		}
	}
}

// preparePodStatus keeps what an older kubelet does not know to send, and drops the fields of features that are off.
func preparePodStatus(p, old *corev1.Pod) {
	status := &p.Status
	define.OrValue(&status.QOSClass, old.Status.QOSClass)
	define.OrValue(&status.ObservedGeneration, old.Status.ObservedGeneration)
	observed := map[corev1.PodConditionType][]int64{}
	for _, condition := range old.Status.Conditions {
		observed[condition.Type] = append(observed[condition.Type], condition.ObservedGeneration)
	}
	for i, condition := range status.Conditions {
		if earlier := observed[condition.Type]; len(earlier) > 0 {
			define.OrValue(&status.Conditions[i].ObservedGeneration, earlier[0])
			observed[condition.Type] = earlier[1:]
		}
	}
	status.ExtendedResourceClaimStatus = nil
	for _, list := range containerStatuses(status) {
		for i := range list {
			list[i].AllocatedResourcesStatus = nil
		}
	}
}

func validatePodStatus(p, old *corev1.Pod) field.ErrorList {
	var errs check.Errors
	path, status := field.NewPath("status"), &p.Status
	pod.CheckAnnotationUpdate(&errs, p, old)
	errs.Immutable(path.Child("qosClass"), status.QOSClass, old.Status.QOSClass)
	check.NotNegative(&errs, path.Child("observedGeneration"), &status.ObservedGeneration)
	for i, condition := range status.Conditions {
		at := path.Child("conditions").Index(i)
		errs.LabelKey(at.Child("Type"), string(condition.Type)) // the capital is kube-apiserver's
		check.NotNegative(&errs, at.Child("observedGeneration"), &condition.ObservedGeneration)
	}
	if status.NominatedNodeName != "" {
		errs.DNSSubdomain(path.Child("nominatedNodeName"), status.NominatedNodeName)
	}
	checkPodAddresses(&errs, path, status)
	checkClaimStatuses(&errs, path.Child("resourceClaimStatuses"), p)

	was, policy, os := &old.Status, p.Spec.RestartPolicy, p.Spec.OS
	checkContainerStatuses(&errs, path.Child("containerStatuses"),
		status.ContainerStatuses, terminatedForGood(was.ContainerStatuses, policy), os)
	checkContainerStatuses(&errs, path.Child("initContainerStatuses"), status.InitContainerStatuses,
		terminatedForGood(was.InitContainerStatuses, policy).Difference(sidecarNames(p)), os)
	checkContainerStatuses(&errs, path.Child("ephemeralContainerStatuses"), status.EphemeralContainerStatuses,
		terminatedForGood(was.EphemeralContainerStatuses, corev1.RestartPolicyNever), os)
	return errs.List()
}

func sidecarNames(p *corev1.Pod) sets.Set[string] {
	names := sets.New[string]()
	for i := range p.Spec.InitContainers {
		if c := &p.Spec.InitContainers[i]; pod.IsSidecar(c) {
			names.Insert(c.Name)
		}
	}
	return names
}

// terminatedForGood returns the names of the containers that have ended and that a policy does not restart.
func terminatedForGood(statuses []corev1.ContainerStatus, policy corev1.RestartPolicy) sets.Set[string] {
	names := sets.New[string]()
	for i := range statuses {
		end := statuses[i].State.Terminated
		if end != nil && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && end.ExitCode == 0) {
			names.Insert(statuses[i].Name)
		}
	}
	return names
}

func checkContainerStatuses(
	errs *check.Errors, list *field.Path, statuses []corev1.ContainerStatus, ended sets.Set[string], os *corev1.PodOS,
) {
	for i := range statuses {
		status := &statuses[i]
		if ended.Has(status.Name) && status.State.Terminated == nil {
			errs.Forbidden(list.Index(i).Child("state"), "the container has ended and is not to be restarted")
		}
		if status.User == nil || status.User.Linux == nil {
			continue
		}
		path, user := list.Index(i).Child("user", "linux"), status.User.Linux
		if os != nil && os.Name == corev1.Windows {
			errs.Forbidden(path, "a Windows pod cannot have this")
			continue
		}
		check.Between(errs, path.Child("uid"), &user.UID, 0, math.MaxInt32)
		check.Between(errs, path.Child("gid"), &user.GID, 0, math.MaxInt32)
		for j := range user.SupplementalGroups {
			check.Between(errs, path.Child("supplementalGroups").Index(j), &user.SupplementalGroups[j], 0, math.MaxInt32)
		}
	}
}

func checkPodAddresses(errs *check.Errors, path *field.Path, status *corev1.PodStatus) {
	var own, hosts []string
	for _, entry := range status.PodIPs {
		own = append(own, entry.IP)
	}
	for _, entry := range status.HostIPs {
		hosts = append(hosts, entry.IP)
	}
	checkOnePerFamily(errs, path.Child("podIPs"), own)
	checkOnePerFamily(errs, path.Child("hostIPs"), hosts)
	if len(hosts) > 0 && hosts[0] != status.HostIP {
		errs.Invalid(path.Child("hostIPs").Index(0).Child("ip"), hosts[0], "must equal hostIP")
	}
}

func checkOnePerFamily(errs *check.Errors, path *field.Path, addresses []string) {
	for i, address := range addresses {
		errs.IP(path.Index(i), address)
	}
	if len(addresses) < 2 {
		return
	}
	dualStack, err := netutils.IsDualStackIPStrings(addresses)
	if err != nil {
		errs.Add(field.InternalError(path, errors.New("the families of malformed addresses cannot be compared")))
	}
	if !dualStack || len(addresses) > 2 {
		errs.Invalid(path, field.OmitValueType{}, "can hold one IPv4 and one IPv6 address")
	}
}

func checkClaimStatuses(errs *check.Errors, list *field.Path, p *corev1.Pod) {
	declared, seen := sets.New[string](), sets.New[string]()
	for _, claim := range p.Spec.ResourceClaims {
		declared.Insert(claim.Name)
	}
	for i, status := range p.Status.ResourceClaimStatuses {
		path := list.Index(i)
		if !declared.Has(status.Name) {
			errs.Invalid(path.Child("name"), status.Name, "is not in spec.resourceClaims")
		}
		check.Unique(errs, path.Child("name"), seen, status.Name)
		if name := status.ResourceClaimName; name != nil {
			errs.DNSSubdomain(path.Child("name"), *name)
		}
	}
}
