package manifest

import (
	"io/fs"
	"slices"
	"strings"
)

// templateAdvice says how to render a directory that belongs to kustomize or Helm. For any other it returns "".
func templateAdvice(children []fs.DirEntry) string {
	for _, child := range children {
		switch name := child.Name(); {
		case child.IsDir():
		case slices.Contains([]string{"kustomization.yaml", "kustomization.yml", "kustomization"}, strings.ToLower(name)):
			return "it has a " + name + "; render it with `kubectl kustomize DIR > FILE.yaml`, into a manifests directory without one"
		case name == "Chart.yaml": // in lower case, it is a likely name for a manifest
			return "it has a Chart.yaml; render it with `helm template NAME DIR > FILE.yaml`, into a manifests directory without one"
		}
	}
	return ""
}
