package pod

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func (v *validator) ports(list *field.Path, ports []corev1.ContainerPort) {
	names := sets.New[string]()
	for i, port := range ports {
		path := list.Index(i)
		if port.Name != "" {
			problems := validation.IsValidPortName(port.Name)
			v.Invalid(path.Child("name"), port.Name, problems...)
			if len(problems) == 0 {
				check.Unique(v.Errors, path.Child("name"), names, port.Name)
			}
		}
		if port.ContainerPort == 0 {
			v.Required(path.Child("containerPort"), "")
		} else {
			v.Port(path.Child("containerPort"), port.ContainerPort)
		}
		if port.HostPort != 0 {
			v.Port(path.Child("hostPort"), port.HostPort)
		}
		v.Protocol(path.Child("protocol"), port.Protocol)
	}
}

func (v *validator) hostPorts(path *field.Path, c *corev1.Container, taken sets.Set[string]) {
	for i, port := range c.Ports {
		if port.HostPort != 0 {
			check.Unique(v.Errors, path.Child("ports").Index(i).Child("hostPort"),
				taken, fmt.Sprintf("%s:%d/%s", port.HostIP, port.HostPort, port.Protocol))
		}
	}
}

func (v *validator) hostNetworkPorts(path *field.Path, c *corev1.Container) {
	for i, port := range c.Ports {
		if v.spec.HostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort {
			v.Invalid(path.Child("ports").Index(i).Child("hostPort"), port.HostPort, "must equal containerPort on the host's network")
		}
	}
}

func (v *validator) network(path *field.Path) {
	spec := v.spec
	if spec.Hostname != "" {
		v.DNSLabel(path.Child("hostname"), spec.Hostname)
	}
	if spec.Subdomain != "" {
		v.DNSLabel(path.Child("subdomain"), spec.Subdomain)
	}
	for i, alias := range spec.HostAliases {
		at := path.Child("hostAliases").Index(i)
		v.IP(at.Child("ip"), alias.IP)
		for j, name := range alias.Hostnames {
			v.DNSSubdomain(at.Child("hostnames").Index(j), name)
		}
	}
	check.OneOf(v.Errors, path.Child("dnsPolicy"), spec.DNSPolicy,
		corev1.DNSClusterFirstWithHostNet, corev1.DNSClusterFirst, corev1.DNSDefault, corev1.DNSNone)
	switch at, alone := path.Child("dnsConfig"), spec.DNSPolicy == corev1.DNSNone; {
	case alone && spec.DNSConfig == nil:
		v.Required(at, "dnsPolicy None needs it")
	case alone && len(spec.DNSConfig.Nameservers) == 0:
		v.Required(at.Child("nameservers"), "dnsPolicy None needs a name server")
	case spec.DNSConfig != nil:
		v.resolver(at, spec.DNSConfig)
	}
}

func (v *validator) resolver(path *field.Path, config *corev1.PodDNSConfig) {
	const maxServers, maxSearches, maxSearchLine = 3, 32, 2048
	servers, searches := path.Child("nameservers"), path.Child("searches")
	if len(config.Nameservers) > maxServers {
		v.Invalid(servers, len(config.Nameservers), fmt.Sprintf("can hold %d addresses", maxServers))
	}
	for i, server := range config.Nameservers {
		v.IP(servers.Index(i), server)
	}
	if len(config.Searches) > maxSearches || len(strings.Join(config.Searches, " ")) > maxSearchLine {
		v.Invalid(searches, field.OmitValueType{},
			fmt.Sprintf("can hold %d domains, in a line of %d characters", maxSearches, maxSearchLine))
	}
	for i, domain := range config.Searches {
		if domain != "." {
			v.Invalid(searches.Index(i), domain, validation.IsDNS1123SubdomainWithUnderscore(strings.TrimSuffix(domain, "."))...)
		}
	}
	for i, option := range config.Options {
		v.NotEmpty(path.Child("options").Index(i), option.Name)
	}
}
