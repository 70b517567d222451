package controller

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

const storedDefinitions = "customresourcedefinitions.apiextensions.k8s.io"

type definition = apiextensionsv1.CustomResourceDefinition

// definitionKeeper establishes and removes CustomResourceDefinitions. It looks at the registry's
// summaries of them, and reads a body only to change it.
type definitionKeeper struct {
	*Set
	// seen names the definitions that may have objects.
	seen     sets.Set[string]
	removals map[removalOf]context.CancelFunc
	removing sync.WaitGroup
}

// removalOf has the generation, because a removal starts again if what is served changes.
type removalOf struct {
	uid        types.UID
	generation int64
}

func (s *Set) keepDefinitions(ctx context.Context) error {
	k := &definitionKeeper{Set: s, seen: sets.New[string](), removals: map[removalOf]context.CancelFunc{}}
	defer k.removing.Wait()
	due, everything := newQueue(), sqlstore.Key{Resource: storedDefinitions}
	defer s.Hub.Notify(only(everything), func() { due.Add(everything) })()
	due.Add(everything)
	return s.drive(ctx, due, func(ctx context.Context, _ sqlstore.Key) error { return k.survey(ctx) }, func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	})
}

// survey looks at all definitions in one goroutine, so no name is given out twice, and
// nothing is discarded under a name once it is established.
func (k *definitionKeeper) survey(ctx context.Context) error {
	all, err := k.Registry.Definitions(ctx)
	if err != nil {
		return err
	}
	k.superviseRemovals(ctx, all)
	gone := k.seen.Clone()
	names := acceptedNames{}
	for _, d := range all {
		gone.Delete(d.Name)
		k.seen.Insert(d.Name)
		names.hold(d)
	}
	var errs []error
	for _, d := range slices.SortedFunc(slices.Values(all), byRevision) { // the first to ask gets a name
		errs = append(errs, k.dropRefusal(definitionKey(d.Name), k.settle(ctx, d, names)))
	}
	for name := range gone { // it has objects left if somebody took the finalizer off
		err := k.discardAll(ctx, name)
		if errs = append(errs, err); err == nil {
			k.seen.Delete(name)
		}
	}
	return errors.Join(errs...)
}

func byRevision(a, b *definition) int {
	return cmp.Or(cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
}

func definitionKey(name string) sqlstore.Key {
	return sqlstore.Key{Resource: storedDefinitions, Name: name}
}

func isEstablished(d *definition) bool {
	return apihelpers.IsCRDConditionTrue(d, apiextensionsv1.Established)
}

// settle makes all changes to a status in one write, since each puts the whole schema on the disk again.
func (k *definitionKeeper) settle(ctx context.Context, d *definition, names acceptedNames) error {
	if d.DeletionTimestamp != nil {
		return nil
	}
	settled := &definition{ObjectMeta: d.ObjectMeta, Spec: d.Spec, Status: *d.Status.DeepCopy()}
	if judge(settled, names); equality.Semantic.DeepEqual(settled.Status, d.Status) {
		return nil
	}
	if !isEstablished(d) { // what an earlier definition left must not come back in another shape
		if err := k.discardAll(ctx, d.Name); err != nil {
			return err
		}
	}
	err := k.editStatus(ctx, d, func(present *definition) {
		if settled = present; present.DeletionTimestamp == nil {
			judge(present, names)
		}
	})
	// Even a write that has failed may have been stored. What was given up is free at the next survey.
	names.hold(settled)
	return err
}

// editStatus changes a definition, and not a later one of the same name. It may change the finalizers too.
func (s *Set) editStatus(ctx context.Context, d *definition, change func(*definition)) error {
	request := s.request(definitionKey(d.Name))
	request.Subresource = "status"
	_, err := s.Registry.Edit(ctx, request, func(obj resources.Object) error {
		if obj.GetUID() != d.UID {
			return definitionGone(d.Name)
		}
		change(obj.(*definition))
		return nil
	})
	return err
}

func definitionGone(name string) error {
	return apierrors.NewNotFound(apiextensionsv1.Resource("customresourcedefinitions"), name)
}

// discardAll looks again after each page, because a server that has lost the lead learns of it a moment later.
func (s *Set) discardAll(ctx context.Context, storedAs string) error {
	return s.eachPage(ctx, sqlstore.Selection{Resource: storedAs, AllNamespaces: true}, func(records []sqlstore.Record) error {
		all, err := s.Registry.Definitions(ctx)
		if err != nil || slices.ContainsFunc(all, func(d *definition) bool { return d.Name == storedAs && isEstablished(d) }) {
			return err
		}
		if isUnread, err := s.isUnreadDefinition(ctx, all, storedAs); err != nil || isUnread {
			return err
		}
		return s.discard(ctx, records)
	})
}

// isUnreadDefinition reports whether a definition is stored but is not among all, as when its summary is damaged.
func (s *Set) isUnreadDefinition(ctx context.Context, all []*definition, name string) (bool, error) {
	if slices.ContainsFunc(all, func(d *definition) bool { return d.Name == name }) {
		return false, nil
	}
	_, err := s.Store.Get(ctx, definitionKey(name))
	if errors.Is(err, sqlstore.ErrNotFound) {
		err = s.Store.ConfirmAbsent(ctx, definitionKey(name))
		return err != nil, err
	}
	return true, err
}
