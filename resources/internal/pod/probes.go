package pod

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func probesAndHooksOf(c *corev1.Container) []optionalField {
	return []optionalField{
		{"lifecycle", c.Lifecycle != nil},
		{"livenessProbe", c.LivenessProbe != nil},
		{"readinessProbe", c.ReadinessProbe != nil},
		{"startupProbe", c.StartupProbe != nil},
	}
}

func (v *validator) probesAndHooks(path *field.Path, c *corev1.Container) {
	hooks := orZero(c.Lifecycle)
	v.hook(path.Child("lifecycle", "postStart"), hooks.PostStart)
	v.hook(path.Child("lifecycle", "preStop"), hooks.PreStop)
	v.restartingProbe(path.Child("livenessProbe"), c.LivenessProbe)
	v.restartingProbe(path.Child("startupProbe"), c.StartupProbe)
	if probe, at := c.ReadinessProbe, path.Child("readinessProbe"); probe != nil {
		v.probe(at, probe)
		if grace := probe.TerminationGracePeriodSeconds; grace != nil {
			v.Invalid(at.Child("terminationGracePeriodSeconds"), *grace, "a readiness probe stops no container")
		}
	}
}

// restartingProbe checks a probe whose failure stops the container.
func (v *validator) restartingProbe(path *field.Path, probe *corev1.Probe) {
	if probe == nil {
		return
	}
	v.probe(path, probe)
	if probe.SuccessThreshold != 1 {
		v.Invalid(path.Child("successThreshold"), probe.SuccessThreshold, "must be 1")
	}
	if grace := probe.TerminationGracePeriodSeconds; grace != nil && *grace <= 0 {
		v.Invalid(path.Child("terminationGracePeriodSeconds"), *grace, "must be positive")
	}
}

func (v *validator) probe(path *field.Path, probe *corev1.Probe) {
	v.action(path, probe.ProbeHandler, nil)
	check.NotNegative(v.Errors, path.Child("initialDelaySeconds"), &probe.InitialDelaySeconds)
	check.NotNegative(v.Errors, path.Child("timeoutSeconds"), &probe.TimeoutSeconds)
	check.NotNegative(v.Errors, path.Child("periodSeconds"), &probe.PeriodSeconds)
	check.NotNegative(v.Errors, path.Child("successThreshold"), &probe.SuccessThreshold)
	check.NotNegative(v.Errors, path.Child("failureThreshold"), &probe.FailureThreshold)
}

func (v *validator) hook(path *field.Path, hook *corev1.LifecycleHandler) {
	if hook != nil {
		v.action(path, corev1.ProbeHandler{Exec: hook.Exec, HTTPGet: hook.HTTPGet, TCPSocket: hook.TCPSocket}, hook.Sleep)
	}
}

// action checks the first action of a probe or a hook, and forbids the others.
func (v *validator) action(path *field.Path, h corev1.ProbeHandler, sleep *corev1.SleepAction) {
	given := namesOfSet([]optionalField{
		{"exec", h.Exec != nil}, {"httpGet", h.HTTPGet != nil}, {"tcpSocket", h.TCPSocket != nil},
		{"grpc", h.GRPC != nil}, {"sleep", sleep != nil},
	})
	if len(given) == 0 {
		v.Required(path, "needs an action, such as exec or httpGet")
		return
	}
	for _, name := range given[1:] {
		v.Forbidden(path.Child(name), "cannot be given together with "+given[0])
	}
	switch at := path.Child(given[0]); {
	case h.Exec != nil:
		if len(h.Exec.Command) == 0 {
			v.Required(at.Child("command"), "")
		}
	case h.HTTPGet != nil:
		v.PortOrName(at.Child("port"), h.HTTPGet.Port)
		check.OneOf(v.Errors, at.Child("scheme"), h.HTTPGet.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		for _, header := range h.HTTPGet.HTTPHeaders {
			v.Invalid(at.Child("httpHeaders"), header.Name, validation.IsHTTPHeaderName(header.Name)...)
		}
	case h.TCPSocket != nil:
		v.PortOrName(at.Child("port"), h.TCPSocket.Port)
	case h.GRPC != nil:
		v.Port(at.Child("port"), h.GRPC.Port)
	case sleep.Seconds < 0 || sleep.Seconds > orZero(v.spec.TerminationGracePeriodSeconds):
		v.Invalid(at, sleep.Seconds, "must be from 0 to the pod's terminationGracePeriodSeconds")
	}
}
