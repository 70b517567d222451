package custom

import (
	"cmp"
	"reflect"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/jsonpath"

	"github.com/coracle/coracle/resources/internal/define"
)

func (v *Version) columns() []define.Column[*Object] {
	columns := []define.Column[*Object]{define.NameColumn[*Object]()}
	if len(v.AdditionalPrinterColumns) == 0 {
		return append(columns, define.AgeColumn[*Object]().Typed("date"))
	}
	for _, given := range v.AdditionalPrinterColumns {
		columns = append(columns, define.Column[*Object]{
			Header: metav1.TableColumnDefinition{
				Name: given.Name, Type: given.Type, Format: given.Format,
				Priority: given.Priority, Description: cmp.Or(given.Description, "The value at "+given.JSONPath+"."),
			},
			Cell: func(obj *Object, now time.Time) any { return cellOf(obj, &given, now) },
		})
	}
	return columns
}

// find returns the first value at a JSON path, or nil. The path is parsed each time, since a parsed one keeps state.
func (o *Object) find(path string) (value any, found *jsonpath.JSONPath) {
	fields := o.validatedFields()
	if strings.Contains(path, "metadata") {
		whole, err := o.Untyped()
		if err != nil {
			return nil, nil
		}
		fields = whole.Object
	}
	found = jsonpath.New("").AllowMissingKeys(true)
	if found.Parse("{"+path+"}") != nil {
		return nil, nil
	}
	results, err := found.FindResults(fields)
	if err != nil || len(results) == 0 || len(results[0]) == 0 {
		return nil, nil
	}
	return results[0][0].Interface(), found
}

// cellOf returns nil for a value that is missing, or not of the column's type.
func cellOf(obj *Object, column *apiextensionsv1.CustomResourceColumnDefinition, now time.Time) any {
	value, path := obj.find(column.JSONPath)
	if value != nil && column.Type == "string" {
		var text strings.Builder
		if path.PrintResults(&text, []reflect.Value{reflect.ValueOf(value)}) != nil {
			return nil
		}
		return text.String()
	}
	switch typed := value.(type) {
	case bool:
		return map[string]any{"boolean": typed}[column.Type]
	case int64:
		return map[string]any{"integer": typed, "number": typed}[column.Type]
	case float64:
		return map[string]any{"integer": int64(typed), "number": typed}[column.Type]
	case string:
		if column.Type == "date" {
			return ageAt(typed, now)
		}
	}
	return nil
}

func ageAt(text string, now time.Time) string {
	var when metav1.Time
	if when.UnmarshalQueryParameter(text) != nil {
		return "<invalid>"
	}
	return define.Age(when.Time, now)
}
