// Package defaultroles has the ClusterRoles and ClusterRoleBindings that every cluster starts with, and restores them at each start.
package defaultroles

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/roleaggregation"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// Options say how roles are restored.
type Options struct {
	// Aggregate has the rules of existing aggregated roles brought up to date. It is off if another controller does that.
	Aggregate bool
}

// Restorer puts back whatever the default roles and bindings lack, and keeps what was added to them.
type Restorer struct {
	options  Options
	roles    resources.Client[*rbacv1.ClusterRole]
	bindings resources.Client[*rbacv1.ClusterRoleBinding]
	isDone   atomic.Bool
}

// NewRestorer returns the restorer for one start of a server.
func NewRestorer(registry *resources.Registry, options Options) *Restorer {
	return &Restorer{
		options:  options,
		roles:    resources.NewClient[*rbacv1.ClusterRole](registry),
		bindings: resources.NewClient[*rbacv1.ClusterRoleBinding](registry),
	}
}

// Controller returns a controller that tries Restore again if it has not succeeded yet.
func (r *Restorer) Controller(rt *reconcile.Runtime) reconcile.Runner {
	return reconcile.New(rt, reconcile.Options[reconcile.Singleton]{
		Name: "default-roles",
		Reconcile: func(ctx context.Context, _ reconcile.Singleton) (reconcile.Result, error) {
			return reconcile.Result{}, r.Restore(ctx)
		},
		Sources: []reconcile.Source[reconcile.Singleton]{reconcile.AtStart(reconcile.Singleton{})},
	})
}

// Restore does nothing once it has succeeded. Its writes are concurrent, so that they share commits.
func (r *Restorer) Restore(ctx context.Context) error {
	if r.isDone.Load() {
		return nil
	}
	var writes errgroup.Group
	if r.roles.IsServed() {
		roles, err := r.rolesToRestore(ctx)
		if err != nil {
			return err
		}
		for _, role := range roles {
			writes.Go(func() error { return save(ctx, r.roles, role) })
		}
	}
	if r.bindings.IsServed() {
		for _, binding := range defaultBindings() {
			writes.Go(func() error { return r.restoreBinding(ctx, binding) })
		}
	}
	err := writes.Wait()
	r.isDone.Store(err == nil)
	return err
}

// rolesToRestore returns the default roles that are not as they should be, in the form that they should have.
func (r *Restorer) rolesToRestore(ctx context.Context) ([]*rbacv1.ClusterRole, error) {
	stored, err := roleaggregation.ListRoles(ctx, r.roles)
	if err != nil {
		return nil, err
	}
	all, defaults := maps.Clone(stored), defaultRoles()
	for i, role := range defaults {
		if old := stored[role.Name]; old != nil {
			defaults[i] = restoredRole(old, role)
		}
		all[role.Name] = defaults[i]
	}
	graph := roleaggregation.NewGraph(all)
	return slices.DeleteFunc(defaults, func(role *rbacv1.ClusterRole) bool {
		old := stored[role.Name]
		if old == nil || r.options.Aggregate {
			role.Rules = graph.RulesOf(role)
		}
		return equality.Semantic.DeepEqual(role, old)
	}), nil
}

func restoredRole(old, standard *rbacv1.ClusterRole) *rbacv1.ClusterRole {
	if isOptedOut(old) {
		return old.DeepCopy()
	}
	role := old.DeepCopy()
	restoreMetadata(&role.ObjectMeta, &standard.ObjectMeta)
	for _, rule := range standard.Rules {
		if holds(role.Rules, rule) {
			continue
		}
		if isCovered, _ := rbacvalidation.Covers(role.Rules, []rbacv1.PolicyRule{rule}); !isCovered {
			role.Rules = append(role.Rules, rule)
		}
	}
	if role.AggregationRule == nil || standard.AggregationRule == nil {
		role.AggregationRule = standard.AggregationRule
	} else {
		selectors := &role.AggregationRule.ClusterRoleSelectors
		*selectors = withMissing(*selectors, standard.AggregationRule.ClusterRoleSelectors)
	}
	return role
}

func (r *Restorer) restoreBinding(ctx context.Context, standard *rbacv1.ClusterRoleBinding) error {
	key := resources.KeyOf(standard)
	old, err := r.bindings.Get(ctx, key)
	if apierrors.IsNotFound(err) {
		return save(ctx, r.bindings, standard)
	} else if err != nil || isOptedOut(old) {
		return err
	}
	if old.RoleRef != standard.RoleRef { // which no update can change
		if err := r.bindings.Delete(ctx, key, metav1.NewRVDeletionPrecondition(old.ResourceVersion)); err != nil {
			return err
		}
		return save(ctx, r.bindings, standard)
	}
	binding := old.DeepCopy()
	restoreMetadata(&binding.ObjectMeta, &standard.ObjectMeta)
	binding.Subjects = withMissing(binding.Subjects, standard.Subjects)
	if equality.Semantic.DeepEqual(binding, old) {
		return nil
	}
	return save(ctx, r.bindings, binding)
}

// save creates an object that has no version, and otherwise replaces just that version.
func save[T resources.Object](ctx context.Context, client resources.Client[T], obj T) error {
	write := client.Update
	if obj.GetResourceVersion() == "" {
		write = client.Create
	}
	_, err := write(ctx, obj)
	if apierrors.IsAlreadyExists(err) { // a list leaves out a damaged one, which may have had fewer rights than the default
		_, getErr := client.Get(ctx, resources.KeyOf(obj))
		return cmp.Or(getErr, err)
	}
	return err
}

func isOptedOut(obj resources.Object) bool {
	return obj.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] == "false"
}

// restoreMetadata adds the labels and annotations that are missing. One with another value keeps it.
func restoreMetadata(metadata, standard *metav1.ObjectMeta) {
	maps.Copy(standard.Labels, metadata.Labels)
	maps.Copy(standard.Annotations, metadata.Annotations)
	metadata.Labels, metadata.Annotations = standard.Labels, standard.Annotations
}

func holds[T any](list []T, wanted T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return equality.Semantic.DeepEqual(item, wanted) })
}

func withMissing[T any](list, wanted []T) []T {
	for _, item := range wanted {
		if !holds(list, item) {
			list = append(list, item)
		}
	}
	return list
}
