package own

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Token is a bearer token, of which only the hash is stored. Deleting it revokes the token.
type Token struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Who the bearer is. It cannot be changed.
	Spec TokenSpec `json:"spec"`
	// When the token expires. The server sets it.
	Status TokenStatus `json:"status,omitempty"`
}

// TokenSpec says who the bearer of a token is.
type TokenSpec struct {
	// The SHA-256 of the token, in lower-case hex.
	SHA256 string `json:"sha256"`
	// The bearer's user name.
	User string `json:"user"`
	// The bearer's groups, beside system:authenticated.
	// +listType=atomic
	Groups []string `json:"groups,omitempty"`
	// A role that this token has, and other tokens of its user do not.
	Role *TokenRole `json:"role,omitempty"`
	// For how many seconds of the server's running time the token is good. Zero sets no limit.
	LifetimeSeconds int64 `json:"lifetimeSeconds,omitempty"`
}

// TokenRole grants a role as a binding would.
type TokenRole struct {
	// Role or ClusterRole.
	Kind string `json:"kind"`
	// The role's name.
	Name string `json:"name"`
	// Where the role holds. A Role needs one, and without one a ClusterRole holds everywhere. The token is deleted with it.
	Namespace string `json:"namespace,omitempty"`
}

// TokenStatus says when a token expires.
type TokenStatus struct {
	// The server's total running time, in seconds, at which the token expires.
	ExpiresAtUptime int64 `json:"expiresAtUptime,omitempty"`
	// Whether that time has passed.
	Expired bool `json:"expired,omitempty"`
}

// TokenList is a list of Tokens.
type TokenList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Token `json:"items"`
}

// DeepCopyObject returns a copy that shares nothing.
func (t *Token) DeepCopyObject() runtime.Object {
	other := *t
	t.DeepCopyInto(&other.ObjectMeta)
	other.Spec.Groups = slices.Clone(t.Spec.Groups)
	if t.Spec.Role != nil {
		other.Spec.Role = new(*t.Spec.Role)
	}
	return &other
}

// OpenAPIModelName names the schema.
func (Token) OpenAPIModelName() string { return modelPrefix + "Token" }

// OpenAPIModelName names the schema.
func (TokenSpec) OpenAPIModelName() string { return modelPrefix + "TokenSpec" }

// OpenAPIModelName names the schema.
func (TokenRole) OpenAPIModelName() string { return modelPrefix + "TokenRole" }

// OpenAPIModelName names the schema.
func (TokenStatus) OpenAPIModelName() string { return modelPrefix + "TokenStatus" }

// OpenAPIModelName names the schema.
func (TokenList) OpenAPIModelName() string { return modelPrefix + "TokenList" }
