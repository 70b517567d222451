package manifest

import (
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/coracle/coracle/sqlstore"
)

// These names are stored in objects, so they never change.
const (
	managerName       = "coracle-manifests"
	originLabel       = "coracle/manifest"
	fileAnnotation    = "coracle/manifest-file"
	objectAnnotation  = "coracle/manifest-object"
	foldersAnnotation = "coracle/manifest-inodes"
	sourceAnnotation  = "coracle/manifest-source"
)

// origin says whether the manifests made an object, or found it.
type origin string

const (
	created origin = "created"
	adopted origin = "adopted"
)

// mark is all that outlasts a restart. It is committed with the object, so the two never disagree.
type mark struct {
	origin origin
	file   string
	source source
	// directories has each directory above the file, from the root down, as it was when the file was first applied.
	// They are not brought up to date: a checkout or a file system that numbers anew at each mount must not cause writes.
	directories []directoryID
}

func (m mark) directoryAt(depth int) directoryID {
	if depth >= len(m.directories) {
		return ""
	}
	return m.directories[depth]
}

func (s source) text() string {
	text, _ := json.Marshal(s) // it holds only strings
	return string(text)
}

func identify(key sqlstore.Key) string { return path.Join(key.Resource, key.Namespace, key.Name) }

// markOf finds none on a copy, which has another name or was written by another manager.
func markOf(key sqlstore.Key, metadata *metav1.ObjectMeta) (m mark, found bool) {
	file, err := url.PathUnescape(metadata.Annotations[fileAnnotation])
	m = mark{origin: origin(metadata.Labels[originLabel]), file: file}
	for id := range strings.FieldsSeq(metadata.Annotations[foldersAnnotation]) {
		m.directories = append(m.directories, directoryID(id))
	}
	if text, isRecorded := metadata.Annotations[sourceAnnotation]; isRecorded && err == nil {
		err = json.Unmarshal([]byte(text), &m.source)
	}
	isApplied := slices.ContainsFunc(metadata.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == managerName && entry.Operation == metav1.ManagedFieldsOperationApply
	})
	return m, err == nil && isApplied && m.origin != "" && metadata.Annotations[objectAnnotation] == identify(key)
}

// putOn leaves labels and annotations that are no maps for validation to refuse.
func (m mark) putOn(key sqlstore.Key, metadata map[string]any) {
	put := func(field, name, value string) {
		if metadata[field] == nil {
			metadata[field] = map[string]any{}
		}
		if entries, ok := metadata[field].(map[string]any); ok {
			entries[name] = value
		}
	}
	put("labels", originLabel, string(m.origin))
	put("annotations", fileAnnotation, (&url.URL{Path: m.file}).EscapedPath())
	put("annotations", objectAnnotation, identify(key))
	put("annotations", sourceAnnotation, m.source.text())
	ids := make([]string, len(m.directories))
	for i, id := range m.directories {
		ids[i] = string(id)
	}
	put("annotations", foldersAnnotation, strings.Join(ids, " "))
}

func unmark(obj metav1.Object) {
	delete(obj.GetLabels(), originLabel)
	for _, name := range []string{fileAnnotation, objectAnnotation, foldersAnnotation, sourceAnnotation} {
		delete(obj.GetAnnotations(), name)
	}
}

// above returns the directories that lead to a file, from the root down.
func above(file string) []string {
	folders := []string{"."}
	for i, c := range []byte(file) {
		if c == '/' {
			folders = append(folders, file[:i])
		}
	}
	return folders
}

func (d *directory) idsAbove(file string) (ids []directoryID) {
	for _, name := range above(file) {
		ids = append(ids, d.locations[name].id)
	}
	return ids
}

// doubtful returns the path that keeps a file's content from being known in full: its own, or one above it.
func (d *directory) doubtful(file string) (name string, found bool) {
	for _, name := range append(above(file), file) {
		if f := d.files[name]; f != nil && (f.flaw != nil || f.empty || !f.accepted) {
			return name, true
		}
	}
	return "", false
}
