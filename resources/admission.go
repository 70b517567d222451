package resources

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/coracle/coracle/resources/internal/admission"
	"github.com/coracle/coracle/resources/internal/admission/plugin"
	"github.com/coracle/coracle/resources/internal/patch"
	"github.com/coracle/coracle/resources/internal/redact"
	"github.com/coracle/coracle/resources/internal/webhook"
)

func (r *Registry) newAdmissionChain(reviewAccess webhook.ReviewAccess) *admission.Chain {
	dependencies := admission.Dependencies{
		Store: r.store, Cache: r.cache, Logger: r.logger, WebhookCaller: r.caller, ReviewAccess: reviewAccess,
		Served: func(name string) *Representation {
			if resource := r.catalog.Stored(name); resource != nil && r.catalog.Serves(resource) {
				return resource.Representation
			}
			return nil
		},
	}
	for _, resource := range r.catalog.builtIn.stored {
		dependencies.Kinds = append(dependencies.Kinds, resource.rules)
	}
	return admission.NewChain(admission.Plugins(dependencies))
}

// newAttributes returns what admission is told of every attempt at the write.
func (w *write) newAttributes() plugin.Attributes {
	a := plugin.Attributes{
		Resource:        w.Resource.storedAs,
		RequestResource: w.Resource.name(),
		Subresource:     w.Subresource,
		Name:            w.Name,
		User:            w.User,
		DryRun:          w.DryRun,
		FieldValidation: w.FieldValidation,
		Confidential:    w.Resource.rules.Confidential,
		SkipsWebhooks:   w.SkipsWebhooks,
		Objects:         &w.others,
		Host:            admissionHost{w},
	}
	if w.Resource.Namespaced {
		a.Namespace = w.Namespace
	}
	if !w.FieldManagerDefaulted {
		a.FieldManager = w.FieldManager
	}
	if w.WriteAuthorizer != nil {
		a.Node = w.WriteAuthorizer.Node()
	}
	return a
}

func (w *write) attributesFor(operation plugin.Operation, obj, old runtime.Object) *plugin.Attributes {
	w.attributes.Operation = operation
	w.attributes.Object, w.attributes.OldObject = obj, old
	return &w.attributes
}

// runMutatingAdmission returns the object as the mutating plugins leave it. Its fields have been tracked, so nobody owns what they set.
func (w *write) runMutatingAdmission(ctx context.Context, operation plugin.Operation, obj, old Object) (Object, error) {
	a := w.attributesFor(operation, obj, old)
	if err := w.registry.admission.Mutate(ctx, a); err != nil {
		return nil, err
	}
	mutated := a.Object.(Object)
	if mutated == obj {
		return obj, nil
	}

	// A webhook has replaced the object, and may have changed what only the pipeline should.
	if managedfields.ValidateManagedFields(mutated.GetManagedFields()) != nil {
		w.warn("metadata.managedFields: a webhook's change to them is malformed, and is dropped")
		mutated.SetManagedFields(obj.GetManagedFields())
	}
	if operation == plugin.Create { // in an update, validation refuses a new name
		return mutated, w.redactIfCopied(w.checkNames(mutated))
	}
	return mutated, nil
}

// finalAttributes follows runMutatingAdmission. It takes the valid object and the old one or nil, as they are stored.
func (w *write) finalAttributes(obj, old Object) *plugin.Attributes {
	if e := w.endpoint(); e.scale != nil {
		obj, old = e.kind.FromStored(obj), e.kind.FromStored(old)
	}
	return w.attributesFor(w.attributes.Operation, obj, old)
}

func (w *write) runValidatingAdmission(ctx context.Context, obj, old Object) error {
	return w.registry.admission.Validate(ctx, w.finalAttributes(obj, old))
}

func (w *write) admitDelete(ctx context.Context, old Object, options *metav1.DeleteOptions) error {
	w.attributes.DeleteOptions = options
	return w.registry.admission.Admit(ctx, w.attributesFor(plugin.Delete, nil, old))
}

// admitPosted returns what is posted to an action, a review or a connection, as admission leaves it.
func (w *write) admitPosted(ctx context.Context, operation plugin.Operation, posted runtime.Object) (runtime.Object, error) {
	posted.GetObjectKind().SetGroupVersionKind(w.Representation().GroupVersionKind())
	if named, ok := posted.(Object); ok {
		named.SetNamespace(w.Namespace)
	}
	a := w.attributesFor(operation, posted, nil)
	err := w.registry.admission.Admit(ctx, a)
	return a.Object, err
}

// admissionHost is the plugin.Host of a write.
type admissionHost struct{ w *write }

func (h admissionHost) Warn(texts ...string) { h.w.warn(texts...) }

func (h admissionHost) WithLocksReleased(ctx context.Context, wait func()) error {
	if err := checkMayWait(ctx); err != nil {
		return err
	}
	return h.w.held.WithReleased(ctx, h.w.yielder(ctx), wait)
}

func (h admissionHost) Target() webhook.Target {
	w := h.w
	w.names = w.registry.catalog.webhookNames(w.Resource, w.Subresource)
	target := webhook.Target{Subresource: w.Subresource, Namespaced: w.Resource.Namespaced}
	for _, name := range w.names {
		kind := name.RepresentationOf(w.Subresource).GroupVersionKind()
		target.Names = append(target.Names, webhook.Name{Resource: name.name(), Kind: kind})
	}
	return target
}

// seesStoredKind reports whether plugins are given the stored kind, and not what the client sent.
func (h admissionHost) seesStoredKind() bool {
	return h.w.endpoint().scale == nil && !h.w.endpoint().isPosted()
}

func (h admissionHost) ToRequestKind(obj runtime.Object) runtime.Object {
	if !h.seesStoredKind() {
		return obj
	}
	return h.w.Resource.FromStored(obj.(Object))
}

func (h admissionHost) FromRequestKind(obj runtime.Object) runtime.Object {
	if !h.seesStoredKind() {
		return obj
	}
	return h.w.Resource.toStoredWithDefaults(obj.(Object))
}

func (h admissionHost) Convert(obj runtime.Object, from, to int) (runtime.Object, error) {
	source, target := h.w.names[from].endpoints[h.w.Subresource], h.w.names[to].endpoints[h.w.Subresource]
	switch {
	case source.kind.GroupVersionKind() == target.kind.GroupVersionKind():
		return obj, nil
	case source.scale != nil:
		return source.scale.Convert(obj.(Object), target.scale)
	case source.action == nil:
		return source.kind.Convert(obj.(Object), target.kind)
	}
	// The versions of an action's request have the same fields.
	text, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	converted := target.action.New(target.kind.GroupVersion)
	if err := json.Unmarshal(text, converted); err != nil {
		return nil, err
	}
	converted.GetObjectKind().SetGroupVersionKind(target.kind.GroupVersionKind())
	return converted, nil
}

func (h admissionHost) Patch(obj runtime.Object, name int, p *patch.Patch) (_ runtime.Object, err error) {
	w := h.w
	if w.Resource.rules.Confidential {
		defer redact.Errors(w.Resource.Kind, &err)
		if p.CopiesValues {
			w.valuesCopied = true
			w.Warn = nil
		}
	}
	req := &Request{
		Resource: w.names[name], Namespace: w.Namespace, Subresource: w.Subresource, FieldValidation: metav1.FieldValidationIgnore,
	}
	if !req.endpoint().isPosted() {
		return req.applyPatch(obj.(Object), p)
	}
	patched, err := req.decoder().PatchPosted(obj, p)
	if err == nil && req.endpoint().review != nil {
		req.endpoint().review.Default(patched.(Object))
	}
	return patched, err
}
