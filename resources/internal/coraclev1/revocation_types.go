package coraclev1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// CertificateRevocation has the server refuse some client certificates, for as long as it exists.
type CertificateRevocation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Which certificates are refused.
	Spec CertificateRevocationSpec `json:"spec"`
}

// CertificateRevocationSpec picks the certificates that match all that it gives, which is one field at least.
type CertificateRevocationSpec struct {
	// The common name of the certificate's subject.
	User string `json:"user,omitempty"`
	// The certificate's serial number, in hex.
	Serial string `json:"serial,omitempty"`
}

// CertificateRevocationList is a list of CertificateRevocations.
type CertificateRevocationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []CertificateRevocation `json:"items"`
}

// DeepCopyObject returns a copy that shares nothing.
func (r *CertificateRevocation) DeepCopyObject() runtime.Object {
	other := *r
	r.DeepCopyInto(&other.ObjectMeta)
	return &other
}

// OpenAPIModelName names the schema.
func (CertificateRevocation) OpenAPIModelName() string { return modelPrefix + "CertificateRevocation" }

// OpenAPIModelName names the schema.
func (CertificateRevocationSpec) OpenAPIModelName() string {
	return modelPrefix + "CertificateRevocationSpec"
}

// OpenAPIModelName names the schema.
func (CertificateRevocationList) OpenAPIModelName() string {
	return modelPrefix + "CertificateRevocationList"
}
