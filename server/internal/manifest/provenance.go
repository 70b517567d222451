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
	managerName           = "coracle-manifests"
	originLabel           = "coracle/manifest"
	fileAnnotation        = "coracle/manifest-file"
	objectAnnotation      = "coracle/manifest-object"
	directoriesAnnotation = "coracle/manifest-inodes"
	sourceAnnotation      = "coracle/manifest-source"
)

// origin says whether the manifests made an object, or found it.
type origin string

const (
	created origin = "created"
	adopted origin = "adopted"
)

// provenance says where an object came from. It is the only state that outlasts a restart,
// and is stored in the object's label and annotations, so the two never disagree.
type provenance struct {
	origin origin
	file   string
	source source
	// directories has each directory above the file, from the root down, as it was when the file was first applied.
	// They are not brought up to date: a checkout or a file system that numbers anew at each mount must not cause writes.
	directories []directoryID
}

func (p provenance) directoryAt(depth int) directoryID {
	if depth >= len(p.directories) {
		return ""
	}
	return p.directories[depth]
}

func (s source) text() string {
	text, _ := json.Marshal(s) // it holds only strings
	return string(text)
}

func objectPath(key sqlstore.Key) string { return path.Join(key.Resource, key.Namespace, key.Name) }

// provenanceOf reads an object's provenance. It finds none on a copy, which has another name or was written by another manager.
func provenanceOf(key sqlstore.Key, metadata *metav1.ObjectMeta) (p provenance, found bool) {
	file, err := url.PathUnescape(metadata.Annotations[fileAnnotation])
	p = provenance{origin: origin(metadata.Labels[originLabel]), file: file}
	for id := range strings.FieldsSeq(metadata.Annotations[directoriesAnnotation]) {
		p.directories = append(p.directories, directoryID(id))
	}
	if text, isRecorded := metadata.Annotations[sourceAnnotation]; isRecorded && err == nil {
		err = json.Unmarshal([]byte(text), &p.source)
	}
	isApplied := slices.ContainsFunc(metadata.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == managerName && entry.Operation == metav1.ManagedFieldsOperationApply
	})
	return p, err == nil && isApplied && p.origin != "" && metadata.Annotations[objectAnnotation] == objectPath(key)
}

// writeTo sets the label and the annotations. If either field is not a map, it is left for validation to refuse.
func (p provenance) writeTo(key sqlstore.Key, metadata map[string]any) {
	put := func(field, name, value string) {
		if metadata[field] == nil {
			metadata[field] = map[string]any{}
		}
		if entries, ok := metadata[field].(map[string]any); ok {
			entries[name] = value
		}
	}
	put("labels", originLabel, string(p.origin))
	put("annotations", fileAnnotation, (&url.URL{Path: p.file}).EscapedPath())
	put("annotations", objectAnnotation, objectPath(key))
	put("annotations", sourceAnnotation, p.source.text())
	ids := make([]string, len(p.directories))
	for i, id := range p.directories {
		ids[i] = string(id)
	}
	put("annotations", directoriesAnnotation, strings.Join(ids, " "))
}

func removeProvenance(obj metav1.Object) {
	delete(obj.GetLabels(), originLabel)
	for _, name := range []string{fileAnnotation, objectAnnotation, directoriesAnnotation, sourceAnnotation} {
		delete(obj.GetAnnotations(), name)
	}
}

// parentDirs returns the directories that lead to a file, from the root down.
func parentDirs(file string) []string {
	dirs := []string{"."}
	for i, c := range []byte(file) {
		if c == '/' {
			dirs = append(dirs, file[:i])
		}
	}
	return dirs
}

func (d *directory) parentIDs(file string) (ids []directoryID) {
	for _, name := range parentDirs(file) {
		ids = append(ids, d.locations[name].id)
	}
	return ids
}

// unreliablePath returns the file itself, or a directory above it, if that is unreadable, broken, empty or not loaded yet.
func (d *directory) unreliablePath(file string) (name string, found bool) {
	for _, name := range append(parentDirs(file), file) {
		if f := d.files[name]; f != nil && (f.fileError != nil || f.empty || !f.isLoaded) {
			return name, true
		}
	}
	return "", false
}
