package define

import (
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Action is a subresource that is posted a request of another kind, and answers with a Status.
type Action struct {
	Name, Kind string
	// Versions are those that a request may have, beside the resource's own. Discovery names the one
	// that is the resource's, or else the first.
	Versions []schema.GroupVersion
	// New returns an empty request of that version.
	New func(schema.GroupVersion) runtime.Object
	// Run may edit the object under the action's name, which lets it change any field.
	Run func(c Client, namespace, name string, request runtime.Object) (*metav1.Status, error)
}

// Connection is a subresource that passes requests on to another server.
type Connection struct {
	Name, Kind string
	Verbs      []string
	// TakesPath passes on whatever follows the subresource in the URL, with the query.
	TakesPath bool
	// Locate is given the name as the URL has it, which may include a scheme and a port.
	// It returns nil if there is nothing to connect to yet.
	Locate func(r Reader, namespace, name string, query url.Values) (*Target, error)
}

// Target is where a connection leads.
type Target struct {
	URL url.URL
	// IsKubelet says that the server's own credentials for kubelets may be used.
	IsKubelet bool
}
