package networking

import (
	"fmt"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func validateClassesAgree(in *networkingv1.Ingress) field.ErrorList {
	var errs check.Errors
	annotation, annotated := in.Annotations[ClassAnnotation]
	if name := in.Spec.IngressClassName; annotated && name != nil && *name != annotation {
		errs.Invalid(field.NewPath("annotations", ClassAnnotation), annotation, "must agree with spec.ingressClassName")
	}
	return errs.List()
}

func validateIngress(in *networkingv1.Ingress) field.ErrorList {
	var errs check.Errors
	spec, path := &in.Spec, field.NewPath("spec")
	if spec.IngressClassName != nil {
		errs.DNSSubdomain(path.Child("ingressClassName"), *spec.IngressClassName)
	}
	if spec.DefaultBackend != nil {
		checkBackend(&errs, path.Child("defaultBackend"), spec.DefaultBackend)
	} else if len(spec.Rules) == 0 {
		errs.Invalid(path, field.OmitValueType{}, "needs rules or a defaultBackend")
	}
	for i := range spec.Rules {
		checkIngressRule(&errs, path.Child("rules").Index(i), &spec.Rules[i])
	}
	for i, tls := range spec.TLS {
		path := path.Child("tls").Index(i)
		for j, host := range tls.Hosts {
			checkHost(&errs, path.Child("hosts").Index(j), host, errs.DNSSubdomain)
		}
		if tls.SecretName != "" {
			errs.DNSSubdomain(path.Child("secretName"), tls.SecretName)
		}
	}
	for i, point := range in.Status.LoadBalancer.Ingress {
		errs.LoadBalancerAddress(field.NewPath("status", "loadBalancer", "ingress").Index(i), point.IP, point.Hostname)
	}
	return errs.List()
}

// checkHost allows a wildcard such as *.example, and leaves any other host to checkPlain.
func checkHost(errs *check.Errors, path *field.Path, host string, checkPlain func(*field.Path, string)) {
	if strings.Contains(host, "*") {
		errs.Invalid(path, host, validation.IsWildcardDNS1123Subdomain(host)...)
	} else {
		checkPlain(path, host)
	}
}

func checkIngressRule(errs *check.Errors, path *field.Path, rule *networkingv1.IngressRule) {
	if rule.Host != "" {
		checkHost(errs, path.Child("host"), rule.Host, errs.Hostname)
	}
	if rule.HTTP == nil {
		return
	}
	path = path.Child("http", "paths")
	if len(rule.HTTP.Paths) == 0 {
		errs.Required(path, "")
	}
	for i := range rule.HTTP.Paths {
		checkRoute(errs, path.Index(i), &rule.HTTP.Paths[i])
	}
}

func checkRoute(errs *check.Errors, path *field.Path, route *networkingv1.HTTPIngressPath) {
	if route.PathType == nil {
		errs.Required(path.Child("pathType"), "")
		return
	}
	check.OneOf(errs, path.Child("pathType"), *route.PathType,
		networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix)
	checkBackend(errs, path.Child("backend"), &route.Backend)

	isLiteral := *route.PathType == networkingv1.PathTypeExact || *route.PathType == networkingv1.PathTypePrefix
	isPattern := *route.PathType == networkingv1.PathTypeImplementationSpecific && route.Path != ""
	if (isLiteral || isPattern) && !strings.HasPrefix(route.Path, "/") {
		errs.Invalid(path.Child("path"), route.Path, "must begin with a slash")
	}
	if !isLiteral {
		return
	}
	// Proxies disagree on how to clean a path, so it must need no cleaning.
	for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
		if strings.Contains(route.Path, part) {
			errs.Invalid(path.Child("path"), route.Path, fmt.Sprintf("must not contain %q", part))
		}
	}
	if strings.HasSuffix(route.Path, "/.") || strings.HasSuffix(route.Path, "/..") {
		errs.Invalid(path.Child("path"), route.Path, `must not end in a "." or ".." segment`)
	}
}

func checkBackend(errs *check.Errors, path *field.Path, backend *networkingv1.IngressBackend) {
	if (backend.Resource == nil) == (backend.Service == nil) {
		errs.Invalid(path, field.OmitValueType{}, "needs exactly one of service and resource")
		return
	}
	if resource := backend.Resource; resource != nil {
		checkReference(errs, path.Child("resource"), resource.APIGroup, resource.Kind, resource.Name)
		return
	}
	if path, name := path.Child("service", "name"), backend.Service.Name; errs.NotEmpty(path, name) {
		errs.Invalid(path, name, validation.IsDNS1035Label(name)...)
	}
	switch port := backend.Service.Port; {
	case port.Name != "" && port.Number != 0:
		errs.Invalid(path, field.OmitValueType{}, "the service's port cannot have both a name and a number")
	case port.Name != "":
		errs.Invalid(path.Child("service", "port", "name"), port.Name, validation.IsValidPortName(port.Name)...)
	case port.Number != 0:
		errs.Port(path.Child("service", "port", "number"), port.Number)
	default:
		errs.Required(path, "the service's port needs a name or a number")
	}
}

func checkReference(errs *check.Errors, path *field.Path, group *string, kind, name string) {
	if group != nil {
		errs.DNSSubdomain(path.Child("apiGroup"), *group)
	}
	errs.PathSegment(path.Child("kind"), kind)
	errs.PathSegment(path.Child("name"), name)
}

func loadBalancerWarnings(in, _ *networkingv1.Ingress) (warnings []string) {
	for i, point := range in.Status.LoadBalancer.Ingress {
		warnings = append(warnings, check.IPWarnings(field.NewPath("status", "loadBalancer", "ingress").Index(i).Child("ip"), point.IP)...)
	}
	return warnings
}
