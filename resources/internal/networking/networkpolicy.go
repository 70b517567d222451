package networking

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// NetworkPolicies defines NetworkPolicy.
func NetworkPolicies() *define.Erased {
	type T = *networkingv1.NetworkPolicy
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: networkingv1.SchemeGroupVersion, Kind: "NetworkPolicy", Plural: "networkpolicies", ShortNames: []string{"netpol"},
			Namespaced: true, CountsGenerations: true,
		},
		Default:  defaultNetworkPolicy,
		Validate: validateNetworkPolicy,
		Warn:     networkPolicyWarnings,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Pod-Selector", "The pods that it applies to.", func(p T) string {
				return metav1.FormatLabelSelector(&p.Spec.PodSelector)
			}),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// trafficRule is a rule of either direction.
type trafficRule struct {
	ports                []networkingv1.NetworkPolicyPort
	peers                []networkingv1.NetworkPolicyPeer
	portsPath, peersPath *field.Path
}

func trafficRules(p *networkingv1.NetworkPolicy) (rules []trafficRule) {
	for i, rule := range p.Spec.Ingress {
		path := field.NewPath("spec", "ingress").Index(i)
		rules = append(rules, trafficRule{rule.Ports, rule.From, path.Child("ports"), path.Child("from")})
	}
	for i, rule := range p.Spec.Egress {
		path := field.NewPath("spec", "egress").Index(i)
		rules = append(rules, trafficRule{rule.Ports, rule.To, path.Child("ports"), path.Child("to")})
	}
	return rules
}

func defaultNetworkPolicy(p *networkingv1.NetworkPolicy) {
	for _, rule := range trafficRules(p) {
		for i := range rule.ports {
			define.OrPointer(&rule.ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	if spec := &p.Spec; len(spec.PolicyTypes) == 0 {
		spec.PolicyTypes = []networkingv1.PolicyType{networkingv1.PolicyTypeIngress}
		if len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, networkingv1.PolicyTypeEgress)
		}
	}
}

func validateNetworkPolicy(p *networkingv1.NetworkPolicy) field.ErrorList {
	var errs check.Errors
	errs.LabelSelector(field.NewPath("spec", "podSelector"), &p.Spec.PodSelector)
	for _, rule := range trafficRules(p) {
		for i, port := range rule.ports {
			checkPolicyPort(&errs, rule.portsPath.Index(i), port)
		}
		for i, peer := range rule.peers {
			checkPeer(&errs, rule.peersPath.Index(i), peer)
		}
	}
	path := field.NewPath("spec", "policyTypes")
	if len(p.Spec.PolicyTypes) > 2 {
		errs.Invalid(path, field.OmitValueType{}, "can hold at most two types")
		return errs.List()
	}
	for i, direction := range p.Spec.PolicyTypes {
		check.OneOf(&errs, path.Index(i), direction, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	}
	return errs.List()
}

func checkPolicyPort(errs *check.Errors, path *field.Path, port networkingv1.NetworkPolicyPort) {
	if port.Protocol != nil {
		errs.Protocol(path.Child("protocol"), *port.Protocol)
	}
	if port.Port != nil {
		errs.PortOrName(path.Child("port"), *port.Port)
	}
	switch path := path.Child("endPort"); {
	case port.EndPort == nil:
	case port.Port == nil || port.Port.Type != intstr.Int:
		errs.Invalid(path, *port.EndPort, "needs a port that is a number")
	case *port.EndPort < port.Port.IntVal:
		errs.Invalid(path, *port.EndPort, "must not be less than port")
	default:
		errs.Port(path, *port.EndPort)
	}
}

func checkPeer(errs *check.Errors, path *field.Path, peer networkingv1.NetworkPolicyPeer) {
	errs.LabelSelector(path.Child("podSelector"), peer.PodSelector)
	errs.LabelSelector(path.Child("namespaceSelector"), peer.NamespaceSelector)
	selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
	if peer.IPBlock == nil {
		if !selects {
			errs.Required(path, "a peer needs a podSelector, a namespaceSelector or an ipBlock")
		}
		return
	}
	if selects {
		errs.Forbidden(path, "a peer with an ipBlock cannot have a selector")
	}
	checkIPBlock(errs, path.Child("ipBlock"), peer.IPBlock)
}

func checkIPBlock(errs *check.Errors, path *field.Path, block *networkingv1.IPBlock) {
	if !errs.NotEmpty(path.Child("cidr"), block.CIDR) {
		return
	}
	whole := errs.CIDR(path.Child("cidr"), block.CIDR)
	if !whole.IsValid() {
		return
	}
	for i, text := range block.Except {
		path := path.Child("except").Index(i)
		if part := errs.CIDR(path, text); part.IsValid() && (!whole.Contains(part.Addr()) || part.Bits() <= whole.Bits()) {
			errs.Invalid(path, text, "must be a smaller range inside cidr")
		}
	}
}

func networkPolicyWarnings(p, _ *networkingv1.NetworkPolicy) (warnings []string) {
	for _, rule := range trafficRules(p) {
		for i, peer := range rule.peers {
			if peer.IPBlock == nil {
				continue
			}
			path := rule.peersPath.Index(i).Child("ipBlock")
			warnings = append(warnings, validation.GetWarningsForCIDR(path.Child("cidr"), peer.IPBlock.CIDR)...)
			for j, text := range peer.IPBlock.Except {
				warnings = append(warnings, validation.GetWarningsForCIDR(path.Child("except").Index(j), text)...)
			}
		}
	}
	return warnings
}
