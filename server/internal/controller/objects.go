package controller

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// The store's names for the resources that controllers work on.
const (
	storedAccounts   = "serviceaccounts"
	storedClaims     = "persistentvolumeclaims"
	storedEndpoints  = "endpoints"
	storedEvents     = "events"
	storedNamespaces = "namespaces"
	storedNodes      = "nodes"
	storedPods       = "pods"
	storedServices   = "services"
	storedSlices     = "endpointslices.discovery.k8s.io"
	storedVolumes    = "persistentvolumes"
)

// managerName is the controllers' name in managedFields and in managed-by labels.
const managerName = "coracle"

func (s *Set) request(key sqlstore.Key) *resources.Request {
	return &resources.Request{Resource: s.Catalog.Stored(key.Resource), Namespace: key.Namespace, Name: key.Name, FieldManager: managerName}
}

// all selects a resource's objects in one namespace, or with "" in all.
func (s *Set) all(storedAs, namespace string) sqlstore.Selection {
	return s.Catalog.Stored(storedAs).All(namespace)
}

func only(key sqlstore.Key) sqlstore.Selection {
	return sqlstore.Selection{Resource: key.Resource, Namespace: key.Namespace, Name: key.Name}
}

func each[T resources.Object](ctx context.Context, s *Set, selection sqlstore.Selection, visit func(T)) error {
	return s.Registry.Each(ctx, s.Catalog.Stored(selection.Resource), selection, func(obj resources.Object) error {
		visit(obj.(T))
		return nil
	})
}

// eachPage visits a selection as it is at the time of each page, without bodies.
func (s *Set) eachPage(ctx context.Context, selection sqlstore.Selection, visit func([]sqlstore.Record) error) error {
	query := sqlstore.ListQuery{Selection: selection, MaxRecords: 512, OmitBodies: true}
	for {
		page, err := s.Store.List(ctx, query)
		if err != nil {
			return err
		}
		if err := visit(page.Records); err != nil || page.Next == "" {
			return err
		}
		query.From = page.Next
	}
}

func (s *Set) deleteAll(ctx context.Context, selection sqlstore.Selection) error {
	return s.eachPage(ctx, selection, func(records []sqlstore.Record) error {
		return s.Registry.DeleteVersions(ctx, s.request(sqlstore.Key{Resource: selection.Resource}), &metav1.DeleteOptions{}, records, selection.Matches)
	})
}

// editSame changes an object, and not a later one of the same name.
func (s *Set) editSame(ctx context.Context, key sqlstore.Key, uid types.UID, change func(resources.Object)) error {
	request, err := s.requestFor(ctx, key)
	if err != nil {
		return err
	}
	_, err = s.Registry.Edit(ctx, request, func(obj resources.Object) error {
		if obj.GetUID() != uid {
			return apierrors.NewNotFound(schema.ParseGroupResource(key.Resource), key.Name)
		}
		change(obj)
		return nil
	})
	return err
}

func dropFinalizer(obj resources.Object, name string) {
	obj.SetFinalizers(slices.DeleteFunc(obj.GetFinalizers(), func(other string) bool { return other == name }))
}
