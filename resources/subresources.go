package resources

import (
	"context"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// RunAction carries out a request to a subresource that IsAction. An empty body is an empty request.
func (r *Registry) RunAction(ctx context.Context, req *Request, body Body) (*metav1.Status, error) {
	w := r.newWrite(ctx, req)
	action := w.endpoint().action
	posted := action.New(w.Representation().GroupVersion)
	if len(body.Data) > 0 {
		decoder := w.decoder()
		decoder.OtherVersions = append(slices.Clone(action.Versions), w.Resource.GroupVersion)
		if err := decoder.DecodeInto(posted, body.MediaType, body.Data); err != nil {
			return nil, err
		}
	}
	if named, ok := posted.(Object); ok {
		if err := w.checkNames(named); err != nil {
			return nil, err
		}
	}
	posted, err := w.admitPosted(ctx, plugin.Create, posted)
	if err != nil {
		return nil, err
	}
	return action.Run(&w.others, w.Namespace, w.Name, posted)
}

// AdmitConnect takes a request to a subresource that TakesPath through admission, and returns the path as that leaves it.
func (r *Registry) AdmitConnect(ctx context.Context, req *Request, path string) (string, error) {
	options := &corev1.ServiceProxyOptions{Path: path} // a node's options have the same one field
	admitted, err := r.newWrite(ctx, req).admitPosted(ctx, plugin.Connect, options)
	if err != nil {
		return "", err
	}
	return admitted.(*corev1.ServiceProxyOptions).Path, nil
}

// Locate returns the target of a subresource that IsConnect, or nil if there is nothing to connect to yet.
func (r *Registry) Locate(ctx context.Context, req *Request, query url.Values) (*Target, error) {
	return req.endpoint().connection.Locate(r.clientFor(ctx, req), req.Namespace, req.Name, query)
}
