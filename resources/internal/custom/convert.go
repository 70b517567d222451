package custom

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

const (
	conversionTimeout = 30 * time.Second
	// A request counts against the server's limits while it waits. So only a few may call one webhook at a time,
	// and the others are soon refused.
	maxConversions    = 32
	maxConversionWait = 500 * time.Millisecond
)

// ConvertsByWebhook reports whether a read or a write may have to wait for one.
func (d *Definition) ConvertsByWebhook() bool {
	conversion := d.Summary.Spec.Conversion
	return conversion != nil && conversion.Strategy == apiextensionsv1.WebhookConverter
}

// Convert returns an object in another version. It leaves the object as it is, but may share its parts.
func (v *Version) Convert(obj *Object, to *Version) (converted *Object, err error) {
	switch isEmpty := obj.Name == "" && len(obj.Content) == 0; {
	case v == to:
		return obj, nil
	case v.Definition.ConvertsByWebhook() && !isEmpty:
		select {
		case v.Definition.converting <- struct{}{}:
			defer func() { <-v.Definition.converting }()
		case <-time.After(maxConversionWait):
			message := "too many requests are waiting for the conversion webhook of " + v.Definition.Summary.Name
			return nil, apierrors.NewTooManyRequests(message, 1)
		}
		if converted, err = v.callWebhook(obj, to); errors.Is(err, sqlstore.ErrUnavailable) {
			return nil, err
		} else if err != nil {
			return nil, apierrors.NewInternalError(fmt.Errorf("the conversion webhook of %s failed: %w", v.Definition.Summary.Name, err))
		}
	default:
		converted = obj.DeepCopyObject().(*Object)
	}
	converted.SetGroupVersionKind(to.Kind)
	if s, err := to.structure(); err == nil {
		converted.prune(s)
	} else if !isChanged(err) { // a write is then refused in its commit
		return nil, err
	}
	return converted, nil
}

func (v *Version) callWebhook(obj *Object, to *Version) (*Object, error) {
	settings := v.Definition.Summary.Spec.Conversion.Webhook
	// The two versions of a review differ only in name.
	versions := settings.ConversionReviewVersions
	known := versions[max(slices.IndexFunc(versions, webhook.IsReviewVersion), 0)]
	text, err := obj.MarshalJSON()
	if err != nil {
		return nil, err
	}
	request := apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{Kind: "ConversionReview", APIVersion: apiextensionsv1.GroupName + "/" + known},
		Request: &apiextensionsv1.ConversionRequest{
			UID: uuid.NewUUID(), DesiredAPIVersion: to.Kind.GroupVersion().String(), Objects: []runtime.RawExtension{{Raw: text}},
		},
	}
	var reply apiextensionsv1.ConversionReview
	// The result may be shared among watchers, so it is no one request's to cancel.
	if err := v.Definition.Call(endpointOf(settings.ClientConfig), conversionTimeout, &request, &reply); err != nil {
		return nil, err
	}
	switch response := reply.Response; {
	case response == nil || known == "v1" && (response.UID != request.Request.UID || reply.TypeMeta != request.TypeMeta):
		return nil, errors.New("its reply is no response to the ConversionReview that was sent")
	case response.Result.Status != metav1.StatusSuccess:
		return nil, fmt.Errorf("it says %.1000q", response.Result.Message)
	case len(response.ConvertedObjects) != 1:
		return nil, fmt.Errorf("it returned %d objects for one", len(response.ConvertedObjects))
	}
	return readConverted(reply.Response.ConvertedObjects[0].Raw, obj, to)
}

// readConverted takes of the webhook's metadata only the labels and annotations.
func readConverted(text []byte, original *Object, to *Version) (*Object, error) {
	converted := new(Object)
	if err := errors.Join(document.CheckText(text), document.CheckShape(text), json.Unmarshal(text, converted)); err != nil {
		return nil, err
	}
	switch {
	case converted.GroupVersionKind() != to.Kind:
		return nil, fmt.Errorf("it returned kind %.100q of apiVersion %.300q", converted.Kind, converted.APIVersion)
	case converted.Name != original.Name || converted.Namespace != original.Namespace || converted.UID != original.UID:
		return nil, errors.New("it changed the name, the namespace or the uid")
	}
	labels, annotations, path := converted.Labels, converted.Annotations, field.NewPath("metadata")
	converted.ObjectMeta = *original.DeepCopy()
	converted.strictErrs = nil
	converted.Labels, converted.Annotations = labels, annotations
	errs := append(metavalidation.ValidateLabels(labels, path.Child("labels")),
		apivalidation.ValidateAnnotations(annotations, path.Child("annotations"))...)
	if len(errs) > 0 {
		return nil, errs[0]
	}
	return converted, nil
}

func endpointOf(config *apiextensionsv1.WebhookClientConfig) webhook.Endpoint {
	to := webhook.Endpoint{URL: ptr.Deref(config.URL, ""), CABundle: config.CABundle}
	if s := config.Service; s != nil {
		to.Service = &webhook.Service{Namespace: s.Namespace, Name: s.Name, Path: ptr.Deref(s.Path, ""), Port: ptr.Deref(s.Port, 443)}
	}
	return to
}
