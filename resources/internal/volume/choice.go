package volume

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// choice validates a union of sources. The first that is present counts, and the others are refused.
type choice struct {
	errs *check.Errors
	path *field.Path
	made bool
}

func offer[S any](c *choice, name string, source *S, validate func(*check.Errors, *field.Path, *S)) {
	if source == nil {
		return
	}
	asFirst, asExtra := namesInErrors(name)
	if c.made {
		c.errs.Forbidden(c.path.Child(asExtra), "a volume has only one source")
		return
	}
	c.made = true
	validate(c.errs, c.path.Child(asFirst), source)
}

func (c *choice) require() {
	if !c.made {
		c.errs.Required(c.path, "a volume needs a source")
	}
}

// namesInErrors returns a source's name as Kubernetes spells it in the paths of errors, which clients may match.
func namesInErrors(name string) (asFirst, asExtra string) {
	switch name {
	case "gcePersistentDisk":
		return "persistentDisk", name
	case "cephfs":
		return name, "cephFS"
	case "downwardAPI":
		return name, "downwarAPI"
	}
	return name, name
}

// warnOfRetired returns a remark on each source that is present, and that current kubelets cannot mount.
func warnOfRetired(path *field.Path, present map[string]bool) (warnings []string) {
	for name, isPresent := range present {
		if isPresent {
			warnings = append(warnings, fmt.Sprintf("%s: current kubelets cannot mount this kind of volume", path.Child(name)))
		}
	}
	slices.Sort(warnings)
	return warnings
}
