package record

import (
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// Selection picks objects of one resource.
type Selection struct {
	Resource string
	// Namespace is ignored if AllNamespaces is set. Otherwise "" picks the objects that have none.
	Namespace     string
	AllNamespaces bool
	// Name, Labels and Fields narrow the selection if they are set.
	// Fields sees metadata.name and metadata.namespace beside the record's own.
	Name   string
	Labels labels.Selector
	Fields fields.Selector
}

// Matches reports whether the selection picks a record.
func (s *Selection) Matches(r *Record) bool {
	return r.Resource == s.Resource &&
		(s.AllNamespaces || r.Namespace == s.Namespace) &&
		(s.Name == "" || r.Name == s.Name) &&
		(s.Labels == nil || s.Labels.Matches(&r.Labels)) &&
		(s.Fields == nil || s.Fields.Matches((*recordFields)(r)))
}

// recordFields presents a record to a field selector.
type recordFields Record

func (r *recordFields) Has(string) bool { return true }

func (r *recordFields) Get(field string) string {
	switch field {
	case "metadata.name":
		return r.Name
	case "metadata.namespace":
		return r.Namespace
	}
	return r.Fields.Get(field)
}

// Paths returns the first and the last key column that the selection can pick. No UTF-8 text holds the byte 0xff.
func (s *Selection) Paths() (first, last string) {
	switch {
	case s.AllNamespaces:
		return "", "\xff"
	case s.Name == "":
		return s.Namespace + "/", s.Namespace + "/\xff"
	}
	path := Key{Namespace: s.Namespace, Name: s.Name}.Path()
	return path, path
}

// LabelHints returns substrings that the labels of every match contain, those with a value first. They rule out most rows cheaply.
// One alone would not do, since nearly all objects may share a label such as managed-by.
func (s *Selection) LabelHints() []string {
	const maxHints = 4
	if s.Labels == nil {
		return nil
	}
	var pairs, keys []string
	requirements, _ := s.Labels.Requirements()
	for _, r := range requirements {
		switch r.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In, selection.Exists:
			if values := r.ValuesUnsorted(); len(values) == 1 {
				pairs = append(pairs, string(NewAttributes(map[string]string{r.Key(): values[0]})))
			} else {
				keys = append(keys, ","+r.Key()+"=")
			}
		}
	}
	return append(pairs, keys...)[:min(len(pairs)+len(keys), maxHints)]
}

// FieldHint returns a substring that the fields of every match contain, or "".
func (s *Selection) FieldHint() string {
	if s.Fields == nil {
		return ""
	}
	for _, r := range s.Fields.Requirements() {
		stored := r.Field != "metadata.name" && r.Field != "metadata.namespace" && r.Value != ""
		if stored && r.Operator != selection.NotEquals {
			return string(NewAttributes(map[string]string{r.Field: r.Value}))
		}
	}
	return ""
}
