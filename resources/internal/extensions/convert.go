package extensions

import "reflect"

// byName converts between versions of a kind, whose Go types are twins but for a few fields. Those that
// only one has are the caller's to convert. Where the two use the very same type, the value is shared.
func byName[To, From any](from *From) *To {
	to := new(To)
	assign(reflect.ValueOf(to).Elem(), reflect.ValueOf(from).Elem())
	return to
}

func assign(to, from reflect.Value) {
	switch {
	case from.CanConvert(to.Type()):
		to.Set(from.Convert(to.Type()))
	case from.IsZero():
	case to.Kind() == reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		assign(to.Elem(), from.Elem())
	case to.Kind() == reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), from.Len(), from.Len()))
		for i := range from.Len() {
			assign(to.Index(i), from.Index(i))
		}
	default:
		for field, value := range to.Fields() {
			if twin := from.FieldByName(field.Name); twin.IsValid() {
				assign(value, twin)
			}
		}
	}
}
