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
	retryState
	key  sqlstore.Key
	file string
	// isReported is set if the reason to keep it has a warning of its own.
	isReported bool
}

// keepReason says why an orphan is not pruned. It is zero if there is no reason.
type keepReason struct {
	reason     string
	isReported bool
}

// pruneDue searches for orphans and prunes them, as far as either is due. It reports whether it tried anything.
func (a *Applier) pruneDue(ctx context.Context) (worked bool) {
	if a.orphanSearch.isDue(a.round) {
		a.orphanSearch.record(a.round, errorText(a.findOrphans(ctx)))
		worked = true
	}
	for _, o := range a.orphans {
		if a.orphanSearch.done && o.isDue(a.round) && ctx.Err() == nil {
			keep, err := a.prune(ctx, o)
			if err != nil {
				keep = keepReason{reason: err.Error()}
			}
			o.isReported = keep.isReported
			worked = true
			o.record(a.round, keep.reason)
		}
	}
	a.orphans = slices.DeleteFunc(a.orphans, func(o *orphan) bool { return o.done })
	return worked
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// findOrphans lists the labelled objects that no document names. Namespaces come last, after their content.
func (a *Applier) findOrphans(ctx context.Context) error {
	known := map[sqlstore.Key]*orphan{}
	for _, o := range a.orphans {
		o.nextRound = 0
		known[o.key] = o
	}
	var found, namespaces []*orphan
	for _, resource := range a.catalog.Canonical() {
		selection, err := resource.Select("", originLabel, "")
		if err != nil {
			return err
		}
		for record, err := range a.records(ctx, selection) {
			if err != nil {
				return err
			}
			o := known[record.Key]
			if o == nil {
				o = &orphan{key: record.Key}
			}
			switch {
			case a.desired[o.key] != nil:
			case o.key.Resource == storedNamespaces:
				namespaces = append(namespaces, o)
			default:
				found = append(found, o)
			}
		}
	}
	a.orphans = slices.Concat(found, namespaces)
	return nil
}

// records yields a selection without bodies. Damaged objects are among them, or their namespace would seem empty.
func (a *Applier) records(ctx context.Context, selection sqlstore.Selection) iter.Seq2[sqlstore.Record, error] {
	return func(yield func(sqlstore.Record, error) bool) {
		for query := (sqlstore.ListQuery{Selection: selection, MaxRecords: 256, OmitBodies: true}); ; {
			page, err := a.Store.List(ctx, query)
			if err != nil {
				yield(sqlstore.Record{}, err)
				return
			}
			for _, record := range slices.Concat(page.Records, page.Damaged) {
				if !yield(record, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.From = page.Next
		}
	}
}

// prune deletes an orphan that the manifests created, and releases one that they adopted.
func (a *Applier) prune(ctx context.Context, o *orphan) (keepReason, error) {
	resource := a.catalog.Stored(o.key.Resource)
	if resource == nil { // the object goes with its definition
		return keepReason{}, nil
	}
	live, err := a.liveMetadata(ctx, resource, o.key)
	if err != nil || live == nil || live.DeletionTimestamp != nil {
		return keepReason{}, err
	}
	p, isManaged := provenanceOf(o.key, live)
	if !isManaged {
		return keepReason{}, nil
	}
	o.file = p.file
	if keep := a.reasonToKeep(resource.Kind, o.key.Name, p); keep.reason != "" {
		return keep, nil
	}
	// The standard namespaces are among these, since they are made before any manifest is read.
	if p.origin != created {
		err := a.client(resource).Edit(ctx, objectKey(o.key), func(obj resources.Object) error {
			removeProvenance(obj)
			return nil
		})
		return keepReason{}, err
	}
	if o.key.Resource == storedNamespaces {
		if keep, err := a.reasonToKeepNamespace(ctx, o.key.Name); err != nil || keep.reason != "" {
			return keep, err
		}
	}
	if o.key.Resource == storedDefinitions {
		for _, err := range a.records(ctx, sqlstore.Selection{Resource: o.key.Name, AllNamespaces: true}) {
			return keepReason{reason: "it still has objects"}, err
		}
	}
	err = a.client(resource).Delete(ctx, objectKey(o.key), &metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &live.UID}, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	return keepReason{}, err
}

// reasonToKeep says why an object's document may not really be gone.
func (a *Applier) reasonToKeep(kind, name string, p provenance) keepReason {
	if path, found := a.dir.unreliablePath(p.file); found && a.dir.files[path].empty {
		return keepReason{reason: "its file is empty, as after a power cut; delete the file, or put a comment in it"}
	} else if found {
		return keepReason{reason: "its file has a fault", isReported: true}
	}
	for _, dir := range parentDirs(p.file) {
		if a.dir.templates[dir] != "" {
			return keepReason{reason: "its file is a part of a kustomization or a chart", isReported: true}
		}
	}
	if reason := a.reasonToKeepForSource(p); reason != "" {
		return keepReason{reason: reason}
	}
	for _, t := range a.ordered {
		if !t.done && t.mayReplace(kind, name, p.file) {
			return keepReason{reason: fmt.Sprintf("the document at line %d of %q is not applied", t.line, a.pathOf(t.file))}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(a.dir.files)) {
		switch f := a.dir.files[path]; {
		case f.version.isTemplate && a.dir.mayName(f, kind+" "+name):
			return keepReason{
				reason: fmt.Sprintf("it may have moved to %q, which is a part of a kustomization or a chart", a.pathOf(path)),
			}
		case !f.version.isTemplate && a.dir.mayName(f, name):
			return keepReason{reason: fmt.Sprintf("it may have moved to %q, which has a fault", a.pathOf(path))}
		}
	}
	return keepReason{}
}

// mayReplace reports whether a document that is not applied may be meant for an orphan. A refusal may mean that the
// file was cut short there. Intact files often have unknown kinds, so those count only if they may be a typing error.
func (t *target) mayReplace(kind, name, file string) bool {
	sameKind := strings.EqualFold(t.kind.Kind, kind)
	return t.name == name && sameKind || t.file == file && (t.resource != nil || sameKind || t.name == name)
}

// reasonToKeepNamespace names something that would be lost with a namespace.
func (a *Applier) reasonToKeepNamespace(ctx context.Context, namespace string) (keepReason, error) {
	for _, resource := range a.catalog.Canonical() {
		selection := resource.All(namespace)
		if !resource.Namespaced || selection.Resource == "events" {
			continue
		}
		for record, err := range a.records(ctx, selection) {
			if err != nil {
				return keepReason{}, err
			}
			if !isInEveryNamespace(record.Key) || a.desired[record.Key] != nil {
				return keepReason{reason: "it still holds " + record.Resource}, nil
			}
		}
	}
	return keepReason{}, nil
}

func isInEveryNamespace(key sqlstore.Key) bool {
	return key.Resource == "serviceaccounts" && key.Name == "default" || key.Resource == "configmaps" && key.Name == "kube-root-ca.crt"
}
