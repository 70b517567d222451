package controller

import (
	"crypto/x509"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

type (
	conditionType = apiextensionsv1.CustomResourceDefinitionConditionType
	verdict       struct {
		status          apiextensionsv1.ConditionStatus
		reason, message string
	}
)

func yes(reason, message string) verdict {
	return verdict{apiextensionsv1.ConditionTrue, reason, message}
}

func no(reason, message string) verdict {
	return verdict{apiextensionsv1.ConditionFalse, reason, message}
}

func (v verdict) record(d *definition, as conditionType) {
	apihelpers.SetCRDCondition(d, apiextensionsv1.CustomResourceDefinitionCondition{Type: as, Status: v.status, Reason: v.reason, Message: v.message})
}

// judge brings a definition's accepted names and conditions up to date. Once established, it stays so.
func judge(d *definition, names acceptedNames) {
	if apihelpers.IsProtectedCommunityGroup(d.Spec.Group) {
		approvalOf(d).record(d, apiextensionsv1.KubernetesAPIApprovalPolicyConformant)
	}
	naming := names.grant(d)
	naming.record(d, apiextensionsv1.NamesAccepted)
	switch {
	case isEstablished(d):
	case naming.status != apiextensionsv1.ConditionTrue:
		no("NotAccepted", "a name is taken").record(d, apiextensionsv1.Established)
	case hasBadAuthority(d.Spec.Conversion):
		no("InvalidCABundle", "the conversion webhook's caBundle holds no certificate").record(d, apiextensionsv1.Established)
	default:
		yes("InitialNamesAccepted", "the resource is served").record(d, apiextensionsv1.Established)
	}
}

func approvalOf(d *definition) verdict {
	const annotation = "the annotation " + apiextensionsv1.KubeAPIApprovedAnnotation
	switch state, _ := apihelpers.GetAPIApprovalState(d.Annotations); state {
	case apihelpers.APIApproved:
		return yes("ApprovedAnnotation", annotation+" links to the approval")
	case apihelpers.APIApprovalBypassed:
		return no("UnapprovedAnnotation", annotation+" says that there is no approval")
	case apihelpers.APIApprovalMissing:
		return no("MissingAnnotation", annotation+" is missing")
	default:
		return no("InvalidAnnotation", annotation+` is no URL, and does not start with "unapproved"`)
	}
}

func hasBadAuthority(conversion *apiextensionsv1.CustomResourceConversion) bool {
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return false
	}
	bundle := conversion.Webhook.ClientConfig.CABundle
	return len(bundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(bundle)
}

// acceptedNames maps each name that has been given out to the definition that holds it.
type acceptedNames map[nameInGroup]string

// nameInGroup keeps kinds apart from the plurals, singulars and short names.
type nameInGroup struct {
	group, name string
	isKind      bool
}

func resourceName(d *definition, name string) nameInGroup {
	return nameInGroup{group: d.Spec.Group, name: name}
}

func kindName(d *definition, name string) nameInGroup {
	return nameInGroup{group: d.Spec.Group, name: name, isKind: true}
}

func (a acceptedNames) hold(d *definition) {
	held := d.Status.AcceptedNames
	for _, name := range append([]string{held.Plural, held.Singular}, held.ShortNames...) {
		a[resourceName(d, name)] = d.Name
	}
	a[kindName(d, held.Kind)], a[kindName(d, held.ListKind)] = d.Name, d.Name
}

// grant accepts those of a definition's names that are free, and reports the last that is not. Short names go all or none.
func (a acceptedNames) grant(d *definition) verdict {
	outcome := yes("NoConflicts", "no name is taken")
	isFree := func(name nameInGroup, reason string) bool {
		holder := a[name]
		if holder == "" || holder == d.Name {
			return true
		}
		outcome = no(reason, fmt.Sprintf("%q is taken by %s", name.name, holder))
		return false
	}
	take := func(held *string, wanted nameInGroup, reason string) {
		if *held != wanted.name && isFree(wanted, reason) {
			*held = wanted.name
		}
	}
	wanted, held := d.Spec.Names, &d.Status.AcceptedNames
	take(&held.Plural, resourceName(d, wanted.Plural), "PluralConflict")
	take(&held.Singular, resourceName(d, wanted.Singular), "SingularConflict")
	if slices.Equal(held.ShortNames, wanted.ShortNames) ||
		!slices.ContainsFunc(wanted.ShortNames, func(name string) bool { return !isFree(resourceName(d, name), "ShortNamesConflict") }) {
		held.ShortNames = wanted.ShortNames
	}
	take(&held.Kind, kindName(d, wanted.Kind), "KindConflict")
	take(&held.ListKind, kindName(d, wanted.ListKind), "ListKindConflict")
	held.Categories = wanted.Categories
	return outcome
}
