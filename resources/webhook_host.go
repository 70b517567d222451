package resources

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/coracle/coracle/resources/internal/autoscaling"
	"github.com/coracle/coracle/resources/internal/custom"
	"github.com/coracle/coracle/resources/internal/extensions"
	"github.com/coracle/coracle/resources/internal/patch"
)

// An admission is the webhook.Host of its request.

// convert returns one of the resource's objects as an equivalent resource has it. The two may share parts.
func (r *Resource) convert(obj Object, to *Resource) (Object, error) {
	if r.custom != nil {
		return r.custom.Convert(obj.(*custom.Object), to.custom)
	}
	return to.present(r.toStored(obj)), nil
}

func (a *admission) Convert(obj runtime.Object, from, to int) (runtime.Object, error) {
	source, target := a.target.Names[from].Kind, a.target.Names[to].Kind
	switch action := a.req.facet().action; {
	case source == target:
		return obj, nil
	case action != nil: // whose versions have the same fields
		other := action.New(target.GroupVersion())
		text, err := json.Marshal(obj)
		if err == nil {
			err = json.Unmarshal(text, other)
		}
		other.GetObjectKind().SetGroupVersionKind(target)
		return other, err
	case a.req.Subresource == "scale":
		scale := newResource(autoscaling.Scale())
		old := scale.renamed(extensions.Scale())
		if source == scale.groupVersionKind() {
			return scale.convert(obj.(Object), old)
		}
		return old.convert(obj.(Object), scale)
	}
	return a.names[from].convert(obj.(Object), a.names[to])
}

func (a *admission) Patched(obj runtime.Object, name int, p *patch.Patch) (_ runtime.Object, err error) {
	req := &Request{
		Resource: a.names[name], Namespace: a.req.Namespace, Subresource: a.req.Subresource, FieldValidation: metav1.FieldValidationIgnore,
	}
	defer req.beDiscreet(&err)
	if p.Relocates && req.isConfidential() {
		a.isShuffled, a.req.Warn = true, nil
	}
	f := req.facet()
	if f.action == nil && f.connect == nil && f.question == nil {
		return req.patched(obj.(Object), p)
	}
	text, err := json.Marshal(obj)
	if err == nil {
		text, err = p.Apply(text)
	}
	if err != nil {
		return nil, err
	}
	next := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(runtime.Object)
	if _, err := f.form.decodeBody(Body{Data: text}, next, noOld); err != nil {
		return nil, err
	}
	if next.GetObjectKind().SetGroupVersionKind(f.form.groupVersionKind()); f.question != nil {
		f.question.Default(next.(Object))
	}
	return next, nil
}

func (a *admission) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := cluster{ctx, a.registry, a.req}.Get(corev1.Resource(storedNamespaces), "", name)
	if err != nil {
		return nil, err
	}
	return namespace.GetLabels(), nil
}

func (a *admission) Warn(texts ...string) { a.req.warn(texts...) }

func (a *admission) ReviewAccess(ctx context.Context, review *authorizationv1.SubjectAccessReview) error {
	if a.registry.reviewAccess == nil {
		return errors.New("there is no authorizer")
	}
	return a.registry.reviewAccess(ctx, review)
}

// admitPosted takes what is posted to an action or as a question through the webhooks, as a create.
func (r *Registry) admitPosted(ctx context.Context, req *Request, posted runtime.Object) (runtime.Object, error) {
	req, err := r.withWebhooks(ctx, req)
	if err != nil || req.admission == nil {
		return posted, err
	}
	posted.GetObjectKind().SetGroupVersionKind(req.Representation().groupVersionKind())
	if named, ok := posted.(Object); ok {
		named.SetNamespace(req.Namespace)
	}
	return req.admission.pass(ctx, req.admission.ofWrite(req.Name, posted, nil))
}

// AdmitProxying takes a request to a subresource that TakesPath through the webhooks, and returns the path as they leave it.
func (r *Registry) AdmitProxying(ctx context.Context, req *Request, path string) (string, error) {
	req, err := r.withWebhooks(ctx, req)
	if err != nil || req.admission == nil {
		return path, err
	}
	options := &corev1.ServiceProxyOptions{Path: path} // a node's have the same one field
	options.SetGroupVersionKind(req.Representation().groupVersionKind())
	admitted, err := req.admission.pass(ctx, req.admission.of(admissionv1.Connect, req.Name, options, nil, nil))
	if err != nil {
		return "", err
	}
	return admitted.(*corev1.ServiceProxyOptions).Path, nil
}
