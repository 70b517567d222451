package authn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/coracle/coracle/resources"
)

// IssueToken answers a TokenRequest for a ServiceAccount.
func (a *Authenticator) IssueToken(ctx context.Context, key resources.Key, request *authenticationv1.TokenRequest) error {
	account, err := resources.NewClient[*corev1.ServiceAccount](a.runtime.Registry).Get(ctx, key)
	if err != nil {
		return err
	}
	if err := validateTokenRequest(request, account); err != nil {
		return err
	}
	claims := accountClaims{Subjects: boundObjects{Namespace: key.Namespace, Account: *referenceTo(account)}, Run: a.process.id}
	if wanted := request.Spec.BoundObjectRef; wanted != nil {
		if err := a.bind(ctx, &claims.Subjects, wanted); err != nil {
			return err
		}
	}
	if len(request.Spec.Audiences) == 0 {
		request.Spec.Audiences = []string{serverAudience}
	}
	now := a.runtime.Now()
	lifetime := time.Duration(*request.Spec.ExpirationSeconds) * time.Second
	claims.ExpiresAtUptime = int64((a.store.Uptime() + lifetime) / time.Second)
	claims.RegisteredClaims = jwt.RegisteredClaims{
		ID: string(uuid.NewUUID()), Issuer: serverAudience,
		Subject: serviceaccount.MakeUsername(key.Namespace, key.Name), Audience: request.Spec.Audiences,
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
	}
	signingKey, err := a.signingKey()
	if err != nil {
		return err
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(signingKey)
	if err != nil {
		return err
	}
	a.uptime.saveAfter(time.Duration(claims.ExpiresAtUptime) * time.Second)
	request.Name, request.UID = account.Name, account.UID
	request.CreationTimestamp = metav1.NewTime(now)
	request.Status = authenticationv1.TokenRequestStatus{Token: token, ExpirationTimestamp: metav1.NewTime(now.Add(lifetime))}
	return nil
}

func validateTokenRequest(request *authenticationv1.TokenRequest, account *corev1.ServiceAccount) error {
	const maxAudienceBytes = 4 << 10 // a token must fit in a header
	kind := schema.GroupKind{Group: authenticationv1.GroupName, Kind: "TokenRequest"}
	invalid := func(cause *field.Error) error {
		return apierrors.NewInvalid(kind, account.Name, field.ErrorList{cause})
	}
	switch {
	case request.Name != "" && request.Name != account.Name:
		return invalid(field.Invalid(field.NewPath("metadata", "name"), request.Name, "must be the account's"))
	case len(fmt.Sprint(request.Spec.Audiences)) > maxAudienceBytes:
		return invalid(field.TooLong(field.NewPath("spec", "audiences"), "", maxAudienceBytes))
	case request.UID != "" && request.UID != account.UID:
		resource := schema.GroupResource{Group: kind.Group, Resource: kind.Kind}
		return apierrors.NewConflict(resource, account.Name, errors.New("the account has another uid"))
	}
	return nil
}

// bind adds the object that the token is to be bound to.
func (a *Authenticator) bind(ctx context.Context, bound *boundObjects, wanted *authenticationv1.BoundObjectReference) (err error) {
	key := resources.Key{Namespace: bound.Namespace, Name: wanted.Name}
	switch schema.FromAPIVersionAndKind(wanted.APIVersion, wanted.Kind).GroupKind() {
	case schema.GroupKind{Kind: "Pod"}:
		return a.bindToPod(ctx, bound, wanted)
	case schema.GroupKind{Kind: "Secret"}:
		if bound.Secret, err = getReference[*corev1.Secret](ctx, a.runtime.Registry, key); err != nil {
			return err
		}
		return checkUID(wanted, bound.Secret.UID)
	case schema.GroupKind{Kind: "Node"}:
		if bound.Node, err = getReference[*corev1.Node](ctx, a.runtime.Registry, resources.Key{Name: wanted.Name}); err != nil {
			return err
		}
		return checkUID(wanted, bound.Node.UID)
	}
	return apierrors.NewBadRequest("a token can be bound to a Pod, a Secret or a Node of apiVersion v1")
}

func (a *Authenticator) bindToPod(ctx context.Context, bound *boundObjects, wanted *authenticationv1.BoundObjectReference) error {
	pod, err := resources.NewClient[*corev1.Pod](a.runtime.Registry).Get(ctx, resources.Key{Namespace: bound.Namespace, Name: wanted.Name})
	if err != nil {
		return err
	}
	if cmp.Or(pod.Spec.ServiceAccountName, "default") != bound.Account.Name {
		return apierrors.NewBadRequest("the pod runs as another ServiceAccount")
	}
	if err := checkUID(wanted, pod.UID); err != nil {
		return err
	}
	bound.Pod = referenceTo(pod)
	if pod.Spec.NodeName == "" {
		return nil
	}
	bound.Node, err = getReference[*corev1.Node](ctx, a.runtime.Registry, resources.Key{Name: pod.Spec.NodeName})
	if apierrors.IsNotFound(err) {
		bound.Node = &reference{Name: pod.Spec.NodeName}
		return nil
	}
	return err
}

func getReference[O resources.Object](ctx context.Context, registry *resources.Registry, key resources.Key) (*reference, error) {
	obj, err := resources.NewClient[O](registry).Get(ctx, key)
	if err != nil {
		return nil, err
	}
	return referenceTo(obj), nil
}

func checkUID(wanted *authenticationv1.BoundObjectReference, uid types.UID) error {
	if wanted.UID != "" && wanted.UID != uid {
		return apierrors.NewConflict(schema.GroupResource{Resource: wanted.Kind}, wanted.Name, errors.New("the object has another uid"))
	}
	return nil
}
