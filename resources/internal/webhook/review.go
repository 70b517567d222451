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

// review is one question to one webhook.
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
func (a *Admission) reviewFor(ctx context.Context, h *Hook) (*review, error) {
	name, isWanted := h.nameFor(a.Target, a.Operation)
	if !isWanted || !h.objects.Empty() && !selects(h.objects, a.Object) && !selects(h.objects, a.Old) {
		return nil, nil
	}
	if isSelected, err := a.isInNamespaces(ctx, h.namespaces); err != nil || !isSelected {
		return nil, err
	}
	request, err := a.requestAs(name)
	if err != nil {
		return nil, err
	}
	if holds, err := a.meetsConditions(ctx, h, request); errors.Is(err, sqlstore.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		cause := a.discreetly("a match condition cannot be evaluated", err)
		if h.failsOpen() {
			return nil, a.failed(h, cause)
		}
		return nil, Error{apierrors.NewForbidden(a.Names[0].Resource.GroupResource(), a.Name, fmt.Errorf("webhook %q: %w", h.id.name, cause))}
	} else if !holds {
		return nil, nil
	}
	versions := h.spec.AdmissionReviewVersions
	r := &review{hook: h, name: name, object: request.Object.Object, uid: uuid.NewUUID(), kind: metav1.TypeMeta{
		Kind: "AdmissionReview", APIVersion: admissionv1.GroupName + "/" + versions[slices.IndexFunc(versions, IsReviewVersion)],
	}}
	request.UID = r.uid
	if r.body, err = json.Marshal(admissionv1.AdmissionReview{TypeMeta: r.kind, Request: request}); err != nil {
		return nil, document.Malformed(a.discreetly("the object has no form in JSON", err))
	}
	return r, nil
}

func selects(selector labels.Selector, obj runtime.Object) bool {
	labelled, ok := obj.(metav1.Object)
	return ok && selector.Matches(labels.Set(labelled.GetLabels()))
}

func (a *Admission) isInNamespaces(ctx context.Context, selector labels.Selector) (bool, error) {
	isNamespace := a.Names[0].Resource.GroupResource() == corev1.Resource("namespaces")
	switch {
	case selector.Empty(), !a.Namespaced && !isNamespace:
		return true, nil
	case isNamespace && a.Subresource == "" && a.Object != nil:
		return selects(selector, a.Object), nil
	case isNamespace:
		return selects(selector, a.Old), nil
	case a.namespaceLabels == nil:
		found, err := a.Host.NamespaceLabels(ctx, a.Namespace)
		if err != nil {
			return false, err
		}
		a.namespaceLabels = labels.Set(found)
	}
	return selector.Matches(a.namespaceLabels), nil
}

func (a *Admission) requestAs(name int) (request *admissionv1.AdmissionRequest, err error) {
	wanted, made := a.Names[name], a.Names[0]
	request = &admissionv1.AdmissionRequest{
		Kind: metav1.GroupVersionKind(wanted.Kind), Resource: metav1.GroupVersionResource(wanted.Resource), SubResource: a.Subresource,
		RequestKind: new(metav1.GroupVersionKind(made.Kind)), RequestResource: new(metav1.GroupVersionResource(made.Resource)), RequestSubResource: a.Subresource,
		Namespace: a.Namespace, Name: a.Name, Operation: admissionv1.Operation(a.Operation), UserInfo: *a.User,
		DryRun: &a.DryRun, Options: runtime.RawExtension{Object: a.Options},
	}
	if made.Resource.GroupResource() == corev1.Resource("namespaces") {
		request.Namespace = a.Name
	}
	if a.Object != nil {
		request.Object.Object, err = a.Host.Convert(a.Object, 0, name)
	}
	if a.Operation != v1.Create && a.Old != nil && err == nil {
		request.OldObject.Object, err = a.Host.Convert(a.Old, 0, name)
	}
	return request, err
}

// post holds a reply to the rules of v1. Under v1beta1 it need be no more than a verdict.
func (r *review) post(ctx context.Context, caller *Caller) (*admissionv1.AdmissionResponse, error) {
	var reply struct {
		metav1.TypeMeta `json:",inline"`
		Response        *admissionv1.AdmissionResponse `json:"response"`
	}
	if err := caller.Post(ctx, r.hook.endpoint(), time.Duration(*r.hook.spec.TimeoutSeconds)*time.Second, r.body, &reply); err != nil {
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
