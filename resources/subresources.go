package resources

import (
	"context"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// Target is the server that a request to a connecting subresource goes to.
type Target = define.Target

// Locate returns the target of a subresource that Connects, or nil if there is nothing to connect to yet.
func (r *Registry) Locate(ctx context.Context, req *Request, query url.Values) (*Target, error) {
	return req.facet().connect.Locate(cluster{ctx, r, req}, req.Namespace, req.Name, query)
}

// Act carries out a request to a subresource that Acts. An empty body is an empty request.
func (r *Registry) Act(ctx context.Context, req *Request, body Body) (*metav1.Status, error) {
	f := req.facet()
	request := f.action.New(f.form.GroupVersion)
	if len(body.Data) > 0 {
		if err := req.decodeInto(request, body, noOld, append(slices.Clone(f.action.Versions), req.Resource.GroupVersion)...); err != nil {
			return nil, err
		}
	}
	if named, ok := request.(Object); ok {
		if err := req.checkNames(named); err != nil {
			return nil, err
		}
	}
	request, err := r.admitPosted(ctx, req, request)
	if err != nil {
		return nil, err
	}
	return f.action.Run(cluster{ctx, r, req}, req.Namespace, req.Name, request)
}
