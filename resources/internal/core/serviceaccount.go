package core

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources/internal/define"
)

// ServiceAccounts defines ServiceAccount.
func ServiceAccounts() *define.Erased {
	type T = *corev1.ServiceAccount
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "ServiceAccount", Plural: "serviceaccounts", ShortNames: []string{"sa"},
			Namespaced: true, DeleteReturnsObject: true,
		},
		PrepareCreate: keepOnlySecretNames,
		Warn:          serviceAccountWarnings,
		Update:        define.Update[T]{Prepare: func(account, _ T) { keepOnlySecretNames(account) }},
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Secrets", "How many secrets it lists.", func(account T) int64 { return int64(len(account.Secrets)) }),
			define.AgeColumn[T](),
		},
	}.Erase()
}

func keepOnlySecretNames(account *corev1.ServiceAccount) {
	for i, secret := range account.Secrets {
		account.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
	}
}

func serviceAccountWarnings(account, old *corev1.ServiceAccount) []string {
	const key = "kubernetes.io/enforce-mountable-secrets"
	if !metav1.HasAnnotation(account.ObjectMeta, key) || old != nil && metav1.HasAnnotation(old.ObjectMeta, key) {
		return nil
	}
	return []string{"metadata.annotations[" + key + "]: is deprecated, and not enforced; keep secrets apart with namespaces"}
}
