package resources

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/representation"
)

// MaxBodyBytes is the limit on a request body, and on the JSON of a stored object.
const MaxBodyBytes = document.MaxBytes

// Body is the undecoded content of a request.
type Body struct {
	MediaType string
	Data      []byte
}

// Decode fills into from the body, ignoring unknown fields.
func (b Body) Decode(into runtime.Object) error {
	_, err := document.Decode(b.MediaType, b.Data, into)
	return err
}

// JSON returns a body of one YAML or JSON document as JSON, within the limits on a request.
// It also returns YAML's repeated keys, which count those that override a merged one. JSON's syntax is not checked.
func (b Body) JSON() (text []byte, repeated []error, err error) {
	if b.MediaType == runtime.ContentTypeYAML {
		return document.FromYAML(b.Data)
	}
	text, err = document.FromJSON(b.Data)
	return text, nil, err
}

func (req *Request) decoder() representation.Decoder {
	return representation.Decoder{
		Kind: req.Representation(), FieldValidation: req.FieldValidation, Warn: req.Warn, Confidential: req.Resource.rules.Confidential,
	}
}

// Decode returns the object in the body of a create. For an update there is Registry.DecodeUpdate.
func (req *Request) Decode(body Body) (Object, error) {
	return req.decoder().Decode(body.MediaType, body.Data)
}

// DecodeUpdate returns the object in the body of an update.
func (r *Registry) DecodeUpdate(ctx context.Context, req *Request, body Body) (Object, error) {
	decoder := req.decoder()
	decoder.Old = func() (runtime.Object, error) {
		record, err := r.Get(ctx, req)
		if apierrors.IsNotFound(err) || req.ownDamage(err) != nil {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		return req.Representation().Decode(&record)
	}
	return decoder.Decode(body.MediaType, body.Data)
}
