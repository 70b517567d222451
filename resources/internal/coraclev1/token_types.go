package coraclev1

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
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
	// For how many seconds the token is good, by the clock or in the server's running time, whichever ends first. Zero sets no limit.
	LifetimeSeconds int64 `json:"lifetimeSeconds,omitempty"`
	// Makes this a join token, which boards trade for identities of their own. Its user is coracle:join, and it needs a lifetime.
	Join *TokenJoin `json:"join,omitempty"`
	// Makes this the identity of a board's agent. A join sets it.
	Agent *TokenAgent `json:"agent,omitempty"`
}

// TokenJoin says what the boards that join with a token may do.
type TokenJoin struct {
	// The names of the Endpoints that they may put their addresses in.
	// +listType=atomic
	Advertise []string `json:"advertise,omitempty"`
	// Where those Endpoints are. The default is "default".
	Namespace string `json:"namespace,omitempty"`
	// If any are given, the only names that boards may join under, each once. Such a board gets the Pods, volumes and role bindings
	// that refer to its name. Without this list a board may take any free name that nothing refers to.
	// +listType=atomic
	Nodes []string `json:"nodes,omitempty"`
}

// TokenAgent binds a token to a Node.
type TokenAgent struct {
	// The token is good only while the Node with this UID exists, and is not being deleted.
	NodeUID types.UID `json:"nodeUID"`
	// The names of the Endpoints that the board may put its addresses in.
	// +listType=atomic
	Advertise []string `json:"advertise,omitempty"`
	// Where those Endpoints are. The default is "default".
	Namespace string `json:"namespace,omitempty"`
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
	// Whether that time has passed. This is final.
	Expired bool `json:"expired,omitempty"`
	// The date at which the token expires. The server moves it when it sees that its clock was wrong.
	ExpirationTimestamp *metav1.Time `json:"expirationTimestamp,omitempty"`
	// The server's total running time, in milliseconds, at which that date was set.
	DatedAtUptimeMilliseconds int64 `json:"datedAtUptimeMilliseconds,omitempty"`
	// Whether that date had passed when the clock was last plausible. It is taken back if the clock turns out to have been ahead.
	ExpiredByClock bool `json:"expiredByClock,omitempty"`
	// The UID of the Node that was made for each name in spec.join.nodes that has been used.
	JoinedNodes map[string]types.UID `json:"joinedNodes,omitempty"`
	// The UID of the role's namespace. The role does not hold in a later one of that name.
	NamespaceUID types.UID `json:"namespaceUID,omitempty"`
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
	if join := t.Spec.Join; join != nil {
		other.Spec.Join = &TokenJoin{Advertise: slices.Clone(join.Advertise), Namespace: join.Namespace, Nodes: slices.Clone(join.Nodes)}
	}
	if agent := t.Spec.Agent; agent != nil {
		other.Spec.Agent = &TokenAgent{NodeUID: agent.NodeUID, Advertise: slices.Clone(agent.Advertise), Namespace: agent.Namespace}
	}
	other.Status.ExpirationTimestamp = t.Status.ExpirationTimestamp.DeepCopy()
	other.Status.JoinedNodes = maps.Clone(t.Status.JoinedNodes)
	return &other
}

// OpenAPIModelName names the schema.
func (Token) OpenAPIModelName() string { return modelPrefix + "Token" }

// OpenAPIModelName names the schema.
func (TokenSpec) OpenAPIModelName() string { return modelPrefix + "TokenSpec" }

// OpenAPIModelName names the schema.
func (TokenRole) OpenAPIModelName() string { return modelPrefix + "TokenRole" }

// OpenAPIModelName names the schema.
func (TokenJoin) OpenAPIModelName() string { return modelPrefix + "TokenJoin" }

// OpenAPIModelName names the schema.
func (TokenAgent) OpenAPIModelName() string { return modelPrefix + "TokenAgent" }

// OpenAPIModelName names the schema.
func (TokenStatus) OpenAPIModelName() string { return modelPrefix + "TokenStatus" }

// OpenAPIModelName names the schema.
func (TokenList) OpenAPIModelName() string { return modelPrefix + "TokenList" }
