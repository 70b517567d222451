package revocation

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/coracle/coracle/sqlstore"
)

// grant is what a binding gives to one of its subjects. The name of the binding makes no difference to that.
type grant struct {
	namespace string
	role      rbacv1.RoleRef
	subject   rbacv1.Subject
}

// bindingIn reads a ClusterRoleBinding too, which has the same fields. It returns nil for a damaged record.
func bindingIn(r *sqlstore.Record) *rbacv1.RoleBinding {
	binding := new(rbacv1.RoleBinding)
	if json.Unmarshal(r.Body, binding) != nil {
		return nil
	}
	return binding
}

func grantOf(binding *rbacv1.RoleBinding, subject rbacv1.Subject) grant {
	if subject.Kind == rbacv1.ServiceAccountKind {
		subject.Namespace = cmp.Or(subject.Namespace, binding.Namespace)
	}
	return grant{binding.Namespace, binding.RoleRef, subject}
}

// grantsIn returns none for a damaged record.
func grantsIn(r *sqlstore.Record) (grants []grant) {
	if binding := bindingIn(r); binding != nil {
		for _, subject := range binding.Subjects {
			grants = append(grants, grantOf(binding, subject))
		}
	}
	return grants
}

// findWithdrawnGrants finds the grants that another state knows to have been taken away. One that went together with its namespace or
// its ServiceAccount was not taken from anybody: it is part of what a restore is meant to bring back.
func (m *Merger) findWithdrawnGrants(other *state) {
	backup := m.backup
	isGone := func(key sqlstore.Key) bool {
		return backup.objects[key] != nil && other.hasInvalidated(backup, backup.objects[key])
	}
	for _, o := range backup.all(storedBindings, storedClusterBindings) {
		own := other.objects[o.key]
		isKnown := other.lacks(o.key) || own != nil && own.record != nil
		if !isKnown || !other.includes(backup, o.revision) || isGone(sqlstore.Key{Resource: storedNamespaces, Name: o.key.Namespace}) {
			continue
		}
		for _, g := range o.grants {
			account := sqlstore.Key{Resource: storedAccounts, Namespace: g.subject.Namespace, Name: g.subject.Name}
			if !other.grants.Has(g) && (g.subject.Kind != rbacv1.ServiceAccountKind || !isGone(account)) {
				m.withdrawnIn[g] = append(m.withdrawnIn[g], other)
			}
		}
	}
	for _, o := range backup.all(storedBindings, storedClusterBindings, storedClusterRoles, storedRoles) {
		own := other.objects[o.key]
		if other.hasInvalidated(backup, o) || own != nil && own.revision > o.revision && other.includes(backup, o.revision) {
			m.report.Bindings = append(m.report.Bindings, o.describe())
		}
	}
}

// isWithdrawn is false for a grant that was taken away and then given again, be that before the backup or after it.
func (m *Merger) isWithdrawn(g grant) bool {
	states := append([]*state{m.backup}, m.others...)
	return slices.ContainsFunc(m.withdrawnIn[g], func(other *state) bool {
		return !slices.ContainsFunc(states, func(later *state) bool {
			return later.grants.Has(g) && later.includes(other, other.asOf.Revision)
		})
	})
}

// dropWithdrawnGrants takes their subjects out of the bindings, and drops a binding that has none left.
func (m *Merger) dropWithdrawnGrants() {
	for _, o := range m.backup.all(storedBindings, storedClusterBindings) {
		if !slices.ContainsFunc(o.grants, m.isWithdrawn) {
			continue
		}
		record := o.record.Record
		binding := bindingIn(&record) // it was decoded when the state was read
		binding.Subjects = slices.DeleteFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
			isWithdrawn := m.isWithdrawn(grantOf(binding, subject))
			if isWithdrawn {
				m.addStaysRevoked(fmt.Sprintf("the %s, for the %s %q", o.describe(), subject.Kind, subject.Name))
			}
			return isWithdrawn
		})
		m.dropped.Insert(o.key)
		m.report.Bindings = slices.DeleteFunc(m.report.Bindings, func(listed string) bool { return listed == o.describe() })
		if len(binding.Subjects) > 0 {
			record.Body, _ = json.Marshal(binding) // it has just been decoded
			m.add(record)
		}
	}
}
