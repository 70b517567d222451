package newer

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// In reports whether an object, which may be nil, has any of the fields set.
func (f *Fields) In(obj any) bool { return isAnySet(reflect.ValueOf(obj), f.top()) }

func isAnySet(value reflect.Value, members []member) bool {
	value = reflect.Indirect(value)
	switch value.Kind() {
	case reflect.Slice:
		for i := range value.Len() {
			if isAnySet(value.Index(i), members) {
				return true
			}
		}
	case reflect.Struct:
		for i := range members {
			m := &members[i]
			if field := value.Field(m.index); m.isNewer() && !field.IsZero() || !m.isNewer() && isAnySet(field, m.inner) {
				return true
			}
		}
	}
	return false
}

func eachSet(value reflect.Value, members []member, path string, visit func(m *member, path string, field reflect.Value)) {
	value = reflect.Indirect(value)
	switch value.Kind() {
	case reflect.Slice:
		for i := range value.Len() {
			eachSet(value.Index(i), members, fmt.Sprintf("%s[%d]", path, i), visit)
		}
	case reflect.Struct:
		for i := range members {
			m := &members[i]
			switch field := value.Field(m.index); {
			case field.IsZero():
			case m.isNewer():
				visit(m, childPath(path, m.name), field)
			default:
				eachSet(field, m.inner, childPath(path, m.name), visit)
			}
		}
	}
}

// setting is a value in a field of a struct, wherever that is in the object. So it stays the same when its entry moves in a list.
type setting struct {
	parent reflect.Type
	index  int
	json   string
}

func settingOf(m *member, field reflect.Value) setting {
	text, _ := json.Marshal(field.Interface()) // a value that cannot be written matches none that is stored
	return setting{m.parent, m.index, string(text)}
}

// Drop undoes each use of the fields in obj that old does not have too, and returns the paths of those.
// The field gets the value that old has at the same path, or none. Old may be nil, and is left as it is.
func (f *Fields) Drop(obj, old any) (paths []string) {
	if !f.In(obj) {
		return nil
	}
	isHeld, oldValues := map[setting]bool{}, map[string]reflect.Value{}
	eachSet(reflect.ValueOf(old), f.top(), "", func(m *member, path string, field reflect.Value) {
		isHeld[settingOf(m, field)] = true
		oldValues[path] = field
	})
	eachSet(reflect.ValueOf(obj), f.top(), "", func(m *member, path string, field reflect.Value) {
		if len(isHeld) > 0 && isHeld[settingOf(m, field)] {
			return
		}
		paths = append(paths, path)
		if oldValue, ok := oldValues[path]; ok {
			field.Set(oldValue)
		} else {
			field.SetZero()
		}
	})
	return paths
}
