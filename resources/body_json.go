package resources

import (
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/document"
)

// JSON returns a body of one YAML or JSON document as JSON, within the limits on a request.
// It also returns YAML's repeated keys, which count those that override a merged one. JSON's syntax is not checked.
func (b Body) JSON() (text []byte, repeated []error, err error) {
	if b.MediaType == runtime.ContentTypeYAML {
		return document.FromYAML(b.Data)
	}
	text, err = document.FromJSON(b.Data)
	return text, nil, err
}
