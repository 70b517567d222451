package backup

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

// hearBindings notes the grants that a witness knows to have been taken away. One that went together with its namespace or
// its ServiceAccount was not taken from anybody: it is part of what a restore is meant to bring back.
func (c *carrier) hearBindings(w *survey) {
	b := c.backup
	hasGone := func(key sqlstore.Key) bool { return b.objects[key] != nil && w.hasEnded(b, b.objects[key]) }
	for _, o := range b.all(storedBindings, storedClusterBindings) {
		own := w.objects[o.key]
		isKnown := w.lacks(o.key) || own != nil && own.record != nil
		if !isKnown || !w.hasSeen(b, o.revision) || hasGone(sqlstore.Key{Resource: storedNamespaces, Name: o.key.Namespace}) {
			continue
		}
		for _, g := range o.grants {
			account := sqlstore.Key{Resource: storedAccounts, Namespace: g.subject.Namespace, Name: g.subject.Name}
			if !w.grants.Has(g) && (g.subject.Kind != rbacv1.ServiceAccountKind || !hasGone(account)) {
				c.withdrawnIn[g] = append(c.withdrawnIn[g], w)
			}
		}
	}
	for _, o := range b.all(storedBindings, storedClusterBindings, storedClusterRoles, storedRoles) {
		if own := w.objects[o.key]; w.hasEnded(b, o) || own != nil && own.revision > o.revision && w.hasSeen(b, o.revision) {
			c.report.Bindings = append(c.report.Bindings, o.describe())
		}
	}
}

// isWithdrawn is false for a grant that was taken away and then given again, be that before the backup or after it.
func (c *carrier) isWithdrawn(g grant) bool {
	states := append([]*survey{c.backup}, c.witnesses...)
	return slices.ContainsFunc(c.withdrawnIn[g], func(w *survey) bool {
		return !slices.ContainsFunc(states, func(later *survey) bool { return later.grants.Has(g) && later.hasSeen(w, w.moment.Revision) })
	})
}

// dropWithdrawnGrants takes their subjects out of the bindings, and drops a binding that has none left.
func (c *carrier) dropWithdrawnGrants() {
	for _, o := range c.backup.all(storedBindings, storedClusterBindings) {
		if !slices.ContainsFunc(o.grants, c.isWithdrawn) {
			continue
		}
		record := o.record.Record
		binding := bindingIn(&record) // the survey has decoded it
		binding.Subjects = slices.DeleteFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
			isWithdrawn := c.isWithdrawn(grantOf(binding, subject))
			if isWithdrawn {
				c.report.StayRevoked = append(c.report.StayRevoked, fmt.Sprintf("the %s, for the %s %q", o.describe(), subject.Kind, subject.Name))
			}
			return isWithdrawn
		})
		c.dropped.Insert(o.key)
		c.report.Bindings = slices.DeleteFunc(c.report.Bindings, func(listed string) bool { return listed == o.describe() })
		if len(binding.Subjects) > 0 {
			record.Body, _ = json.Marshal(binding) // it has just been decoded
			c.add(record)
		}
	}
}
