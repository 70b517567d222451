package core

import (
	"cmp"
	"crypto/tls"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Secrets defines Secret.
func Secrets() *define.Erased {
	type T = *corev1.Secret
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Secret", Plural: "secrets", Namespaced: true, Confidential: true,
		},
		Default:  defaultSecret,
		Validate: validateSecret,
		Warn:     secretWarnings,
		Update:   define.Update[T]{Validate: validateSecretUpdate},
		Fields:   func(s T) map[string]string { return map[string]string{"type": string(s.Type)} },
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Type", "What the secret is for.", func(s T) string { return string(s.Type) }),
			define.NewColumn("Data", "The number of keys.", func(s T) int64 { return int64(len(s.Data)) }),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func defaultSecret(s *corev1.Secret) {
	s.Type = cmp.Or(s.Type, corev1.SecretTypeOpaque)
	if s.Data == nil && len(s.StringData) > 0 {
		s.Data = map[string][]byte{}
	}
	for key, value := range s.StringData {
		s.Data[key] = []byte(value)
	}
	s.StringData = nil
}

func validateSecret(s *corev1.Secret) field.ErrorList {
	var errs check.Errors
	data := field.NewPath("data")
	if checkDataKeys(&errs, "data", s.Data) > corev1.MaxSecretSize {
		errs.Add(field.TooLong(data, "", corev1.MaxSecretSize))
	}
	has := func(key string) bool {
		_, ok := s.Data[key]
		return ok
	}
	need := func(key string) {
		if !has(key) {
			errs.Required(data.Key(key), "")
		}
	}
	needJSONObject := func(key string) {
		need(key)
		if has(key) && json.Unmarshal(s.Data[key], new(map[string]json.RawMessage)) != nil {
			errs.Invalid(data.Key(key), field.OmitValueType{}, "must be a JSON object")
		}
	}
	switch s.Type {
	case corev1.SecretTypeServiceAccountToken:
		if s.Annotations[corev1.ServiceAccountNameKey] == "" {
			errs.Required(field.NewPath("metadata", "annotations").Key(corev1.ServiceAccountNameKey), "")
		}
	case corev1.SecretTypeDockercfg:
		needJSONObject(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		needJSONObject(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) && !has(corev1.BasicAuthPasswordKey) {
			need(corev1.BasicAuthUsernameKey)
			need(corev1.BasicAuthPasswordKey)
		}
	case corev1.SecretTypeSSHAuth:
		if len(s.Data[corev1.SSHAuthPrivateKey]) == 0 {
			errs.Required(data.Key(corev1.SSHAuthPrivateKey), "")
		}
	case corev1.SecretTypeTLS:
		need(corev1.TLSCertKey)
		need(corev1.TLSPrivateKeyKey)
	}
	return errs.List()
}

func validateSecretUpdate(s, old *corev1.Secret) field.ErrorList {
	errs := check.Errors(apivalidation.ValidateImmutableField(s.Type, old.Type, field.NewPath("type")))
	if ptr.Deref(old.Immutable, false) {
		errs.Unchanged(field.NewPath("immutable"), s.Immutable, old.Immutable, immutableDetail)
		errs.Unchanged(field.NewPath("data"), s.Data, old.Data, immutableDetail)
	}
	return errs.List()
}

func secretWarnings(s, _ *corev1.Secret) []string {
	if s.Type != corev1.SecretTypeTLS {
		return nil
	}
	if _, err := tls.X509KeyPair(s.Data[corev1.TLSCertKey], s.Data[corev1.TLSPrivateKeyKey]); err != nil {
		return []string{"tls.crt and tls.key are not a PEM certificate and its key"}
	}
	return nil
}
