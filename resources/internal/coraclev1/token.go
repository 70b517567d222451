package coraclev1

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

const (
	maxLifetimeSeconds = 1 << 32
	maxGroups          = 64
	maxNameBytes       = 512
)

// Tokens defines Token.
func Tokens() *define.Erased {
	type T = *Token
	return define.Resource[T]{
		Traits:     define.Traits{GroupVersion: GroupVersion(), Kind: "Token", Plural: "tokens"},
		Default:    defaultToken,
		BeginWrite: completeToken,
		Validate:   validateToken,
		Update: define.Update[T]{ResetFields: []string{"status"}, Validate: func(token, old T) field.ErrorList {
			var errs check.Errors
			errs.Unchanged(field.NewPath("spec"), token.Spec, old.Spec, "cannot be changed; make a new token")
			return errs.List()
		}},
		Subresources: []define.Subresource[T]{{Name: "status", Update: define.Update[T]{
			ResetFields: []string{"spec"},
			Prepare:     prepareTokenStatus,
		}}},
		UniqueKeys: func(token T) []string { return []string{hashKey(token)} },
		Fields:     func(token T) map[string]string { return map[string]string{"spec.user": token.Spec.User} },
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("User", "Who the bearer is.", func(t T) string { return t.Spec.User }),
			define.NewColumn("Role", "The role that the token itself has.", roleCell),
			define.NewColumn("Namespace", "Where that role holds.", namespaceCell),
			define.NewColumn("Lifetime", "The lifetime that the token was given.", lifetimeCell),
			define.AgeColumn[T](),
			define.NewColumn("Groups", "The bearer's groups.", func(t T) string { return strings.Join(t.Spec.Groups, ",") }).Wide(),
		},
	}.Erase()
}

// hashKey keeps anybody from making a second Token for a hash that they have read, and so taking over its bearer.
func hashKey(token *Token) string { return "token/" + token.Spec.SHA256 }

// completeToken sets the expiry of a new token, and ties it to the namespace of its role.
func completeToken(c define.WriteContext, token, old *Token) error {
	if old != nil {
		return nil
	}
	token.Status = TokenStatus{}
	if token.Spec.LifetimeSeconds > 0 {
		uptime, lifetime := c.Uptime(), time.Duration(token.Spec.LifetimeSeconds)*time.Second
		token.Status.ExpiresAtUptime = int64((uptime + lifetime + time.Second - 1) / time.Second)
		token.Status.ExpirationTimestamp = new(metav1.NewTime(token.CreationTimestamp.Add(lifetime)))
		token.Status.DatedAtUptimeMilliseconds = uptime.Milliseconds()
	}
	if isTaken, err := c.IsKeyTaken(hashKey(token)); err != nil {
		return err
	} else if isTaken {
		return apierrors.NewForbidden(GroupVersion().WithResource("tokens").GroupResource(),
			token.Name, errors.New("a token with this hash exists"))
	}
	role := token.Spec.Role
	if role == nil || role.Namespace == "" {
		return nil
	}
	namespace, err := c.Get(corev1.Resource("namespaces"), "", role.Namespace)
	if err != nil {
		return err
	}
	token.Status.NamespaceUID = namespace.GetUID()
	token.OwnerReferences = append(slices.DeleteFunc(token.OwnerReferences, isNamespace),
		metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: role.Namespace, UID: namespace.GetUID()})
	return nil
}

// prepareTokenStatus lets a token's date move. Its running time can only be cut short, and a name that has been used stays used.
func prepareTokenStatus(token, old *Token) {
	status := &token.Status
	status.ExpiresAtUptime, status.NamespaceUID = old.Status.ExpiresAtUptime, old.Status.NamespaceUID
	status.Expired = status.Expired || old.Status.Expired
	if status.ExpirationTimestamp == nil {
		status.ExpirationTimestamp, status.DatedAtUptimeMilliseconds = old.Status.ExpirationTimestamp, old.Status.DatedAtUptimeMilliseconds
	}
	joined := map[string]types.UID{}
	maps.Copy(joined, status.JoinedNodes)
	maps.Copy(joined, old.Status.JoinedNodes)
	if len(joined) > 0 {
		status.JoinedNodes = joined
	}
}

func isNamespace(owner metav1.OwnerReference) bool {
	return owner.APIVersion == "v1" && owner.Kind == "Namespace"
}

func validateToken(token *Token) field.ErrorList {
	var errs check.Errors
	spec, path := &token.Spec, field.NewPath("spec")
	if hash, err := hex.DecodeString(spec.SHA256); err != nil || len(hash) != sha256.Size || spec.SHA256 != strings.ToLower(spec.SHA256) {
		// It may be the token itself, by mistake.
		errs.Invalid(path.Child("sha256"), field.OmitValueType{}, "must be 64 lower-case hex digits")
	}
	checkSubject(&errs, path.Child("user"), spec.User)
	if strings.HasPrefix(spec.User, "system:serviceaccount:") {
		errs.Invalid(path.Child("user"), spec.User, "is a ServiceAccount, whose tokens come from `kubectl create token`")
	}
	if len(spec.Groups) > maxGroups {
		errs.Add(field.TooMany(path.Child("groups"), len(spec.Groups), maxGroups))
	}
	for i, group := range spec.Groups {
		checkSubject(&errs, path.Child("groups").Index(i), group)
	}
	check.Between(&errs, path.Child("lifetimeSeconds"), &spec.LifetimeSeconds, 0, maxLifetimeSeconds)
	if role, path := spec.Role, path.Child("role"); role != nil {
		check.OneOf(&errs, path.Child("kind"), role.Kind, "ClusterRole", "Role")
		if errs.NotEmpty(path.Child("name"), role.Name) {
			errs.PathSegment(path.Child("name"), role.Name)
		}
		if role.Kind == "Role" {
			errs.NotEmpty(path.Child("namespace"), role.Namespace)
		}
	}
	if spec.Join != nil {
		checkJoin(&errs, path, spec)
	} else if spec.Agent != nil {
		checkAgent(&errs, path, spec)
	}
	return errs.List()
}

func checkSubject(errs *check.Errors, path *field.Path, name string) {
	switch {
	case !errs.NotEmpty(path, name):
	case len(name) > maxNameBytes:
		errs.Add(field.TooLong(path, "", maxNameBytes))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name):
		errs.Invalid(path, name, "must be text without control characters, and with no space at either end")
	}
}

func roleCell(token *Token) string {
	if role := token.Spec.Role; role != nil {
		return role.Kind + "/" + role.Name
	}
	return "<none>"
}

func namespaceCell(token *Token) string {
	switch role := token.Spec.Role; {
	case role == nil:
		return "<none>"
	case role.Namespace == "":
		return "<all>"
	default:
		return role.Namespace
	}
}

func lifetimeCell(token *Token) string {
	switch {
	case token.Status.Expired || token.Status.ExpiredByClock:
		return "expired"
	case token.Spec.LifetimeSeconds == 0:
		return "unlimited"
	}
	return duration.HumanDuration(time.Duration(token.Spec.LifetimeSeconds) * time.Second)
}
