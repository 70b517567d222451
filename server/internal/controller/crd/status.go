package crd

import (
	"crypto/x509"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type condition = apiextensionsv1.CustomResourceDefinitionCondition

func isTrue(reason, message string) condition {
	return condition{Status: apiextensionsv1.ConditionTrue, Reason: reason, Message: message}
}

func isFalse(reason, message string) condition {
	return condition{Status: apiextensionsv1.ConditionFalse, Reason: reason, Message: message}
}

// setCondition is used in place of the library's, which reads the system's clock.
func setCondition(d *definition, conditionType apiextensionsv1.CustomResourceDefinitionConditionType, next condition, now time.Time) {
	next.Type, next.LastTransitionTime = conditionType, metav1.NewTime(now)
	old := apihelpers.FindCRDCondition(d, conditionType)
	if old == nil {
		d.Status.Conditions = append(d.Status.Conditions, next)
		return
	}
	if old.Status == next.Status && !old.LastTransitionTime.IsZero() {
		next.LastTransitionTime = old.LastTransitionTime
	}
	*old = next
}

// updateStatus brings a definition's accepted names and conditions up to date. Once established, it stays so.
func updateStatus(d *definition, names acceptedNames, now time.Time) {
	if apihelpers.IsProtectedCommunityGroup(d.Spec.Group) {
		setCondition(d, apiextensionsv1.KubernetesAPIApprovalPolicyConformant, approvalOf(d), now)
	}
	naming := names.grant(d)
	setCondition(d, apiextensionsv1.NamesAccepted, naming, now)
	switch {
	case isEstablished(d):
	case naming.Status != apiextensionsv1.ConditionTrue:
		setCondition(d, apiextensionsv1.Established, isFalse("NotAccepted", "a name is taken"), now)
	case hasInvalidCABundle(d.Spec.Conversion):
		invalid := isFalse("InvalidCABundle", "the conversion webhook's caBundle holds no certificate")
		setCondition(d, apiextensionsv1.Established, invalid, now)
	default:
		setCondition(d, apiextensionsv1.Established, isTrue("InitialNamesAccepted", "the resource is served"), now)
	}
}

func approvalOf(d *definition) condition {
	const annotation = "the annotation " + apiextensionsv1.KubeAPIApprovedAnnotation
	switch state, _ := apihelpers.GetAPIApprovalState(d.Annotations); state {
	case apihelpers.APIApproved:
		return isTrue("ApprovedAnnotation", annotation+" links to the approval")
	case apihelpers.APIApprovalBypassed:
		return isFalse("UnapprovedAnnotation", annotation+" says that there is no approval")
	case apihelpers.APIApprovalMissing:
		return isFalse("MissingAnnotation", annotation+" is missing")
	default:
		return isFalse("InvalidAnnotation", annotation+` is no URL, and does not start with "unapproved"`)
	}
}

func hasInvalidCABundle(conversion *apiextensionsv1.CustomResourceConversion) bool {
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return false
	}
	bundle := conversion.Webhook.ClientConfig.CABundle
	return len(bundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(bundle)
}
