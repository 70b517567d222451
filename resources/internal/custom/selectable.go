package custom

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// IndexField is the stored field that says which set of selectable fields an object was written with.
const IndexField = "index"

type selectableField struct {
	storedAs, path string
	in             *Version // nil if it is the same in all
}

// storedName has the version in it only where a webhook can make the value differ between them.
func (v *Version) storedName(path string) string {
	if v.Definition.ConvertsByWebhook() {
		return v.Name + url.QueryEscape(path)
	}
	return url.QueryEscape(path)
}

func (d *Definition) selectableFields() (all []selectableField) {
	for _, v := range d.Versions {
		for _, given := range v.SelectableFields {
			f := selectableField{storedAs: v.storedName(given.JSONPath), path: given.JSONPath}
			if d.ConvertsByWebhook() {
				f.in = v
			}
			if v.Served && !slices.Contains(all, f) {
				all = append(all, f)
			}
		}
	}
	return all
}

// Selectable maps the fields that a selector may name, beside name and namespace, to the stored ones.
func (v *Version) Selectable() map[string]string {
	names := map[string]string{}
	for _, given := range v.SelectableFields {
		names[strings.TrimPrefix(given.JSONPath, ".")] = v.storedName(given.JSONPath)
	}
	return names
}

// Index returns the present value of IndexField, which is empty if nothing is selectable. It changes with the schemas, for their defaults.
func (d *Definition) Index() string {
	if len(d.selectable) == 0 {
		return ""
	}
	var parts []string
	for _, f := range d.selectable {
		parts = append(parts, f.storedAs)
	}
	return fmt.Sprintf("%.4x", sha256.Sum256(fmt.Appendf(nil, "%q %s", parts, d.Storage.schemaHash())))
}

// fields returns the stored fields of an object that is in this version.
func (v *Version) fields(obj *Object) (map[string]string, error) {
	fields := map[string]string{IndexField: v.Definition.Index()}
	byVersion := map[*Version]*Object{nil: obj}
	for _, f := range v.Definition.selectable {
		if byVersion[f.in] == nil {
			var err error
			if byVersion[f.in], err = v.Convert(obj, f.in); err != nil {
				return nil, err
			}
		}
		if value, _ := byVersion[f.in].find(f.path); value != nil {
			fields[f.storedAs] = fmt.Sprint(value)
		}
	}
	return fields, nil
}
