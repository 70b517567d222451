// Package coordination defines the resources of the coordination.k8s.io group.
package coordination

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Leases defines Lease.
func Leases() *define.Erased {
	type T = *coordinationv1.Lease
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: coordinationv1.SchemeGroupVersion, Kind: "Lease", Plural: "leases", Namespaced: true,
			CreateOnUpdate: true, UpdateNeedsVersion: true, AllowsUnqualifiedFinalizers: true,
		},
		PrepareCreate: dropCoordinatedElection,
		Update:        define.Update[T]{Prepare: func(lease, _ T) { dropCoordinatedElection(lease) }},
		Validate:      validateLease,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("Holder", "Who holds the lease.", func(l T) string { return ptr.Deref(l.Spec.HolderIdentity, "") }),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// dropCoordinatedElection clears the fields of a feature that kube-apiserver ships switched off.
func dropCoordinatedElection(lease *coordinationv1.Lease) {
	lease.Spec.Strategy, lease.Spec.PreferredHolder = nil, nil
}

func validateLease(lease *coordinationv1.Lease) field.ErrorList {
	var errs check.Errors
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil && *seconds <= 0 {
		errs.Invalid(field.NewPath("spec", "leaseDurationSeconds"), *seconds, "must be positive")
	}
	if transitions := lease.Spec.LeaseTransitions; transitions != nil && *transitions < 0 {
		errs.Invalid(field.NewPath("spec", "leaseTransitions"), *transitions, "must not be negative")
	}
	return errs.List()
}
