// Package newer finds the fields that the Go types have but Kubernetes 1.34 does not, so that the server can treat them as unknown.
// `go generate` derives the list from the modules of both releases.
package newer

import (
	"reflect"
	"slices"
	"strings"
	"sync"
)

//go:generate go run ../../../scripts/openapi/newer v0.34.3 table.go

// Fields are the newer fields at any depth of one Go type. A nil Fields has none. It is safe for concurrent use.
type Fields struct {
	// members lists only what is, or leads to, a newer field, so that looking through an object costs next to nothing.
	members func() []member
}

// member is a field of a struct. One without inner members is a newer field itself.
type member struct {
	parent reflect.Type
	index  int
	name   string // in JSON; empty if it is inlined
	inner  []member
}

func (m *member) isNewer() bool { return m.inner == nil }

// Of returns the newer fields of objects like example. The work is left for their first use.
func Of(example any) *Fields {
	goType := reflect.TypeOf(example)
	return &Fields{members: sync.OnceValue(func() []member { return membersOf(goType, map[reflect.Type][]member{}) })}
}

func (f *Fields) top() []member {
	if f == nil {
		return nil
	}
	return f.members()
}

// membersOf enters no map, and no type from within itself. No newer field lies there, which a test checks.
func membersOf(goType reflect.Type, known map[reflect.Type][]member) (members []member) {
	for goType.Kind() == reflect.Pointer || goType.Kind() == reflect.Slice {
		goType = goType.Elem()
	}
	if members, isKnown := known[goType]; isKnown || goType.Kind() != reflect.Struct {
		return members
	}
	known[goType] = nil
	var newerNames []string
	if model, ok := reflect.New(goType).Interface().(interface{ OpenAPIModelName() string }); ok {
		newerNames = fieldsOf(model.OpenAPIModelName())
	}
	for field := range goType.Fields() {
		m := member{parent: goType, index: field.Index[0]}
		m.name, _, _ = strings.Cut(field.Tag.Get("json"), ",")
		if slices.Contains(newerNames, m.name) {
			members = append(members, m)
		} else if field.IsExported() {
			m.inner = membersOf(field.Type, known)
			if m.inner != nil {
				members = append(members, m)
			}
		}
	}
	known[goType] = members
	return members
}

func childPath(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}
