package authn

import (
	"context"
	"time"

	"github.com/golang-jwt/jwt/v5"
	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/resources/cache"
)

// serverAudience is the issuer of every token, and the audience of those for this server. It never changes with its address.
const serverAudience = "https://kubernetes.default.svc"

// accountClaims are those of Kubernetes, and two more.
type accountClaims struct {
	jwt.RegisteredClaims
	Subjects        boundObjects `json:"kubernetes.io"`
	ExpiresAtUptime int64        `json:"coracle.internal/expires-at-uptime"`
	// Run identifies the server process that issued the token. The uptime cannot, because a crash takes it back.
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

func (a *Authenticator) verifyAccountToken(token string) (*credential, error) {
	key, err := a.signingKey()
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
	expiry := deadline{uptime: time.Duration(claims.ExpiresAtUptime) * time.Second, isOfThisRun: claims.Run == a.process.id}
	if claims.ExpiresAt != nil {
		expiry.date = claims.ExpiresAt.Time
	}
	found := &credential{
		user:     claims.user(),
		deadline: expiry, audiences: claims.Audience,
		isValid: func(ctx context.Context) (bool, error) {
			if isRevoked, err := a.wasRevokedBeforeRestore(ctx, &claims); isRevoked || err != nil {
				return false, err
			}
			if ok, err := a.boundObjectsExist(ctx, &bound); !ok || err != nil {
				return false, err
			}
			return true, a.checkDate(expiry)
		},
	}
	a.uptime.saveAfter(expiry.uptime)
	return found, nil
}

func (c *accountClaims) user() *User {
	bound := &c.Subjects
	extra := extraWithCredentialID("JTI=" + c.ID)
	describe := func(object *reference, nameKey, uidKey string) {
		if object == nil {
			return
		}
		extra[nameKey] = []string{object.Name}
		if object.UID != "" {
			extra[uidKey] = []string{string(object.UID)}
		}
	}
	describe(bound.Pod, serviceaccount.PodNameKey, serviceaccount.PodUIDKey)
	describe(bound.Node, serviceaccount.NodeNameKey, serviceaccount.NodeUIDKey)
	return authenticatedUser(authenticationv1.UserInfo{
		Username: serviceaccount.MakeUsername(bound.Namespace, bound.Account.Name), UID: string(bound.Account.UID),
		Groups: serviceaccount.MakeGroupNames(bound.Namespace), Extra: extra,
	})
}

func (a *Authenticator) boundObjectsExist(ctx context.Context, bound *boundObjects) (bool, error) {
	exists := func(table *cache.Table[types.UID], namespace string, object *reference) (bool, error) {
		return hasUID(ctx, table, cache.Key{Namespace: namespace, Name: object.Name}, object.UID)
	}
	if ok, err := exists(a.accounts, bound.Namespace, &bound.Account); !ok || err != nil {
		return false, err
	}
	switch {
	case bound.Pod != nil:
		return exists(a.pods, bound.Namespace, bound.Pod)
	case bound.Secret != nil:
		return exists(a.secrets, bound.Namespace, bound.Secret)
	case bound.Node != nil:
		return exists(a.nodes, "", bound.Node)
	}
	return true, nil
}
