package volume

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

// union validates a union of sources. The first that is present counts, and the others are refused.
type union struct {
	errs      *check.Errors
	path      *field.Path
	hasMember bool
}

func checkMember[S any](c *union, name string, source *S, validate func(*check.Errors, *field.Path, *S)) {
	if source == nil {
		return
	}
	asFirst, asExtra := namesInErrors(name)
	if c.hasMember {
		c.errs.Forbidden(c.path.Child(asExtra), "a volume has only one source")
		return
	}
	c.hasMember = true
	validate(c.errs, c.path.Child(asFirst), source)
}

func (c *union) require() {
	if !c.hasMember {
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

// removedSourceWarnings returns a warning about each source that is present, and that current kubelets cannot mount.
func removedSourceWarnings(path *field.Path, present map[string]bool) (warnings []string) {
	for name, isPresent := range present {
		if isPresent {
			warnings = append(warnings, fmt.Sprintf("%s: current kubelets cannot mount this kind of volume", path.Child(name)))
		}
	}
	slices.Sort(warnings)
	return warnings
}
