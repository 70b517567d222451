package access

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

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

// ownAudience is the issuer of every token, and the audience of those for this server. It never changes with its address.
const ownAudience = "https://kubernetes.default.svc"

// accountClaims are those of Kubernetes, and two more.
type accountClaims struct {
	jwt.RegisteredClaims
	Subjects        boundObjects `json:"kubernetes.io"`
	ExpiresAtUptime int64        `json:"coracle.internal/expires-at-uptime"`
	// Run identifies the run of the server that issued the token. The uptime cannot, because a crash takes it back.
	Run string `json:"coracle.internal/run,omitempty"`
}

type boundObjects struct {
	Namespace string     `json:"namespace"`
	Account   reference  `json:"serviceaccount"`
	Pod       *reference `json:"pod,omitempty"`
	Secret    *reference `json:"secret,omitempty"`
	// Node, beside a pod, only says where that runs.
	Node *reference `json:"node,omitempty"`
}

type reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

func referenceTo(obj resources.Object) *reference { return &reference{obj.GetName(), obj.GetUID()} }

func (c *Service) byAccountToken(token string) (*credential, error) {
	key, err := c.SigningKey()
	if err != nil {
		return nil, err
	}
	var claims accountClaims
	_, err = jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return &key.PublicKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodES256.Alg()}), jwt.WithStrictDecoding(), jwt.WithoutClaimsValidation())
	if err != nil || claims.ExpiresAtUptime <= 0 || len(claims.Audience) == 0 {
		return nil, ErrInvalidCredential
	}
	bound := claims.Subjects
	extra := map[string]authenticationv1.ExtraValue{credentialID: {"JTI=" + claims.ID}}
	for kind, object := range map[string]*reference{"pod": bound.Pod, "node": bound.Node} {
		if object == nil {
			continue
		}
		if extra[extraPrefix+kind+"-name"] = []string{object.Name}; object.UID != "" {
			extra[extraPrefix+kind+"-uid"] = []string{string(object.UID)}
		}
	}
	ends := deadline{uptime: time.Duration(claims.ExpiresAtUptime) * time.Second, isOfThisRun: claims.Run == c.thisRun.id}
	if claims.ExpiresAt != nil {
		ends.date = claims.ExpiresAt.Time
	}
	found := &credential{
		user: authenticatedUser(authenticationv1.UserInfo{
			Username: accountUsername(bound.Namespace, bound.Account.Name), UID: string(bound.Account.UID), Groups: accountGroups(bound.Namespace), Extra: extra,
		}),
		deadline: ends, audiences: claims.Audience,
		stands: func(ctx context.Context) (bool, error) {
			if isRevoked, err := c.wasRevokedBeforeRestore(ctx, &claims); isRevoked || err != nil {
				return false, err
			}
			if ok, err := c.allStand(ctx, &bound); !ok || err != nil {
				return false, err
			}
			return true, c.checkDate(ends)
		},
	}
	c.expiries.expect(ends.uptime)
	return found, nil
}

func (c *Service) allStand(ctx context.Context, bound *boundObjects) (bool, error) {
	stands := func(table *cache.Table[types.UID], namespace string, object *reference) (bool, error) {
		return isLive(ctx, table, cache.Key{Namespace: namespace, Name: object.Name}, object.UID)
	}
	if ok, err := stands(c.accounts, bound.Namespace, &bound.Account); !ok || err != nil {
		return false, err
	}
	switch {
	case bound.Pod != nil: // it needs its token while it shuts down
		pod, err := c.pods.Get(ctx, cache.Key{Namespace: bound.Namespace, Name: bound.Pod.Name})
		return pod != nil && pod.uid == bound.Pod.UID, err
	case bound.Secret != nil:
		return stands(c.secrets, bound.Namespace, bound.Secret)
	case bound.Node != nil:
		return stands(c.nodes, "", bound.Node)
	}
	return true, nil
}

func (c *Service) issueAccountToken(ctx context.Context, req *resources.Request, request *authenticationv1.TokenRequest) error {
	const mostAudienceBytes = 4 << 10 // a token must fit in a header
	kind := schema.GroupKind{Group: authenticationv1.GroupName, Kind: "TokenRequest"}
	account, err := c.Registry.Read(ctx, req)
	switch {
	case err != nil:
		return err
	case request.Name != "" && request.Name != req.Name:
		return apierrors.NewInvalid(kind, req.Name, field.ErrorList{field.Invalid(field.NewPath("metadata", "name"), request.Name, "must be the account's")})
	case len(fmt.Sprint(request.Spec.Audiences)) > mostAudienceBytes:
		return apierrors.NewInvalid(kind, req.Name, field.ErrorList{field.TooLong(field.NewPath("spec", "audiences"), "", mostAudienceBytes)})
	case request.UID != "" && request.UID != account.GetUID():
		return apierrors.NewConflict(schema.GroupResource{Group: kind.Group, Resource: kind.Kind}, req.Name, errors.New("the account has another uid"))
	}
	claims := accountClaims{Subjects: boundObjects{Namespace: req.Namespace, Account: *referenceTo(account)}, Run: c.thisRun.id}
	if wanted := request.Spec.BoundObjectRef; wanted != nil {
		if err := c.bind(ctx, &claims.Subjects, wanted); err != nil {
			return err
		}
	}
	if len(request.Spec.Audiences) == 0 {
		request.Spec.Audiences = []string{ownAudience}
	}
	now, lifetime := c.Now(), time.Duration(*request.Spec.ExpirationSeconds)*time.Second
	claims.ExpiresAtUptime = int64((c.Store.Uptime() + lifetime) / time.Second)
	claims.RegisteredClaims = jwt.RegisteredClaims{
		Issuer: ownAudience, Subject: accountUsername(req.Namespace, req.Name), Audience: request.Spec.Audiences, ID: string(uuid.NewUUID()),
		IssuedAt: jwt.NewNumericDate(now), NotBefore: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
	}
	request.Name, request.UID, request.CreationTimestamp = req.Name, account.GetUID(), metav1.NewTime(now)
	request.Status = authenticationv1.TokenRequestStatus{ExpirationTimestamp: metav1.NewTime(now.Add(lifetime))}
	key, err := c.SigningKey()
	if err == nil {
		c.expiries.expect(time.Duration(claims.ExpiresAtUptime) * time.Second)
		request.Status.Token, err = jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(key)
	}
	return err
}

func (c *Service) bind(ctx context.Context, bound *boundObjects, wanted *authenticationv1.BoundObjectReference) error {
	target := resources.Request{Namespace: bound.Namespace, Name: wanted.Name}
	var into **reference
	switch schema.FromAPIVersionAndKind(wanted.APIVersion, wanted.Kind).GroupKind() {
	case schema.GroupKind{Kind: "Pod"}:
		target.Resource, into = c.Catalog.Stored("pods"), &bound.Pod
	case schema.GroupKind{Kind: "Secret"}:
		target.Resource, into = c.Catalog.Stored("secrets"), &bound.Secret
	case schema.GroupKind{Kind: "Node"}:
		target.Resource, target.Namespace, into = c.Catalog.Stored("nodes"), "", &bound.Node
	default:
		return apierrors.NewBadRequest("a token can be bound to a Pod, a Secret or a Node of apiVersion v1")
	}
	obj, err := c.Registry.Read(ctx, &target)
	if err != nil {
		return err
	}
	pod, isPod := obj.(*corev1.Pod)
	if isPod && cmp.Or(pod.Spec.ServiceAccountName, "default") != bound.Account.Name {
		return apierrors.NewBadRequest("the pod runs as another ServiceAccount")
	}
	if wanted.UID != "" && wanted.UID != obj.GetUID() {
		return apierrors.NewConflict(schema.GroupResource{Resource: wanted.Kind}, wanted.Name, errors.New("the object has another uid"))
	}
	if *into = referenceTo(obj); !isPod || pod.Spec.NodeName == "" {
		return nil
	}
	bound.Node = &reference{Name: pod.Spec.NodeName}
	node, err := c.Registry.Read(ctx, &resources.Request{Resource: c.Catalog.Stored("nodes"), Name: pod.Spec.NodeName})
	if err == nil {
		bound.Node = referenceTo(node)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
