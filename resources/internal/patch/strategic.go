package patch

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources/internal/document"
)

// maxMergedEntries bounds the lists that are merged by key, which takes more than quadratic time.
const maxMergedEntries = 1000

func parseStrategic(text []byte, example runtime.Object) (*Patch, error) {
	p, err := parseMerge(text)
	if err != nil {
		return nil, err
	}
	patch := p.fields
	for name := range patch {
		if strings.HasPrefix(name, "$") {
			p.fields = nil
		}
	}
	schema, err := strategicpatch.NewPatchMetaFromStruct(example)
	if err != nil {
		return nil, err
	}
	p.Apply = func(original []byte) (_ []byte, err error) {
		defer refusePanic(&err)
		var fields map[string]any
		if err := kjson.UnmarshalCaseSensitivePreserveInts(original, &fields); err != nil {
			return nil, err
		}
		if max(mergeCost(patch, patch, schema), mergeCost(fields, patch, schema)) > maxMergedEntries*maxMergedEntries {
			return nil, document.TooLarge("the patch merges lists past the limit of %d entries; use another patch type", maxMergedEntries)
		}
		merged, err := strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(fields, runtime.DeepCopyJSON(patch), schema)
		if errors.Is(err, mergepatch.ErrNoListOfLists) || errors.Is(err, mergepatch.ErrPatchContentNotMatchRetainKeys) {
			return nil, inapplicable(err)
		} else if err != nil {
			return nil, document.Malformed(err)
		}
		return json.Marshal(merged)
	}
	return p, nil
}

// mergeCost sums the squared lengths of the merged lists in those parts of fields that a patch touches.
func mergeCost(fields, patch map[string]any, schema strategicpatch.LookupPatchMeta) (cost int64) {
	for key, patched := range patch {
		name, isDirective := key, strings.HasPrefix(key, "$")
		if isDirective {
			_, name, _ = strings.Cut(key, "/")
		}
		switch patched := patched.(type) {
		case map[string]any:
			inner, _ := fields[name].(map[string]any)
			if innerSchema, _, err := schema.LookupPatchMetadataForStruct(name); err == nil {
				cost += mergeCost(inner, patched, innerSchema)
			}
		case []any:
			list, _ := fields[name].([]any)
			ordering, _ := fields[key].([]any)
			entrySchema, meta, err := schema.LookupPatchMetadataForSlice(name)
			if isDirective {
				length := int64(max(len(list), len(ordering)))
				cost += length * length / 2
			} else if err == nil && slices.Contains(meta.GetPatchStrategies(), "merge") {
				cost += int64(len(list)) * int64(len(list))
				for _, entry := range list {
					inner, _ := entry.(map[string]any)
					cost += mergeCost(inner, inner, entrySchema)
				}
			}
		}
	}
	return cost
}
