package cache

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/coracle/coracle/sqlstore"
)

// label is one label in one namespace. Without a key, it stands for the whole namespace.
type label struct{ namespace, key, value string }

// labelsIn returns the namespace itself, and then each label.
func labelsIn(namespace string, attributes sqlstore.Attributes) []label {
	all := []label{{namespace: namespace}}
	for key, value := range attributes.All() {
		all = append(all, label{namespace, key, value})
	}
	return all
}

// requiredLabels returns the labels that everything which a selector matches must have, and then the namespace itself.
func requiredLabels(namespace string, selector labels.Selector) (required []label) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		isEquality := r.Operator() == selection.Equals || r.Operator() == selection.DoubleEquals || r.Operator() == selection.In
		if values := r.ValuesUnsorted(); isEquality && len(values) == 1 {
			required = append(required, label{namespace, r.Key(), values[0]})
		}
	}
	return append(required, label{namespace: namespace})
}

// LabelIndex finds the objects that a selector matches, such as the Pods of a Service.
type LabelIndex[T any] struct {
	index    *Index[label, T]
	labelsOf func(*T) sqlstore.Attributes
}

// ByLabel indexes a table by the labels of each object.
func ByLabel[T any](table *Table[T], labelsOf func(*T) sqlstore.Attributes) *LabelIndex[T] {
	index := NewIndex(table, func(item Item[T]) []label { return labelsIn(item.Namespace, labelsOf(item.Value)) })
	return &LabelIndex[T]{index, labelsOf}
}

// Select returns the items of a namespace that a selector matches, in no order.
// It looks only at those with the rarest label that the selector requires.
func (x *LabelIndex[T]) Select(ctx context.Context, namespace string, selector labels.Selector) ([]Item[T], error) {
	if err := x.index.table.readLock(ctx); err != nil {
		return nil, err
	}
	byCount := func(a, b label) int { return len(x.index.items[a]) - len(x.index.items[b]) }
	rarest := slices.MinFunc(requiredLabels(namespace, selector), byCount)
	candidates := x.index.copyItems(rarest)
	x.index.table.mu.RUnlock()
	return slices.DeleteFunc(candidates, func(item Item[T]) bool { return !selector.Matches(x.labelsOf(item.Value)) }), nil
}

// SelectorIndex finds the objects whose selectors match some labels, such as the Services of a Pod.
type SelectorIndex[T any] struct {
	index      *Index[label, T]
	selectorOf func(*T) labels.Selector
}

// BySelector indexes a table by the selector of each object.
func BySelector[T any](table *Table[T], selectorOf func(*T) labels.Selector) *SelectorIndex[T] {
	index := NewIndex(table, func(item Item[T]) []label { return requiredLabels(item.Namespace, selectorOf(item.Value))[:1] })
	return &SelectorIndex[T]{index, selectorOf}
}

// PeekMatching returns the keys of the objects in a namespace that select some labels. It neither loads nor waits.
func (x *SelectorIndex[T]) PeekMatching(namespace string, attributes sqlstore.Attributes) (keys []Key) {
	x.index.table.mu.RLock()
	defer x.index.table.mu.RUnlock()
	for _, l := range labelsIn(namespace, attributes) {
		for item := range x.index.items[l] {
			if x.selectorOf(item.Value).Matches(attributes) {
				keys = append(keys, item.Key)
			}
		}
	}
	return keys
}
