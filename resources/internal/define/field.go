package define

import (
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
)

// Field is one field, at any depth, of the objects of one Go type.
type Field struct{ index []int }

// FieldAt returns the field at a path of JSON names, such as "metadata.labels". It panics if there is none.
func FieldAt(example Object, path string) (found Field) {
	parent := reflect.TypeOf(example).Elem()
	for name := range strings.SplitSeq(path, ".") {
		inner, ok := fieldsOf(parent)[name]
		if !ok {
			panic("no field " + path + " in " + parent.String())
		}
		found.index, parent = append(found.index, inner.index...), parent.FieldByIndex(inner.index).Type
	}
	return found
}

// TopFields returns an object's top-level fields by their JSON names.
func TopFields(example Object) map[string]Field { return fieldsOf(reflect.TypeOf(example).Elem()) }

func fieldsOf(structType reflect.Type) map[string]Field {
	fields := map[string]Field{}
	for f := range structType.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = Field{f.Index}
		}
	}
	return fields
}

func (f Field) in(obj Object) reflect.Value { return reflect.ValueOf(obj).Elem().FieldByIndex(f.index) }

// Copy sets the field in one object to its value in another, which the two then share.
func (f Field) Copy(to, from Object) { f.in(to).Set(f.in(from)) }

// Differs reports whether two objects differ in the field.
func (f Field) Differs(a, b Object) bool {
	return !equality.Semantic.DeepEqual(f.in(a).Addr().Interface(), f.in(b).Addr().Interface())
}
