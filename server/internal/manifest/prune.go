package manifest

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

const (
	storedNamespaces  = "namespaces"
	storedDefinitions = "customresourcedefinitions.apiextensions.k8s.io"
)

// orphan is a labelled object that no document asks for.
type orphan struct {
	attempt
	key  sqlstore.Key
	file string
	// isExplained is set if what holds it has been reported in its own right.
	isExplained bool
}

// hold is a reason to keep an orphan.
type hold struct {
	reason      string
	isExplained bool
}

func (k *Keeper) pruneDue(ctx context.Context) (worked bool) {
	if k.search.isDue(k.round) {
		k.search.end(k.round, textOf(k.findOrphans(ctx)))
		worked = true
	}
	for _, o := range k.orphans {
		if k.search.done && o.isDue(k.round) && ctx.Err() == nil {
			h, err := k.prune(ctx, o)
			if err != nil {
				h = hold{reason: err.Error()}
			}
			o.isExplained, worked = h.isExplained, true
			o.end(k.round, h.reason)
		}
	}
	k.orphans = slices.DeleteFunc(k.orphans, func(o *orphan) bool { return o.done })
	return worked
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// findOrphans puts namespaces last, after what they hold.
func (k *Keeper) findOrphans(ctx context.Context) error {
	known := map[sqlstore.Key]*orphan{}
	for _, o := range k.orphans {
		known[o.key], o.due = o, 0
	}
	var found, namespaces []*orphan
	for _, resource := range k.catalog.Canonical() {
		selection, err := resource.Select("", originLabel, "")
		if err != nil {
			return err
		}
		for record, err := range k.records(ctx, selection) {
			if err != nil {
				return err
			}
			o := known[record.Key]
			if o == nil {
				o = &orphan{key: record.Key}
			}
			switch {
			case k.wanted[o.key] != nil:
			case o.key.Resource == storedNamespaces:
				namespaces = append(namespaces, o)
			default:
				found = append(found, o)
			}
		}
	}
	k.orphans = slices.Concat(found, namespaces)
	return nil
}

// records yields a selection without bodies. Damaged objects are among them, or what holds one would pass for empty.
func (k *Keeper) records(ctx context.Context, selection sqlstore.Selection) iter.Seq2[sqlstore.Record, error] {
	return func(yield func(sqlstore.Record, error) bool) {
		for query := (sqlstore.ListQuery{Selection: selection, MaxRecords: 256, OmitBodies: true}); ; {
			page, err := k.Store.List(ctx, query)
			if err != nil {
				yield(sqlstore.Record{}, err)
				return
			}
			for _, record := range slices.Concat(page.Records, page.Damaged) {
				if !yield(record, nil) {
					return
				}
			}
			if query.From = page.Next; page.Next == "" {
				return
			}
		}
	}
}

func (k *Keeper) prune(ctx context.Context, o *orphan) (hold, error) {
	live, err := k.metadataAt(ctx, o.key)
	if err != nil || live == nil || live.DeletionTimestamp != nil {
		return hold{}, err
	}
	m, isMarked := markOf(o.key, live)
	if !isMarked {
		return hold{}, nil
	}
	o.file = m.file
	req := &resources.Request{Resource: k.catalog.Stored(o.key.Resource), Namespace: o.key.Namespace, Name: o.key.Name, FieldManager: managerName}
	if req.Resource == nil { // it goes with its definition
		return hold{}, nil
	}
	if h := k.doubt(req.Resource.Kind, o.key.Name, m); h.reason != "" {
		return h, nil
	}
	// The standard namespaces are among these, since they are made before any manifest is read.
	if m.origin != created {
		_, err := k.Registry.Edit(ctx, req, func(obj resources.Object) error {
			unmark(obj)
			return nil
		})
		return hold{}, err
	}
	if o.key.Resource == storedNamespaces {
		if h, err := k.occupant(ctx, o.key.Name); err != nil || h.reason != "" {
			return h, err
		}
	}
	if o.key.Resource == storedDefinitions {
		for _, err := range k.records(ctx, sqlstore.Selection{Resource: o.key.Name, AllNamespaces: true}) {
			return hold{reason: "it still has objects"}, err
		}
	}
	_, err = k.Registry.Delete(ctx, req, &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &live.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return hold{}, err
}

// doubt says why an object's document may not really be gone.
func (k *Keeper) doubt(kind, name string, m mark) hold {
	if path, found := k.dir.doubtful(m.file); found && k.dir.files[path].empty {
		return hold{reason: "its file is empty, as after a power cut; delete the file, or put a comment in it"}
	} else if found {
		return hold{reason: "its file has a fault", isExplained: true}
	}
	for _, dir := range above(m.file) {
		if k.dir.templates[dir] != "" {
			return hold{reason: "its file is a part of a kustomization or a chart", isExplained: true}
		}
	}
	if reason := k.foreignSource(m); reason != "" {
		return hold{reason: reason}
	}
	for _, t := range k.ordered {
		if !t.done && t.mayReplace(kind, name, m.file) {
			return hold{reason: fmt.Sprintf("the document at line %d of %q is not applied", t.line, k.pathOf(t.file))}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(k.dir.files)) {
		switch f := k.dir.files[path]; {
		case f.version.isTemplate && k.dir.mayName(f, kind+" "+name):
			return hold{reason: fmt.Sprintf("it may have moved to %q, which is a part of a kustomization or a chart", k.pathOf(path))}
		case !f.version.isTemplate && k.dir.mayName(f, name):
			return hold{reason: fmt.Sprintf("it may have moved to %q, which has a fault", k.pathOf(path))}
		}
	}
	return hold{}
}

// mayReplace reports whether a document that is not applied casts doubt on an object. A refusal may mean that the
// file was cut there. An unknown kind is common in whole files, so it counts only if it may be a slip of the pen.
func (t *target) mayReplace(kind, name, file string) bool {
	sameKind := strings.EqualFold(t.kind.Kind, kind)
	return t.name == name && sameKind || t.file == file && (t.resource != nil || sameKind || t.name == name)
}

// occupant names something that would be lost with a namespace.
func (k *Keeper) occupant(ctx context.Context, namespace string) (hold, error) {
	for _, resource := range k.catalog.Canonical() {
		selection := resource.All(namespace)
		if !resource.Namespaced || selection.Resource == "events" {
			continue
		}
		for record, err := range k.records(ctx, selection) {
			if err != nil {
				return hold{}, err
			}
			if !isInEveryNamespace(record.Key) || k.wanted[record.Key] != nil {
				return hold{reason: "it still holds " + record.Resource}, nil
			}
		}
	}
	return hold{}, nil
}

func isInEveryNamespace(key sqlstore.Key) bool {
	return key.Resource == "serviceaccounts" && key.Name == "default" || key.Resource == "configmaps" && key.Name == "kube-root-ca.crt"
}
