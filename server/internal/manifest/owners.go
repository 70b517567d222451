package manifest

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/sqlstore"
)

// dropAbsentOwners leaves out the references for which the garbage collector would delete the object, as in one that was
// exported from another cluster. References that are malformed stay, for validation to refuse.
func (a *Applier) dropAbsentOwners(ctx context.Context, t *target, metadata map[string]any) error {
	references, _ := metadata["ownerReferences"].([]any)
	var kept []any
	var absent []string
	for _, reference := range references {
		fields, _ := reference.(map[string]any)
		text := func(name string) string {
			value, _, _ := unstructured.NestedString(fields, name)
			return value
		}
		kind := schema.FromAPIVersionAndKind(text("apiVersion"), text("kind"))
		name, uid := text("name"), types.UID(text("uid"))
		exists, err := a.ownerExists(ctx, kind.GroupKind(), t.key.Namespace, name, uid)
		if err != nil {
			return err
		}
		if exists || kind.Version == "" || kind.Kind == "" || name == "" || uid == "" {
			kept = append(kept, reference)
		} else {
			absent = append(absent, fmt.Sprintf("%s %s with uid %s", kind.Kind, name, uid))
		}
	}
	t.absentOwners = strings.Join(absent, ", ")
	if len(absent) > 0 {
		metadata["ownerReferences"] = kept
		if len(kept) == 0 {
			delete(metadata, "ownerReferences")
		}
	}
	return nil
}

func (a *Applier) ownerExists(ctx context.Context, kind schema.GroupKind, namespace, name string, uid types.UID) (bool, error) {
	resource := a.catalog.OfKind(kind)
	if resource == nil || name == "" {
		return false, nil
	}
	key := sqlstore.Key{Resource: resource.StoredAs(), Name: name}
	if resource.Namespaced {
		key.Namespace = namespace
	}
	owner, err := a.liveMetadata(ctx, resource, key)
	if errors.As(err, new(*sqlstore.DamagedError)) { // it is there, and keeps its UID if it is replaced
		return true, nil
	}
	return owner != nil && owner.UID == uid && owner.DeletionTimestamp == nil, err
}
