package resources

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/coracle/coracle/sqlstore"
)

// Select parses selectors into a selection of one namespace, or with "" of all.
func (r *Resource) Select(namespace, labelSelector, fieldSelector string) (sqlstore.Selection, error) {
	const maxSelectorBytes, maxRequirements = 16 << 10, 128
	s := r.All(namespace)
	if len(labelSelector)+len(fieldSelector) > maxSelectorBytes {
		return s, apierrors.NewBadRequest(fmt.Sprintf("the selectors are longer than the limit of %d bytes", maxSelectorBytes))
	}
	var err error
	if labelSelector != "" {
		if s.Labels, err = labels.Parse(labelSelector); err != nil {
			return s, apierrors.NewBadRequest("labelSelector: " + err.Error())
		}
		if requirements, _ := s.Labels.Requirements(); len(requirements) > maxRequirements {
			return s, apierrors.NewBadRequest(fmt.Sprintf("labelSelector: more than the limit of %d requirements", maxRequirements))
		}
	}
	if fieldSelector == "" {
		return s, nil
	}
	if s.Fields, err = fields.ParseAndTransformSelector(fieldSelector, r.storedField); err != nil {
		return s, apierrors.NewBadRequest("fieldSelector: " + err.Error())
	}
	s.Name, _ = s.Fields.RequiresExactMatch("metadata.name")
	if only, ok := s.Fields.RequiresExactMatch("metadata.namespace"); ok && s.AllNamespaces {
		s.Namespace, s.AllNamespaces = only, false
	}
	return s, nil
}

// All selects every object in one namespace, or with "" in all.
func (r *Resource) All(namespace string) sqlstore.Selection {
	return sqlstore.Selection{Resource: r.storedAs, Namespace: namespace, AllNamespaces: r.Namespaced && namespace == ""}
}

func (r *Resource) storedField(name, value string) (string, string, error) {
	if stored, ok := r.selectable[name]; ok {
		return stored, value, nil
	}
	return "", "", fmt.Errorf("%s cannot be selected by %q, only by %s",
		r.Plural, name, strings.Join(slices.Sorted(maps.Keys(r.selectable)), ", "))
}
