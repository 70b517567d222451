package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

const (
	storedClusterRoles    = "clusterroles." + rbacv1.GroupName
	storedClusterBindings = "clusterrolebindings." + rbacv1.GroupName
)

// restoreAccessDefaults puts back whatever the default roles and bindings lack, and keeps what was added to them.
// The writes are concurrent so that they share commits.
func (s *Set) restoreAccessDefaults(ctx context.Context) error {
	var writes []func() error
	if s.serves(storedClusterRoles) {
		roles, err := s.rolesToRestore(ctx)
		if err != nil {
			return err
		}
		for _, role := range roles {
			writes = append(writes, func() error { return s.save(ctx, storedClusterRoles, role) })
		}
	}
	if s.serves(storedClusterBindings) {
		for _, binding := range defaultBindings() {
			writes = append(writes, func() error { return s.restoreBinding(ctx, binding) })
		}
	}
	errs := make([]error, len(writes))
	var writing sync.WaitGroup
	for i, write := range writes {
		writing.Go(func() { errs[i] = write() })
	}
	writing.Wait()
	return errors.Join(errs...)
}

// rolesToRestore returns the default roles that are not as they should be, in the form that they should have.
func (s *Set) rolesToRestore(ctx context.Context) ([]*rbacv1.ClusterRole, error) {
	stored, err := s.clusterRoles(ctx)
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
	graph := newRoleGraph(all)
	return slices.DeleteFunc(defaults, func(role *rbacv1.ClusterRole) bool {
		old := stored[role.Name]
		if old == nil || s.runs(roleAggregation, storedClusterRoles) {
			role.Rules = graph.rulesOf(role)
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
		role.AggregationRule.ClusterRoleSelectors = withMissing(role.AggregationRule.ClusterRoleSelectors, standard.AggregationRule.ClusterRoleSelectors)
	}
	return role
}

func (s *Set) restoreBinding(ctx context.Context, standard *rbacv1.ClusterRoleBinding) error {
	request := s.request(sqlstore.Key{Resource: storedClusterBindings, Name: standard.Name})
	obj, err := s.Registry.Read(ctx, request)
	if apierrors.IsNotFound(err) {
		return s.save(ctx, storedClusterBindings, standard)
	} else if err != nil || isOptedOut(obj) {
		return err
	}
	old := obj.(*rbacv1.ClusterRoleBinding)
	if old.RoleRef != standard.RoleRef { // which no update can change
		if _, err := s.Registry.Delete(ctx, request, metav1.NewRVDeletionPrecondition(old.ResourceVersion)); err != nil {
			return err
		}
		return s.save(ctx, storedClusterBindings, standard)
	}
	binding := old.DeepCopy()
	restoreMetadata(&binding.ObjectMeta, &standard.ObjectMeta)
	binding.Subjects = withMissing(binding.Subjects, standard.Subjects)
	if equality.Semantic.DeepEqual(binding, old) {
		return nil
	}
	return s.save(ctx, storedClusterBindings, binding)
}

// save creates an object that has no version, and otherwise replaces just that version.
func (s *Set) save(ctx context.Context, storedAs string, obj resources.Object) error {
	write := s.Registry.Update
	if obj.GetResourceVersion() == "" {
		write = s.Registry.Create
	}
	request := s.request(sqlstore.Key{Resource: storedAs, Name: obj.GetName()})
	_, err := write(ctx, request, obj)
	if apierrors.IsAlreadyExists(err) { // a list leaves out a damaged one, which may have had fewer rights than the default
		_, getErr := s.Registry.Get(ctx, request)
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
