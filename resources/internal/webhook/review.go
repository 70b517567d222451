package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/sqlstore"
)

// IsReviewVersion reports whether a version of AdmissionReview can be sent. The two have the same fields.
func IsReviewVersion(version string) bool { return version == "v1" || version == "v1beta1" }

// review is one AdmissionReview for one webhook.
type review struct {
	hook   *Hook
	name   int
	object runtime.Object // under that name
	kind   metav1.TypeMeta
	uid    types.UID
	body   []byte

	response *admissionv1.AdmissionResponse
	failure  error
}

// reviewFor returns nil if the webhook does not want this operation.
func (d *Dispatcher) reviewFor(ctx context.Context, h *Hook) (*review, error) {
	name, isWanted := h.matchingName(d.Target, d.Operation)
	if !isWanted || !h.objects.Empty() && !selects(h.objects, d.Object) && !selects(h.objects, d.Old) {
		return nil, nil
	}
	if isSelected, err := d.isInNamespaces(h.namespaces); err != nil || !isSelected {
		return nil, err
	}
	request, err := d.requestAs(name)
	if err != nil {
		return nil, err
	}
	if holds, err := d.meetsConditions(ctx, h, request); errors.Is(err, sqlstore.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		cause := d.redacted("a match condition cannot be evaluated", err)
		if h.failsOpen() {
			return nil, d.failed(h, cause)
		}
		return nil, Error{
			apierrors.NewForbidden(d.Names[0].Resource.GroupResource(), d.Name, fmt.Errorf("webhook %q: %w", h.id.name, cause)),
		}
	} else if !holds {
		return nil, nil
	}
	versions := h.spec.AdmissionReviewVersions
	r := &review{hook: h, name: name, object: request.Object.Object, uid: uuid.NewUUID(), kind: metav1.TypeMeta{
		Kind: "AdmissionReview", APIVersion: admissionv1.GroupName + "/" + versions[slices.IndexFunc(versions, IsReviewVersion)],
	}}
	request.UID = r.uid
	if r.body, err = json.Marshal(admissionv1.AdmissionReview{TypeMeta: r.kind, Request: request}); err != nil {
		return nil, document.Malformed(d.redacted("the object has no form in JSON", err))
	}
	return r, nil
}

func selects(selector labels.Selector, obj runtime.Object) bool {
	labelled, ok := obj.(metav1.Object)
	return ok && selector.Matches(labels.Set(labelled.GetLabels()))
}

func (d *Dispatcher) isInNamespaces(selector labels.Selector) (bool, error) {
	isNamespace := d.Names[0].Resource.GroupResource() == corev1.Resource("namespaces")
	switch {
	case selector.Empty(), !d.Namespaced && !isNamespace:
		return true, nil
	case isNamespace && d.Subresource == "" && d.Object != nil:
		return selects(selector, d.Object), nil
	case isNamespace:
		return selects(selector, d.Old), nil
	case d.namespaceLabels == nil:
		namespace, err := d.Objects.Get(corev1.Resource("namespaces"), "", d.Namespace)
		if err != nil {
			return false, err
		}
		d.namespaceLabels = labels.Set(namespace.GetLabels())
	}
	return selector.Matches(d.namespaceLabels), nil
}

func (d *Dispatcher) requestAs(name int) (request *admissionv1.AdmissionRequest, err error) {
	wanted, made := d.Names[name], d.Names[0]
	request = &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind(wanted.Kind), Resource: metav1.GroupVersionResource(wanted.Resource), SubResource: d.Subresource,
		RequestKind: new(metav1.GroupVersionKind(made.Kind)), RequestResource: new(metav1.GroupVersionResource(made.Resource)),
		RequestSubResource: d.Subresource,
		Namespace:          d.Namespace, Name: d.Name, Operation: admissionv1.Operation(d.Operation), UserInfo: *d.User,
		DryRun: &d.DryRun, Options: runtime.RawExtension{Object: d.Options},
	}
	if made.Resource.GroupResource() == corev1.Resource("namespaces") {
		request.Namespace = d.Name
	}
	if d.Object != nil {
		request.Object.Object, err = d.Host.Convert(d.Object, 0, name)
	}
	if d.Operation != v1.Create && d.Old != nil && err == nil {
		request.OldObject.Object, err = d.Host.Convert(d.Old, 0, name)
	}
	return request, err
}

// post calls the webhook and checks its reply. In v1beta1, a reply needs only a response.
func (r *review) post(ctx context.Context, caller *Caller) (*admissionv1.AdmissionResponse, error) {
	var reply struct {
		metav1.TypeMeta `json:",inline"`
		Response        *admissionv1.AdmissionResponse `json:"response"`
	}
	if err := caller.postJSON(ctx, r.hook.endpoint(), time.Duration(*r.hook.spec.TimeoutSeconds)*time.Second, r.body, &reply); err != nil {
		return nil, err
	}
	switch response := reply.Response; {
	case response == nil:
		return nil, errors.New("the reply has no response")
	case r.kind.APIVersion != admissionv1.SchemeGroupVersion.String():
	case reply.TypeMeta != r.kind:
		return nil, errors.New("the reply is no AdmissionReview of " + r.kind.APIVersion)
	case response.UID != r.uid:
		return nil, errors.New("response.uid is not that of the request")
	case !r.hook.id.mutates && (len(response.Patch) > 0 || response.PatchType != nil):
		return nil, errors.New("a validating webhook may send no patch")
	case (len(response.Patch) > 0) != (response.PatchType != nil):
		return nil, errors.New("response.patch and response.patchType go together")
	case response.Allowed && ptr.Deref(response.PatchType, admissionv1.PatchTypeJSONPatch) != admissionv1.PatchTypeJSONPatch:
		return nil, errors.New("response.patchType must be JSONPatch")
	}
	return reply.Response, nil
}
