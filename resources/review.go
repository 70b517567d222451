package resources

import (
	"context"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// DecodeReview returns the object in a request to an endpoint that IsReview, defaulted and valid, for the caller to answer.
func (r *Registry) DecodeReview(ctx context.Context, req *Request, body Body) (Object, error) {
	obj, err := req.Decode(body)
	if err != nil {
		return nil, err
	}
	if err := req.checkNamespace(obj); err != nil {
		return nil, err
	}
	rules := req.endpoint().review
	req.Representation().WithKind(obj).SetNamespace(req.Namespace)
	obj.SetManagedFields(nil)
	rules.Default(obj)

	// Admission sees a request for a ServiceAccount's token. It must not be able to prevent the answer to who may do what.
	if req.Subresource != "" {
		admitted, err := r.newWrite(ctx, req).admitPosted(ctx, plugin.Create, obj)
		if err != nil {
			return nil, err
		}
		obj = admitted.(Object)
	}
	return obj, rules.ValidateReview(obj)
}
