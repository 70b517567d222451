package records

import (
	"regexp"
	"strconv"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources/internal/coraclev1"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/webhook"
	"github.com/coracle/coracle/sqlstore"
)

// An object that takes rights away cannot just be left out when it is damaged. So what it applies to, its scope,
// is stored among its fields too. Those have a checksum of their own, and only requests in that scope are refused.
const scopeField = "scope"

// scopeOf is empty for an object of any other kind.
func scopeOf(obj define.Object) string {
	switch obj := obj.(type) {
	case *coraclev1.CertificateRevocation:
		return obj.Spec.Serial + " " + obj.Spec.User
	case *registrationv1.MutatingWebhookConfiguration, *registrationv1.ValidatingWebhookConfiguration:
		plurals := sets.New[string]()
		for _, spec := range webhook.SpecsOf(obj) {
			for _, rule := range spec.Rules {
				for _, entry := range rule.Resources {
					plural, _, _ := strings.Cut(entry, "/")
					plurals.Insert(plural)
				}
			}
		}
		return " " + strings.Join(sets.List(plurals), " ") // an empty field is not stored
	}
	return ""
}

// RevokedCertificates returns whose certificates a damaged CertificateRevocation refused. Both are empty if that is not known.
func RevokedCertificates(damaged *sqlstore.Record) (user, serial string) {
	serial, user, _ = strings.Cut(damaged.Fields.Get(scopeField), " ")
	return user, serial
}

// WebhookPlurals returns the resources that the rules of a damaged webhook configuration named.
func WebhookPlurals(damaged *sqlstore.Record) (plurals []string, isKnown bool) {
	scope, isKnown := damaged.Fields.Lookup(scopeField)
	return strings.Fields(scope), isKnown
}

// SalvageUID looks in a damaged body for the object's own UID, which comes before any other. It returns "" if there is none.
// A UID that the damage has changed does no more harm than a new one would.
func SalvageUID(damaged *sqlstore.Record) types.UID {
	first := regexp.MustCompile(`"uid":"([0-9a-f-]{36})"|"creationTimestamp":`).FindSubmatch(damaged.Body)
	if first == nil {
		return ""
	}
	return types.UID(first[1])
}

// Placeholder returns an object with the little that is known of a damaged one, for a delete to work on.
func (e Encoder) Placeholder(damaged *sqlstore.Record) define.Object {
	obj := e.Kind.Empty()
	obj.SetNamespace(damaged.Namespace)
	obj.SetName(damaged.Name)
	obj.SetUID(SalvageUID(damaged))
	obj.SetLabels(damaged.Labels.Map())
	obj.SetResourceVersion(strconv.FormatInt(damaged.Revision, 10))
	if _, isNamespace := obj.(*corev1.Namespace); isNamespace { // it needs its finalizer, to be emptied first like any other
		e.Rules.Default(obj)
		e.Rules.PrepareCreate(obj)
	}
	return obj
}
