package manifest

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Object is one that a file holds.
type Object struct {
	// Location is the file and the line.
	Location string
	Kind     schema.GroupVersionKind
	Name     string
	JSON     []byte
}

// Read returns the objects of one kind in a file, or in the manifests directly in a directory.
// An error counts only in a file that mentions the kind, so that others, such as a kustomization, may lie beside them.
func Read(path string, kind string) (objects []Object, err error) {
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if isManifest(entry.Name()) && !isIgnored(entry.Name()) && !entry.IsDir() {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		found := parse(file, data, math.MaxInt)
		if text, _ := toText(data); found.fileError != nil && bytes.Contains(text, []byte(kind)) {
			return nil, fmt.Errorf("%s:%d: %s", file, found.fileError.line, found.fileError.text)
		}
		for _, d := range found.documents {
			if d.kind.Kind == kind {
				objects = append(objects, Object{fmt.Sprintf("%s:%d", file, d.line), d.kind, d.name, d.json})
			}
		}
	}
	return objects, nil
}
