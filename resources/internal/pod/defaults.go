package pod

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/quantity"
	"github.com/coracle/coracle/resources/internal/volume"
)

func defaultSpec(spec *corev1.PodSpec) {
	define.OrValue(&spec.DNSPolicy, corev1.DNSClusterFirst)
	define.OrValue(&spec.RestartPolicy, corev1.RestartPolicyAlways)
	define.OrValue(&spec.SchedulerName, corev1.DefaultSchedulerName)
	define.OrPointer(&spec.SecurityContext, corev1.PodSecurityContext{})
	define.OrPointer(&spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	// serviceAccount is the older spelling, and loses when the two disagree.
	define.OrValue(&spec.ServiceAccountName, spec.DeprecatedServiceAccount)
	spec.DeprecatedServiceAccount = spec.ServiceAccountName
	quantity.RoundToMilli(spec.Overhead)
	RoundRequirements(spec.Resources)
	volume.DefaultInPod(spec.Volumes)
	for _, c := range containers(nil, spec) {
		defaultContainer(c)
	}
}

func defaultContainer(c *corev1.Container) {
	if c.ImagePullPolicy == "" {
		c.ImagePullPolicy = pullPolicyFor(c.Image)
	}
	define.OrValue(&c.TerminationMessagePath, corev1.TerminationMessagePathDefault)
	define.OrValue(&c.TerminationMessagePolicy, corev1.TerminationMessageReadFile)
	RoundRequirements(&c.Resources)
	for i := range c.Ports {
		define.OrValue(&c.Ports[i].Protocol, corev1.ProtocolTCP)
	}
	for _, variable := range c.Env {
		source := orZero(variable.ValueFrom)
		if source.FieldRef != nil {
			define.OrValue(&source.FieldRef.APIVersion, "v1")
		}
		if source.FileKeyRef != nil {
			define.OrPointer(&source.FileKeyRef.Optional, false)
		}
	}
	defaultProbe(c.LivenessProbe)
	defaultProbe(c.ReadinessProbe)
	defaultProbe(c.StartupProbe)
	hooks := orZero(c.Lifecycle)
	defaultHTTPGet(orZero(hooks.PostStart).HTTPGet)
	defaultHTTPGet(orZero(hooks.PreStop).HTTPGet)
}

func defaultProbe(probe *corev1.Probe) {
	if probe == nil {
		return
	}
	define.OrValue(&probe.TimeoutSeconds, 1)
	define.OrValue(&probe.PeriodSeconds, 10)
	define.OrValue(&probe.SuccessThreshold, 1)
	define.OrValue(&probe.FailureThreshold, 3)
	defaultHTTPGet(probe.HTTPGet)
	if probe.GRPC != nil {
		define.OrPointer(&probe.GRPC.Service, "")
	}
}

func defaultHTTPGet(get *corev1.HTTPGetAction) {
	if get != nil {
		define.OrValue(&get.Path, "/")
		define.OrValue(&get.Scheme, corev1.URISchemeHTTP)
	}
}

// dropInitAnnotations removes the annotations that once stood for init containers, which an old kubelet would still obey.
func dropInitAnnotations(annotations map[string]string) {
	for _, prefix := range []string{"pod.alpha.kubernetes.io/", "pod.beta.kubernetes.io/"} {
		delete(annotations, prefix+"init-containers")
		delete(annotations, prefix+"init-container-statuses")
	}
}

func dropDisabled(spec *corev1.PodSpec) {
	spec.HostnameOverride = nil
	volume.DropImages(spec)
	volume.PrepareInPod(spec.Volumes)
	initsLeft := len(spec.InitContainers)
	for _, c := range containers(nil, spec) {
		if initsLeft <= 0 || !IsSidecar(c) { // only a sidecar has a policy of its own
			c.RestartPolicy = nil
		}
		initsLeft--
		c.RestartPolicyRules = nil
		for _, variable := range c.Env {
			if variable.ValueFrom != nil {
				variable.ValueFrom.FileKeyRef = nil
			}
		}
		if hooks := c.Lifecycle; hooks != nil && hooks.StopSignal != nil {
			hooks.StopSignal = nil
			if *hooks == (corev1.Lifecycle{}) {
				c.Lifecycle = nil
			}
		}
	}
}
